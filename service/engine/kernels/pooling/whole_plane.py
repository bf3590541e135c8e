"""Pooling over whole planes, in passes. The host's half of pooling_global.cl and pooling_teams.cl."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from ...planning.device_info import DeviceInfo
from ...planning.plan import Constants, Plan, ceil_div
from ...planning.tensor import CODES, Tensor, TensorInfo
from ...planning.variants import Variant
from ..vectors import cpu_register
from .work import Pooling

# Cells that one work-item reduces. A GPU needs many short items, and a CPU pays for each pass.
_GPU_CHUNK, _CPU_CHUNK = 64, 256


def _interleaved(work: Pooling) -> int:
    """How many planes lie side by side in memory."""
    return 1 if work.window.source.planar else work.channels


class _Pass(NamedTuple):
    """What a family launches for each part of `chunk` cells."""

    kernel: str
    constants: Constants
    chunk: int
    items: int
    group: int
    arguments: tuple[int, ...] = ()
    spends_registers: bool = False


def _launch_passes(plan: Plan, work: Pooling, name: str, each: _Pass) -> Tensor:
    image, source, stage, inner = work.window.source, work.source, work.stage, _interleaved(work)
    outer, sums = image.images * image.channels // inner, "int32" if source.dtype in CODES else "float32"
    count = length = image.height * image.width
    each = each._replace(chunk=count) if work.sums_in_order else each
    while source is not work.output:
        parts = ceil_div(length, each.chunk)
        target = work.output if parts == 1 else plan.allocate(TensorInfo(sums, (outer, parts, inner)))
        plan.launch(
            each.kernel,
            {**stage.constants, **each.constants, "FIRST": length == count, "LAST": parts == 1},
            outer * parts * each.items,
            *(source, target),
            *(length, inner, each.chunk, count, *each.arguments),
            *stage.arguments(plan, exclude_padding=False),
            group=each.group,
            name=f"pooling_global_{name}",
            operations=source.size,
            spends_registers=each.spends_registers,
        )
        source, length = target, parts
    return work.output


def _gpu_lanes(work: Pooling) -> list[int]:
    return [
        lanes
        for lanes in (4, 8, 2, 1)
        if _interleaved(work) % lanes == 0 and lanes * work.source.itemsize <= 16
    ]


@dataclass(frozen=True)
class CpuPlanes(Variant[Pooling]):
    """A work-item reduces a chunk of cells in every channel, `vectors` vectors at a time."""

    family = "pooling_cpu_planes"
    lanes: int
    vectors: int

    @classmethod
    def offers(cls, device: DeviceInfo, work: Pooling) -> Iterator[Self]:
        if device.is_cpu:
            inner = _interleaved(work)
            lanes = next(width for width in (16, 8, 4, 3, 2, 1) if width <= min(inner, cpu_register(device)))
            yield from (cls(lanes, vectors) for vectors in (8, 4, 2, 1) if vectors * lanes <= inner)

    def launch(self, plan: Plan, work: Pooling) -> Tensor:
        constants = {"ON_CPU": 1, "ALIGNED": 0, "LANES": self.lanes, "COLUMNS": self.vectors}
        return _launch_passes(plan, work, str(self), _Pass("pooling_global", constants, _CPU_CHUNK, 1, 1))

    def __str__(self) -> str:
        return f"planes_1x{self.vectors}x{self.lanes}"


@dataclass(frozen=True)
class GpuPlanes(Variant[Pooling]):
    """A work-item reduces a chunk of cells in one vector of channels."""

    family = "pooling_gpu_planes"
    lanes: int
    group: int

    @classmethod
    def offers(cls, device: DeviceInfo, work: Pooling) -> Iterator[Self]:
        for lanes in () if device.is_cpu else _gpu_lanes(work):
            yield from (cls(lanes, group) for group in (128, 256))

    def launch(self, plan: Plan, work: Pooling) -> Tensor:
        constants = {"ON_CPU": 0, "ALIGNED": 1, "LANES": self.lanes, "COLUMNS": 1}
        each = _Pass("pooling_global", constants, _GPU_CHUNK, _interleaved(work) // self.lanes, self.group)
        return _launch_passes(plan, work, str(self), each)

    def __str__(self) -> str:
        return f"columns_1x1x{self.lanes}"


@dataclass(frozen=True)
class PlaneTeams(Variant[Pooling]):
    """A team of work-items reduces a long chunk of cells in one vector of channels."""

    family = "pooling_plane_teams"
    lanes: int
    group: int

    @staticmethod
    def leads(device: DeviceInfo, work: Pooling) -> bool:
        """It saves a pass over a large plane, and fills the device where small planes are few."""
        image = work.window.source
        return (
            image.height * image.width > _GPU_CHUNK
            or image.images * image.channels < 64 * device.compute_units
        )

    @classmethod
    def offers(cls, device: DeviceInfo, work: Pooling) -> Iterator[Self]:
        if device.is_cpu or work.sums_in_order:
            return
        for lanes, group in itertools.product(_gpu_lanes(work)[:2], (256, 128)):
            if group <= device.max_group_size and 4 * lanes * group <= device.local_memory_bytes:
                yield cls(lanes, group)

    def launch(self, plan: Plan, work: Pooling) -> Tensor:
        image, vectors = work.window.source, _interleaved(work) // self.lanes
        # Neighbours read whole cache lines where there are planes enough, and else whole sectors.
        is_plenty = image.images * vectors >= 16 * plan.device.compute_units
        across = next(width for width in (16, 4, 2, 1) if width <= min(vectors, 16 if is_plenty else 4))
        constants = {"ON_CPU": 0, "ALIGNED": 1, "LANES": self.lanes, "GROUP": self.group}
        chunk, items = _GPU_CHUNK * self.group // across, ceil_div(vectors, across) * self.group
        each = _Pass("pooling_teams", constants, chunk, items, self.group, (across,), spends_registers=True)
        return _launch_passes(plan, work, str(self), each)

    def __str__(self) -> str:
        return f"teams_{self.lanes}x{self.group}"
