"""A fused pair whose products are summed in registers. The host's half of separable_tiled.cl."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan, ceil_div
from ...planning.tensor import Tensor
from ..convolution.tiled import cpu_tile
from ..filter_packing import pack_filters
from ..vectors import cpu_register
from .fused import Fused, Separable

_CACHED_WEIGHTS = 2**14


@dataclass(frozen=True)
class _FusedTiles(Fused):
    """A product is `pixels` by `vectors` vectors of filters."""

    on_cpu: ClassVar[bool]
    pixels: int
    vectors: int

    def fits(self, device: DeviceInfo, channels: int, filters: int) -> bool:
        local_bytes = (
            4
            * self.tiles
            * self.height
            * self.width
            * ((ceil_div(channels, self.lanes) + 1) * self.lanes + 1)
        )
        has_room = local_bytes <= device.local_memory_bytes and self.group <= device.max_group_size
        fills = channels >= self.lanes if self.on_cpu else channels % self.lanes == filters % self.lanes == 0
        return device.is_cpu == self.on_cpu and has_room and fills

    def pays(self, device: DeviceInfo, first: Convolution, second: Convolution) -> bool:
        """On a CPU, while the weights stay in the cache. A GPU needs pixels to give each unit its groups."""
        if self.on_cpu:
            return second.filters.count * second.filters.inputs <= _CACHED_WEIGHTS
        return second.pixels >= 64 * device.compute_units

    def launch(self, plan: Plan, work: Separable) -> Tensor:
        filters, width = work.pointwise.filters, self.vectors * self.lanes
        block = width if self.on_cpu else ceil_div(filters.count, width) * width
        weights = pack_filters(plan, filters, "float32", block)
        constants = {"PIXELS": self.pixels, "VECTORS": self.vectors}
        return self.launch_kernel(plan, work, "separable_tiled", constants, weights, on_cpu=self.on_cpu)

    def __str__(self) -> str:
        return f"fused_{'rows' if self.on_cpu else 'tiles'}_{self.sizes}_{self.pixels}_{self.vectors}"


@dataclass(frozen=True)
class FusedCpuTiles(_FusedTiles):
    family = "separable_cpu_tiles"
    on_cpu = True

    @classmethod
    def offers(cls, device: DeviceInfo, depthwise: Convolution, filters: int) -> Iterator[Self]:
        lanes, rows = cpu_register(device), depthwise.window.rows
        if depthwise.filters.count < 16 or filters <= 8:
            lanes = min(lanes, 8)
        # Tall tiles load less, but more of them touch an edge.
        heights = (4, 2) if rows.stride == 1 and rows.outputs >= 48 else (2, 4)
        for height, tiles in itertools.product(heights, (6, 12)):
            variant = cls(lanes, height, 2, 1, tiles, *cpu_tile(filters, lanes))
            if variant.fits(device, depthwise.filters.count, filters):
                yield variant


@dataclass(frozen=True)
class FusedGpuTiles(_FusedTiles):
    family = "separable_gpu_tiles"
    on_cpu = False

    @classmethod
    def offers(cls, device: DeviceInfo, depthwise: Convolution, filters: int) -> Iterator[Self]:
        for rows, height in itertools.product((32, 64), (2, 4)):
            products = {pixels: rows // pixels * filters // 4 for pixels in (16, 8, 4)}
            # The most pixels for each product that still leaves every work-item one.
            for pixels in sorted(products, key=lambda count: -min(products[count], 64))[:2]:
                for group in (128, 64) if products[pixels] >= 128 else (64, 128):
                    variant = cls(4, height, 2, group, rows // (2 * height), pixels, 1)
                    if variant.fits(device, depthwise.filters.count, filters):
                        yield variant
