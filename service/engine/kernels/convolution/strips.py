"""A CPU's convolution of a few channels. The host's half of cl/convolution/conv_strips.cl."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan, ceil_div
from ...planning.tensor import FLOATS
from ..filter_packing import pack_filters
from ..vectors import cpu_lanes, cpu_share
from .product import KernelCall, Product, ProductVariant
from .tiled import cpu_tile

_MAX_INPUTS, _MAX_STRIDE = 8, 4
_MAX_DEPTH = 512  # The lines under a strip and a tile's weights then stay near the L1 cache.
_LONGEST_ROW = 2**26  # Multiply-adds for a row of outputs. A work-item makes one, and cannot be paused.


@dataclass(frozen=True)
class FirstLayerStrips(ProductVariant):
    """A tile is `pixels` by `vectors` vectors of `lanes` filters."""

    family = "conv_cpu_strips"
    lanes: int
    pixels: int
    vectors: int

    @classmethod
    def offers(cls, device: DeviceInfo, layer: Convolution) -> Iterator[Self]:
        filters, columns = layer.filters, layer.window.columns
        if (
            device.is_cpu
            and layer.stage.source.dtype in FLOATS
            and layer.groups == columns.dilation == 1
            and layer.window.taps > 1
            and filters.inputs <= _MAX_INPUTS
            and filters.depth <= _MAX_DEPTH
            and columns.stride <= _MAX_STRIDE
            and columns.outputs * filters.count * filters.depth <= _LONGEST_ROW
        ):
            lanes = cpu_lanes(device, filters.count)
            usual = cpu_tile(filters.count, lanes)
            yield from (cls(lanes, *tile) for tile in dict.fromkeys([usual, (12, 1), (8, 2), (4, 4)]))

    @classmethod
    def leads(cls, device: DeviceInfo, layer: Convolution) -> bool:
        """A tile lies within one row, so in a narrow image it is mostly overhang."""
        return layer.window.columns.outputs >= 16

    def kernel_call(self, plan: Plan, product: Product) -> KernelCall:
        layer = product.layer
        filters, (rows, columns), block = layer.filters, layer.window.axes, self.vectors * self.lanes
        constants = {
            "ON_CPU": True,
            "LANES": self.lanes,
            "ALIGNED": filters.count % self.lanes == 0,
            "PIXELS": self.pixels,
            "VECTORS": self.vectors,
            "SIZE_H": rows.size,
            "SIZE_W": columns.size,
            "STRIDE_W": columns.stride,
            "INPUTS": filters.inputs,
        }
        all_rows = layer.window.source.images * rows.outputs
        share = cpu_share(plan.device, all_rows, columns.outputs * filters.count * filters.depth)
        weights = pack_filters(plan, filters, "float32", block)
        items = ceil_div(all_rows, share)
        return KernelCall(
            "conv_strips", constants, items, 1, weights, block, (all_rows, share), None, reads_planes=True
        )

    def __str__(self) -> str:
        return f"strips_{self.pixels}x{self.vectors}x{self.lanes}"
