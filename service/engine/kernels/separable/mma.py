"""A fused pair whose products run on NVIDIA's tensor cores. The host's half of separable_mma.cl."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan, ceil_div
from ...planning.tensor import Tensor
from ..convolution.fragments import pack_fragments
from ..convolution.mma import BLOCK_PIXELS
from ..registers import leaves_registers_idle
from ..vectors import even_tile
from .fused import Fused, Separable


@dataclass(frozen=True)
class FusedMma(Fused):
    """A warp's product is `blocks` blocks of 8 pixels, by 8 times `sums` filters."""

    family = "separable_mma"
    blocks: int
    sums: int

    @classmethod
    def offers(cls, device: DeviceInfo, depthwise: Convolution, filters: int) -> Iterator[Self]:
        channels, (rows, columns) = depthwise.filters.count, depthwise.window.axes
        row_bytes = 64 * (ceil_div(channels, 32) | 1) + 4
        fitting = [
            pixels for pixels in (16, 32, 64, 128, 256) if pixels * row_bytes <= device.local_memory_bytes
        ]
        usual = (even_tile(rows.outputs, (4, 7)), 4) if rows.stride == columns.stride == 1 else (4, 2)
        # Small groups, with about one tile for each work-item, overlap each other's waits best.
        groups = [
            size for size in ((256, 128) if filters > 128 else (128, 256)) if size <= device.max_group_size
        ]
        for height, width in dict.fromkeys([usual, (4, 4), (7, 2), (4, 2)]):
            busy = [pixels for pixels in fitting if pixels // (height * width) * channels // 2 >= 96]
            sizes = busy or [pixels for pixels in fitting[-1:] if pixels >= height * width]
            for pixels, group, sums in itertools.product(sizes[:2], groups, (4, 8) if filters > 32 else (4,)):
                bands, spans = pixels // BLOCK_PIXELS, ceil_div(filters, 8 * sums)
                # Blocks share their weights, but most warps should still get a product.
                blocks = next((count for count in (4, 2) if count <= bands and bands * spans >= 3 * count), 1)
                yield cls(2, height, width, group, pixels // (height * width), blocks, sums)

    def pays(self, device: DeviceInfo, first: Convolution, second: Convolution) -> bool:
        is_large = second.pixels >= 40 * device.compute_units
        return second.filters.count * second.filters.inputs <= (2**16 if is_large else 2**13)

    def spends_registers(self, device: DeviceInfo, items: int) -> bool:
        """Four blocks would spend so many that half as many groups fit."""
        return self.blocks < 4 or leaves_registers_idle(device, items)

    def launch(self, plan: Plan, work: Separable) -> Tensor:
        weights = pack_fragments(plan, work.pointwise, self.sums)
        return self.launch_kernel(
            plan, work, "separable_mma", {"BLOCKS": self.blocks, "SUMS": self.sums}, weights
        )

    def __str__(self) -> str:
        return f"fused_mma_{self.sizes}_{self.blocks}_{self.sums}"
