"""8-bit depthwise convolution on a CPU's dot-product instructions. The host's half of word_rows.h."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Argument, Plan, ceil_div
from ...planning.tensor import CODES, Tensor
from ...planning.variants import Variant
from ..dot_words import cells_in_word, has_instruction, item_count, word_constants, word_name, zero_cell
from ..stencil.stencil import suits_tiles
from ..vectors import cpu_register
from .taps import pack_taps
from .work import Depthwise

_MAX_SIDE = 7  # The window's columns are kept in registers.
_MOVING_CYCLES = 12  # For a vector of outputs, beside its products.


@dataclass(frozen=True)
class WordRows(Variant[Depthwise]):
    """A vector of `lanes` channels slides along `height` rows of the output. A lane sums `cells` rows."""

    family = "depthwise_words"
    cells: int
    lanes: int
    height: int

    @classmethod
    def leads(cls, device: DeviceInfo, layer: Convolution) -> bool:
        return any(has_instruction(device, each.cells, each.lanes) for each in cls.offers(device, layer))

    @classmethod
    def offers(cls, device: DeviceInfo, layer: Convolution) -> Iterator[Self]:
        window = layer.window
        if (
            not device.is_cpu
            or layer.stage.source.dtype not in CODES
            or window.source.planar
            or not suits_tiles(window)
            or any(axis.dilation > 1 or axis.size > _MAX_SIDE for axis in window.axes)
        ):
            return
        widths = [lanes for lanes in (16, 8, 4) if lanes <= min(window.source.channels, cpu_register(device))]
        heights = (2, 1) if window.rows.stride == 1 else (1,)
        for lanes in widths[:1]:
            yield from (cls(cells_in_word(device, layer, lanes), lanes, height) for height in heights)

    def pixel_cycles(self, layer: Convolution) -> int:
        height, width = layer.filters.size
        vectors = ceil_div(layer.filters.count, self.lanes)
        return vectors * (ceil_div(height, self.cells) * width + _MOVING_CYCLES)

    def constants(self, device: DeviceInfo, layer: Convolution) -> dict[str, int]:
        rows, columns = layer.window.axes
        return {
            **word_constants(device, self.cells, self.lanes),
            "ALIGNED": 0,
            "TILE_H": self.height,
            "SIZE_H": rows.size,
            "SIZE_W": columns.size,
            "STRIDE_W": columns.stride,
        }

    def arguments(self, plan: Plan, layer: Convolution) -> tuple[Argument, ...]:
        """The members of the kernel's Taps."""
        image, source = layer.window.source, layer.stage.source
        padding = plan.table(np.full(image.width * image.channels, source.zero_point, source.dtype))
        taps = pack_taps(plan, layer.filters, zero_cell(layer), self.cells, upright=True)
        return *taps, *layer.stage.arguments(plan), padding

    def share(self, device: DeviceInfo, layer: Convolution, cycles: int) -> tuple[int, int]:
        """The rows that each work-item makes, and how many work-items that takes."""
        images, rows = layer.window.source.images, layer.window.rows.outputs
        shares = ceil_div(item_count(device, cycles), max(images, 1))
        share = ceil_div(rows, shares * self.height) * self.height
        return share, images * ceil_div(rows, share)

    def launch(self, plan: Plan, work: Depthwise) -> Tensor:
        layer = work.layer
        share, items = self.share(plan.device, layer, layer.pixels * self.pixel_cycles(layer))
        constants, arguments = self.constants(plan.device, layer), self.arguments(plan, layer)
        return work.launch(plan, self, "depthwise_words", constants, items, *arguments, share, group=1)

    def __str__(self) -> str:
        return f"{word_name(self.cells)}_{self.height}x{self.lanes}"
