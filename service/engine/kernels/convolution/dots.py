"""A GPU's product of a matrix and a few vectors. The host's half of conv_dots.cl."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan, ceil_div
from ...planning.tensor import FLOATS
from ..filter_packing import pack_filters
from .product import KernelCall, Product, ProductVariant

_GROUP = 128
_FEW_PIXELS, _MOST_PIXELS = 8, 64  # More are better served by tiles, which share their loads.


@dataclass(frozen=True)
class Dots(ProductVariant):
    """`team` work-items share one filter's sums for `pixels` pixels."""

    family = "conv_dots"
    pixels: int
    team: int

    @classmethod
    def leads(cls, device: DeviceInfo, layer: Convolution) -> bool:
        """Tiles are wasted on few filters too, and need their channels in whole vectors."""
        filters = layer.filters
        return (
            layer.pixels <= _FEW_PIXELS
            or filters.count < 64
            or filters.count % 4 > 0
            or filters.inputs % 4 > 0
        )

    @classmethod
    def offers(cls, device: DeviceInfo, layer: Convolution) -> Iterator[Self]:
        is_small = layer.window.is_pointwise and layer.pixels <= _MOST_PIXELS and layer.groups == 1
        is_float = layer.stage.source.dtype in FLOATS
        if is_small and is_float and not device.is_cpu and device.max_group_size >= _GROUP:
            for team in (32, 8) if layer.filters.inputs >= 64 else (8, 32):
                yield from (cls(pixels, team) for pixels in ((1, 4) if layer.pixels == 1 else (4, 1)))

    def kernel_call(self, plan: Plan, product: Product) -> KernelCall:
        layer, filters = product.layer, product.layer.filters
        depth = 4 if filters.inputs % 4 == 0 else 1
        shape = {"PIXELS": self.pixels, "TEAM": self.team, "GROUP": _GROUP, "DEPTH": depth}
        constants = {"ON_CPU": 0, "LANES": 1, "ALIGNED": 1, **shape}
        items = ceil_div(layer.pixels, self.pixels) * filters.count * self.team
        weights = pack_filters(plan, filters, filters.weights.dtype, 1)
        arguments = (layer.pixels, filters.inputs)
        return KernelCall(
            "conv_dots", constants, items, _GROUP, weights, 1, arguments, depth, spends_registers=True
        )

    def __str__(self) -> str:
        return f"dots_{self.pixels}_{self.team}"
