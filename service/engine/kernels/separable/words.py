"""A fused 8-bit pair on a CPU's dot-product instructions. The host's half of separable_words.cl."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan
from ...planning.tensor import Tensor
from ...planning.variants import Variant
from ..convolution.words import WordTiles
from ..depthwise.words import WordRows
from ..dot_words import word_name
from ..movement.copy import as_dense
from .fused import Separable

_FEW_ROWS = 8  # For each core.


def _stage_constants(layer: Convolution) -> dict[str, int]:
    """Less the one that is only a shortcut."""
    return layer.stage.constants | {"RECTIFIES": False}


@dataclass(frozen=True)
class FusedWords(Variant[Separable]):
    """The parameters of a WordRows and of a WordTiles, whose vectors must be alike."""

    family = "separable_words"
    cells: int
    lanes: int
    height: int
    pixels: int
    vectors: int

    @classmethod
    def offers(cls, device: DeviceInfo, first: Convolution, second: Convolution) -> Iterator[Self]:
        if _stage_constants(first) != _stage_constants(second):
            return
        # Rows are all that the cores can share out, so they go one by one where they are few.
        are_few = first.window.rows.outputs < _FEW_ROWS * device.compute_units
        for rows in sorted(WordRows.offers(device, first), key=lambda rows: are_few and rows.height):
            for tiles in islice(WordTiles.offers(device, second), 2):
                if (rows.cells, rows.lanes) == (tiles.cells, tiles.lanes):
                    yield cls(rows.cells, rows.lanes, rows.height, tiles.pixels, tiles.vectors)

    @staticmethod
    def leads(device: DeviceInfo, depthwise: Convolution) -> bool:
        """It needs the instructions, and a row for each core."""
        return WordRows.leads(device, depthwise) and depthwise.window.rows.outputs >= device.compute_units

    def launch(self, plan: Plan, work: Separable) -> Tensor:
        first, second, device = work.depthwise, work.pointwise, plan.device
        rows = WordRows(self.cells, self.lanes, self.height)
        tiles = WordTiles(self.cells, self.lanes, self.pixels, self.vectors)
        channels, filters = first.filters.count, second.filters.count
        is_aligned = channels % self.lanes == filters % self.lanes == 0
        source, between = as_dense(plan, work.source), plan.allocate(first.result)
        output, output_rows = plan.allocate_rows(second.result, self.lanes if is_aligned else 1)
        second.stage.report(plan, output)
        share, items = rows.share(device, first, rows.cycles(first) + tiles.cycles(second))
        constants = {
            **second.stage.constants,
            **rows.constants(device, first),
            **tiles.constants(device, second),
            "ALIGNED": is_aligned,
            "POINTWISE": True,
            "RECTIFIES": first.stage.constants["RECTIFIES"] and second.stage.constants["RECTIFIES"],
        }
        plan.launch(
            "separable_words",
            constants,
            items,
            *(source, between, output, first.window.argument(channels), *rows.arguments(plan, first), share),
            *(*tiles.pack(plan, second), *second.stage.arguments(plan, tiles.width), output_rows),
            tiles.argument(second, share * first.window.columns.outputs, filters),
            group=1,
            name=f"separable_{self}",
            operations=second.pixels * channels * (first.window.taps + filters),
        )
        return output

    def __str__(self) -> str:
        return f"fused_{word_name(self.cells)}_{self.height}x{self.lanes}_{self.pixels}_{self.vectors}"
