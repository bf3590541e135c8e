"""A matrix product on NVIDIA's tensor cores. The host's half of cl/convolution/mma.h and conv_mma.cl."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan, ceil_div
from .fragments import CHUNK_BYTES, STEP_BYTES, bands_of, pack_fragments, suits_bands
from .product import KernelCall, Product, ProductVariant, load_on

WARP, BLOCK_PIXELS = 32, 8
_LARGE_LOAD = 8000


def suits_tensor_cores(device: DeviceInfo, layer: Convolution) -> bool:
    """float32 is left out, since tensor cores would round it."""
    filters, weights = layer.filters, layer.filters.weights
    return (
        device.matrix_instructions
        and not device.is_cpu
        and weights.dtype in ("float16", "int8")
        and weights.zero_point == 0
        and (layer.groups == 1 or (fills_chunks(layer) and suits_bands(layer)))
        and filters.count % 8 == 0
    )


def fills_chunks(layer: Convolution) -> bool:
    """Whether a pixel's channels can be loaded 16 bytes at a time."""
    return layer.filters.inputs * layer.groups * layer.filters.weights.itemsize % CHUNK_BYTES == 0


@dataclass(frozen=True)
class Mma(ProductVariant):
    """A warp makes `blocks` blocks of 8 pixels, by 8 times `sums` filters."""

    family = "conv_mma"
    sums: int
    blocks: int
    group: int

    @classmethod
    def offers(cls, device: DeviceInfo, layer: Convolution) -> Iterator[Self]:
        if not suits_tensor_cores(device, layer):
            return
        # A large product is bound by loading operands, which a large tile shares. Others need many warps.
        sums = 4 if layer.filters_per_group % 64 else 8
        default = (4, 2) if load_on(device, layer) < _LARGE_LOAD else (sums, 4)
        for tile in dict.fromkeys([default, *itertools.product((4, 8), (1, 2, 4, 8))]):
            yield from (cls(*tile, group) for group in (128, 64))

    def kernel_call(self, plan: Plan, product: Product) -> KernelCall:
        layer, filters, block = product.layer, product.layer.filters, 8 * self.sums
        itemsize, in_chunks, bands = product.source.itemsize, fills_chunks(layer), bands_of(layer, self.sums)
        constants = {
            "ON_CPU": 0,
            "LANES": self.sums,
            "ALIGNED": 1,
            "BLOCKS": self.blocks,
            "GROUPED": layer.groups > 1,
            "WHOLE_STEPS": bands.width * itemsize % STEP_BYTES == 0,
            "GATHERED": 0 if in_chunks else filters.inputs,
            "SIZE_W": 0 if in_chunks else filters.size[1],
        }
        items = ceil_div(layer.pixels, BLOCK_PIXELS * self.blocks) * ceil_div(filters.count, block) * WARP
        weights, arguments = pack_fragments(plan, layer, self.sums), (layer.pixels, bands)
        load_width = CHUNK_BYTES // itemsize if in_chunks else None
        return KernelCall(
            "conv_mma", constants, items, self.group, weights, block, arguments, load_width, pads_groups=False
        )

    def __str__(self) -> str:
        return f"mma_{self.blocks}x1x{self.sums}"
