"""A plan: the kernel launches that compute a function, as plain data.

Planning checks a request and chooses its kernels from the device's properties alone. It compiles and
allocates nothing, so a dry run and a real one make the same plan, and meet the same refusals.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from convpool._tensor import Array

from .device_info import DeviceInfo
from .indices import IndexRange
from .limits import MAX_ELEMENTS, Limits
from .refusals import exhausted
from .structs import Struct, pack_number
from .tensor import Buffer, Rows, Tensor, TensorInfo
from .variants import Choice, Chooser, LayerKey, Variant, Work, first_variant

# As in cl/common/elements.h. A bool is a uint8 that is 0 or 1.
TYPE_CODES = {"float32": 0, "float16": 1, "uint8": 2, "int8": 3, "int32": 4, "int64": 5, "bool": 2}
DEFAULT_GROUP = 64
_MAX_ITEMS = 2**31 - 1  # A kernel is given its count in 32 bits.
_LONG_GROUP_OPERATIONS = 2**24  # About a tenth of a second, for a scalar kernel on a CPU's core.

Argument: TypeAlias = Tensor | Struct | int | float
Constants: TypeAlias = Mapping[str, int]


class ProgramKey(NamedTuple):
    """`cl/<kernel>.cl`, which holds the kernel of that name, built with these constants."""

    kernel: str
    constants: tuple[tuple[str, int], ...]
    # NVIDIA's assembler saves registers so that more work-groups run at once, and loads then wait for each
    # other. This tells it not to. It takes effect in CUDA graphs, for a kernel that fixes its group's size.
    spends_registers: bool = False


@dataclass(frozen=True)
class Launch:
    program: ProgramKey
    items: int
    group: int
    arguments: tuple[Buffer | bytes, ...]
    name: str
    step: str
    choice: Choice | None  # What led to it, where there was a choice.

    @property
    def buffers(self) -> list[Buffer]:
        return [argument for argument in self.arguments if isinstance(argument, Buffer)]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def digest_of(data: Array) -> bytes:
    return hashlib.sha256(data.reshape(-1).view(np.uint8).data).digest()


def _as_passed(argument: Argument) -> Buffer | bytes:
    if isinstance(argument, Tensor):
        return argument.buffer
    if isinstance(argument, Struct):
        return argument.pack()
    return pack_number(argument)


class Plan:
    """Operators add to it in the order in which things must run."""

    def __init__(self, device: DeviceInfo, limits: Limits, choose: Chooser = first_variant) -> None:
        self.device = device
        self.limits = limits
        self.chooser = choose
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.preparation: list[Launch] = []  # These read only constants, so they run once.
        self.launches: list[Launch] = []
        self.operations = 0
        self.longest_group = 0  # The most operations in one work-group.
        self.optimized = True  # Until a layer falls to a general kernel.
        self.requantisation: dict[Buffer, dict[str, Array]] = {}  # For `validate` to report.
        self.step = ""  # Names the launches that follow, in a profile.
        self.reserved: Tensor | None = None  # Where a later step would like this step's result.
        self.dense_copies: dict[Tensor, Tensor] = {}  # So that the readers of a view share one.
        self.view_makers: dict[Tensor, str] = {}  # A profile charges a view's copy to the step that made it.
        self.index_ranges: list[IndexRange] = []  # For the inputs that hold indices.
        self._choice: Choice | None = None

    def choose(self, layer: LayerKey, offers: Iterator[Variant[Work]]) -> Choice:
        """Offers depend on no scale, and on the batch only coarsely, so that new ones compile little."""
        choice = Choice(layer, self.chooser(layer, offers))
        self.optimized &= not choice.variant.is_general
        return choice

    def launch_choice(self, choice: Choice, work: object) -> Tensor:
        outer, self._choice = self._choice, choice
        try:
            return choice.variant.launch(self, work)
        finally:
            self._choice = outer

    def launch_best(self, layer: LayerKey, offers: Iterator[Variant[Work]], work: Work) -> Tensor:
        return self.launch_choice(self.choose(layer, offers), work)

    def check_size(self, info: TensorInfo, field: str) -> None:
        # An empty batch is measured as one item, whose size kernels are still given.
        elements = info.size or math.prod(size or 1 for size in info.shape)
        described = f"{info.dtype} {info.declared_shape}"
        if elements > MAX_ELEMENTS:
            raise exhausted(field, f"{described} is past the limit of {MAX_ELEMENTS} elements in a tensor")
        if info.nbytes > (limit := self.device.max_buffer_bytes):
            raise exhausted(field, f"{described} is past the device's limit of {limit} bytes in one buffer")

    def require_indices(self, indices: Tensor, size: int) -> None:
        """They must lie within an axis of `size`. A constant is checked now, and an input at each run."""
        name = next((name for name, given in self.inputs.items() if given.buffer is indices.buffer), None)
        if indices.buffer.data is not None:
            IndexRange("indices", size, indices).check(indices.buffer.data)
        elif name is not None:
            self.index_ranges.append(IndexRange(name, size, indices))

    def allocate(self, info: TensorInfo, field: str = "outputs.output") -> Tensor:
        """Memory that is not cleared: the launches must write every element."""
        self.check_size(info, field)
        return Tensor.over(Buffer(info.nbytes), info)

    def take_reserved(self, info: TensorInfo) -> Tensor | None:
        """The view in which a later step would like this step's result, if it has that description."""
        wanted = self.reserved
        if wanted is None or wanted.info != Tensor.over(wanted.buffer, info).info:
            return None
        self.reserved = None
        return wanted

    def allocate_rows(self, info: TensorInfo, alignment: int = 1) -> tuple[Tensor, Rows]:
        """For a step's result, where the kernel can write rows that lie apart. It may be a view.

        A concatenation then finds its part already in place. Rows start at a multiple of `alignment`, if
        their length is one.
        """
        if (rows := self.reserved and self.reserved.rows(alignment)) and (wanted := self.take_reserved(info)):
            return wanted, rows
        return self.allocate(info), Rows(0, info.shape[-1] if info.shape else 1)

    def table(self, data: Array) -> Tensor:
        """A small constant computed on the host."""
        return Tensor.over(
            Buffer(data.nbytes, digest_of(data), data), TensorInfo(data.dtype.name, data.shape)
        )

    def launch(
        self,
        kernel: str,
        constants: Constants,
        items: int,
        *arguments: Argument,
        group: int | None = None,
        name: str | None = None,
        operations: int | None = None,
        spends_registers: bool = False,
    ) -> None:
        """Runs `kernel` over `items` work-items. It is given that count first, and then `arguments`.

        Without a `group`, the kernel must work in groups of any size.
        """
        if items > _MAX_ITEMS:  # Where groups are mostly idle, there are more items than elements.
            rule = f"past the limit of {_MAX_ITEMS}; send a smaller batch"
            raise exhausted(None, f"this takes {items} work-items in one launch, {rule}")
        if not items:
            return
        operations = items if operations is None else operations
        if group is None:  # A CPU runs a group's items one after another.
            is_long = operations // items * DEFAULT_GROUP > _LONG_GROUP_OPERATIONS
            group = 1 if is_long and self.device.is_cpu else DEFAULT_GROUP
        self.launches.append(self._launch(kernel, constants, items, arguments, group, name, spends_registers))
        self.operations += operations
        self.longest_group = max(self.longest_group, operations // ceil_div(items, group))

    def derive(
        self, kernel: str, constants: Constants, items: int, *arguments: Argument, results: tuple[Tensor, ...]
    ) -> None:
        """A launch that alone writes `results`. If all else that it reads is constant, it runs only once."""
        launch = self._launch(kernel, constants, items, arguments, DEFAULT_GROUP, None)
        written = [result.buffer for result in results]
        if any(buffer.digest is None and buffer not in written for buffer in launch.buffers):
            self.launches.append(launch)
            return
        recipe = [item.digest if isinstance(item, Buffer) else item for item in launch.arguments]
        for position, buffer in enumerate(written):
            buffer.digest = hashlib.sha256(repr((launch.program, items, recipe, position)).encode()).digest()
        self.preparation.append(launch)

    def _launch(
        self,
        kernel: str,
        constants: Constants,
        items: int,
        arguments: tuple[Argument, ...],
        group: int,
        name: str | None,
        spends_registers: bool = False,
    ) -> Launch:
        constants = {
            **constants,
            "PTX": self.device.inline_ptx,
            "CLANG_PREFETCH": self.device.has_clang_prefetch,
        }
        # Only integers reach a build.
        integers = tuple(sorted((key, int(value)) for key, value in constants.items()))
        program = ProgramKey(kernel, integers, spends_registers and self.device.inline_ptx)
        values = tuple(map(_as_passed, arguments))
        return Launch(
            program,
            items,
            min(group, self.device.max_group_size),
            values,
            name or kernel,
            self.step,
            self._choice,
        )
