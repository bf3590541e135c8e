"""What the runtime asks of a device. opencl/ implements it for any device, and cuda/ for NVIDIA's.

Memory and events are an implementation's own objects, so that a warm run wraps nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from convpool._tensor import Array

from ..opencl.programs import Program, ProgramCache
from ..planning.plan import Launch
from ..planning.tensor import Buffer

Memory: TypeAlias = Any
Event: TypeAlias = Any  # Stands for one command, or for several kernels.
Replay: TypeAlias = Callable[[], list[Event]]

ALIGNMENT = 128  # The widest OpenCL type: a CPU runtime uses memory in place only if it is aligned to that.


class Kernel(Protocol):
    """A launch that remembers its arguments. One thread at a time."""

    groups: int
    buffer_arguments: list[tuple[int, Buffer]]  # With the position of each.

    def set_buffer(self, position: int, memory: Memory) -> None: ...


def bind(kernel: Kernel, memory_of: Callable[[Buffer], Memory]) -> None:
    for position, buffer in kernel.buffer_arguments:
        kernel.set_buffer(position, memory_of(buffer))


class Queue(Protocol):
    """Runs commands in order.

    Only `finish` waits. But so may dropping the event of an upload or a download that is still under way,
    so keep those until then.
    """

    reuses_events: bool  # Each replay then overwrites the times of the one before.

    def upload(self, target: Memory, source: Array, after: Sequence[Event] | None = None) -> Event: ...

    def download(self, target: Array, source: Memory) -> Event: ...

    def copy(self, target: Memory, source: Memory, size: int, after: Sequence[Event]) -> Event: ...

    def launch(self, kernels: Sequence[Any]) -> list[Event]:
        """Each in turn, on the memory that it was last bound to, and each with an event of its own."""

    def record(self, kernels: Sequence[Any]) -> Replay:
        """The quickest way to launch them again and again. Its events time them only all together.

        On a GPU, it holds only until a kernel is bound to other memory.
        """

    def launch_slice(self, kernel: Any, first_group: int, groups: int) -> Event:
        """Some of a kernel's work-groups. cl/common/slices.h says what that asks of every kernel."""

    def elapsed_us(self, first: Event, last: Event) -> float:
        """On the device, from the start of one finished kernel to the end of another."""

    def flush(self) -> None:
        """Has the device begin, since a driver may otherwise hold commands back until `finish`."""

    def finish(self) -> None: ...

    def allocate_pinned(self, size: int) -> Array:
        """Host memory that a GPU transfers several times faster. This waits, and is slow."""


class Context(Protocol):
    """An opened device. Any thread may call it."""

    programs: ProgramCache

    def new_queue(self) -> Queue: ...

    def new_kernel(self, launch: Launch, program: Program) -> Kernel: ...

    def allocate(self, size: int) -> Memory: ...

    def wrap(self, array: Array) -> Memory:
        """For a CPU, whose kernels then work on the array itself, if it is writable and has `ALIGNMENT`."""

    def responds(self) -> bool:
        """Whether a small read still works. This waits for the device."""

    def close(self) -> None: ...
