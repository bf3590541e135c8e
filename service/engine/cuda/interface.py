"""The device interface of runtime/interface.py, on CUDA's driver."""

import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence
from ctypes import byref, c_float, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from convpool._tensor import Array

from ..opencl.discovery import nvidia_position
from ..opencl.faults import BuildError
from ..opencl.programs import Program, open_programs
from ..planning.device_info import DeviceInfo
from ..planning.limits import Limits
from ..planning.plan import Launch, ProgramKey, ceil_div
from ..planning.structs import pack_number
from ..planning.tensor import Buffer
from .driver import CudaError, Driver, Owned
from .ptx import adapted

_NON_BLOCKING_STREAM = _PORTABLE_HOST_MEMORY = _EXTERNAL_EVENT = 1
_RELAXED_CAPTURE = 2  # Other threads may allocate and compile meanwhile.
_NO_OPTIONS = (None, None, 0)


class _Function(NamedTuple):
    library: Owned
    handle: c_void_p


class Event(NamedTuple):
    """CUDA's events are moments, so a command lies between two."""

    start: Owned
    end: Owned
    held: object = None  # What the command still uses.


class Kernel:
    def __init__(self, launch: Launch, program: Program) -> None:
        self.launch, self.program = launch, program
        self.group_size = program.group_size_for(launch)
        self.groups = ceil_div(launch.items, self.group_size)
        arguments = (pack_number(launch.items), *launch.arguments, pack_number(0))
        self.buffer_arguments = [(at, item) for at, item in enumerate(arguments) if isinstance(item, Buffer)]
        self._values: list[Any] = [
            c_uint64() if isinstance(item, Buffer) else ctypes.create_string_buffer(bytes(item))
            for item in arguments
        ]
        self._pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, self._values))

    def set_buffer(self, position: int, memory: Owned) -> None:
        self._values[position].value = memory.value

    def enqueue(self, driver: Driver, stream: Owned, groups: range) -> None:
        function: _Function = self.program.loaded
        self._values[-1].raw = pack_number(groups.start * self.group_size)
        grid, block = (len(groups), 1, 1), (self.group_size, 1, 1)
        driver.call("cuLaunchKernel", function.handle, *grid, *block, 0, stream.value, self._pointers, None)


class _Pinned:
    def __init__(self, memory: Owned, size: int) -> None:
        self._memory = memory
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (memory.value, False),
        }


class Queue:
    reuses_events = True

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._stream = driver.make("cuStreamCreate", _NON_BLOCKING_STREAM, undo="cuStreamDestroy_v2")
        self._transferred = self._new_moment()

    def upload(self, target: Owned, source: Array, after: Sequence[Event] | None = None) -> Event:
        source = np.ascontiguousarray(source)
        return self._transfer(target.value, source.ctypes.data, source.nbytes, after, source)

    def download(self, target: Array, source: Owned) -> Event:
        return self._transfer(target.ctypes.data, source.value, target.nbytes, None, target)

    def copy(self, target: Owned, source: Owned, size: int, after: Sequence[Event]) -> Event:
        return self._transfer(target.value, source.value, size, after, source)

    def launch(self, kernels: Sequence[Kernel]) -> list[Event]:
        """As a graph too, or each kernel's time would include the host's time to launch it."""
        return self._record([[kernel] for kernel in kernels])()

    def record(self, kernels: Sequence[Kernel]) -> Callable[[], list[Event]]:
        return self._record([kernels] if kernels else [])

    def launch_slice(self, kernel: Kernel, first_group: int, groups: int) -> Event:
        start = self._mark(self._new_moment())
        kernel.enqueue(self._driver, self._stream, range(first_group, first_group + groups))
        return Event(start, self._mark(self._new_moment()))

    def elapsed_us(self, first: Event, last: Event) -> float:
        milliseconds = c_float()
        self._driver.call("cuEventElapsedTime", byref(milliseconds), first.start.value, last.end.value)
        return milliseconds.value * 1000

    def flush(self) -> None:
        """CUDA holds nothing back."""

    def finish(self) -> None:
        self._driver.call("cuStreamSynchronize", self._stream.value)

    def allocate_pinned(self, size: int) -> Array:
        memory = self._driver.make("cuMemHostAlloc", size, _PORTABLE_HOST_MEMORY, undo="cuMemFreeHost")
        return np.asarray(_Pinned(memory, size))

    def _new_moment(self) -> Owned:
        return self._driver.make("cuEventCreate", 0, undo="cuEventDestroy_v2")

    def _mark(self, moment: Owned, flags: int = 0) -> Owned:
        self._driver.call("cuEventRecordWithFlags", moment.value, self._stream.value, flags)
        return moment

    def _transfer(
        self, target: int, source: int, size: int, after: Sequence[Event] | None, held: object
    ) -> Event:
        """Its event cannot be timed, and stands for this transfer or a later one of the same queue."""
        for event in after or ():
            self._driver.call("cuStreamWaitEvent", self._stream.value, event.end.value, 0)
        self._driver.call("cuMemcpyAsync", target, source, size, self._stream.value)
        return Event(self._transferred, self._mark(self._transferred), held)

    def _record(self, spans: Sequence[Sequence[Kernel]]) -> Callable[[], list[Event]]:
        """Each span of kernels gets one event."""
        if not spans:
            return list
        driver, stream, captured = self._driver, self._stream, c_uint64()
        moments = [self._new_moment() for _ in range(len(spans) + 1)]
        driver.call("cuStreamBeginCapture_v2", stream.value, _RELAXED_CAPTURE)
        try:
            self._mark(moments[0], _EXTERNAL_EVENT)
            for kernels, end in zip(spans, moments[1:], strict=True):
                for kernel in kernels:
                    kernel.enqueue(driver, stream, range(kernel.groups))
                self._mark(end, _EXTERNAL_EVENT)
        finally:
            driver.call("cuStreamEndCapture", stream.value, byref(captured))
        template = driver.own(captured.value, "cuGraphDestroy")
        graph = driver.make("cuGraphInstantiateWithFlags", template.value, 0, undo="cuGraphExecDestroy")
        events = [Event(start, end, (graph, spans)) for start, end in itertools.pairwise(moments)]

        def replay() -> list[Event]:
            driver.call("cuGraphLaunch", graph.value, stream.value)
            return events

        return replay


def _load(driver: Driver, binary: bytes, key: ProgramKey) -> _Function:
    """As a library, which threads can assemble side by side, as they cannot a module.

    They can with cuLinkAddData too, but its code is relocatable, and takes more registers.
    """
    ptx, module, handle = adapted(binary, key), c_void_p(), c_void_p()
    try:
        library = driver.make("cuLibraryLoadData", ptx, *_NO_OPTIONS, *_NO_OPTIONS, undo="cuLibraryUnload")
        driver.call("cuLibraryGetModule", byref(module), library.value)
        driver.call("cuModuleGetFunction", byref(handle), module, key.kernel.encode())
    except CudaError as error:
        raise BuildError(f"{error}; --no-cuda-graphs launches it through OpenCL") from None
    return _Function(library, handle)


class Context:
    def __init__(self, info: DeviceInfo, limits: Limits, cache_dir: Path | None) -> None:
        self._driver = Driver(*nvidia_position(info))
        self._probe_queue, self._probe_memory = self.new_queue(), self.allocate(4)
        self.programs = open_programs(info, limits, cache_dir, functools.partial(_load, self._driver))

    def new_queue(self) -> Queue:
        return Queue(self._driver)

    def new_kernel(self, launch: Launch, program: Program) -> Kernel:
        return Kernel(launch, program)

    def allocate(self, size: int) -> Owned:
        self._driver.await_freeing()
        return self._driver.make("cuMemAlloc_v2", size, undo="cuMemFree_v2")

    def wrap(self, array: Array) -> Owned:
        raise TypeError("a GPU's kernels do not work on the host's memory")

    def responds(self) -> bool:
        try:
            _download = self._probe_queue.download(np.empty(4, np.uint8), self._probe_memory)
            self._probe_queue.finish()
        except CudaError:
            return False
        return True

    def close(self) -> None:
        self.programs.close()
        self._driver.close()
