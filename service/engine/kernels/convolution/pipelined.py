"""A float16 product on tensor cores, with staged operands. The host's half of conv_pipelined.cl."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan, ceil_div
from ..filter_packing import pack_filters
from .fragments import CHUNK_BYTES
from .mma import WARP, fills_chunks, suits_tensor_cores
from .product import KernelCall, Product, ProductVariant, load_on

_CHUNK = 8
_MAX_TAPS = 4096
# Each is the fields of a Pipelined.
_HUGE, _LARGE, _MEDIUM = (128, 128, 64, 64, 4, 3, 1), (128, 64, 64, 32, 8, 2, 1), (64, 64, 32, 32, 8, 3, 1)
_SMALL, _SMALL_AND_DEEP, _TINY = (
    (32, 32, 16, 16, 8, 6, 1),
    (32, 32, 16, 16, 8, 3, 2),
    (16, 16, 16, 16, 8, 3, 4),
)
_WIDE = (64, 128, 32, 64, 8, 2, 1)
_OTHERS = ((64, 128, 32, 64, 4, 4, 1), (64, 32, 16, 32, 8, 4, 1), (32, 16, 16, 16, 8, 4, 2))


def _preferred_shape(device: DeviceInfo, layer: Convolution) -> tuple[int, ...] | None:
    """The largest tile that still gives every compute unit work.

    None where conv_mma does better: short sums never fill the stages, and few filters waste a tile. But a
    large layer is bound by its loads, which the largest tile shares best.
    """
    load, filters, depth = load_on(device, layer), layer.filters.count, layer.filters.depth
    is_pointwise, is_huge = layer.window.is_pointwise, filters % 128 == 0 and load >= 30_000
    if depth < 192:
        return _HUGE if is_huge and is_pointwise and depth >= 64 else None
    if load < (800 if depth >= 768 else 600) and depth >= 384:
        return _TINY
    if load < 2500:
        return _SMALL_AND_DEEP if depth >= 768 else _SMALL
    if load < 16_000:
        return _MEDIUM if filters >= 64 else None
    if filters % 64:
        return None
    if is_pointwise and filters % 128 == 0 and (depth >= 512 or not is_huge):
        return _WIDE
    return _HUGE if is_huge else _LARGE


@dataclass(frozen=True)
class Pipelined(ProductVariant):
    """The fields are the kernel's constants of the same names."""

    family = "conv_pipelined"
    tile_pixels: int
    tile_filters: int
    warp_pixels: int
    warp_filters: int
    step_chunks: int
    stages: int
    teams: int

    @classmethod
    def leads(cls, device: DeviceInfo, layer: Convolution) -> bool:
        return _preferred_shape(device, layer) is not None

    @classmethod
    def offers(cls, device: DeviceInfo, layer: Convolution) -> Iterator[Self]:
        is_half = layer.filters.weights.dtype == "float16"
        if (
            is_half
            and layer.groups == 1
            and suits_tensor_cores(device, layer)
            and fills_chunks(layer)
            and layer.window.taps <= _MAX_TAPS
        ):
            shapes = (
                _preferred_shape(device, layer) or _MEDIUM,
                _HUGE,
                _LARGE,
                _MEDIUM,
                _SMALL,
                _SMALL_AND_DEEP,
            )
            for variant in (cls(*shape) for shape in dict.fromkeys([*shapes, _WIDE, *_OTHERS, _TINY])):
                if (
                    variant.local_bytes <= device.local_memory_bytes
                    and variant.group <= device.max_group_size
                ):
                    yield variant

    @property
    def group(self) -> int:
        return (
            self.tile_pixels // self.warp_pixels * self.tile_filters // self.warp_filters * WARP * self.teams
        )

    @property
    def local_bytes(self) -> int:
        return (
            self.teams * self.stages * (self.tile_pixels + self.tile_filters) * self.step_chunks * CHUNK_BYTES
        )

    def kernel_call(self, plan: Plan, product: Product) -> KernelCall:
        layer, filters = product.layer, product.layer.filters
        shape = {name.upper(): value for name, value in vars(self).items()}
        constants = {"ON_CPU": 0, "LANES": min(self.warp_filters // 4, 8), "ALIGNED": 1, **shape}
        tiles = ceil_div(layer.pixels, self.tile_pixels) * ceil_div(filters.count, self.tile_filters)
        weights, arguments = (
            pack_filters(plan, filters, "float16", 1),
            (layer.pixels, filters.inputs // _CHUNK),
        )
        return KernelCall(
            "conv_pipelined", constants, tiles * self.group, self.group, weights, 1, arguments, _CHUNK
        )

    def __str__(self) -> str:
        return f"pipelined_{self.tile_pixels}x{self.tile_filters}x{self.step_chunks * _CHUNK}_{self.teams}"
