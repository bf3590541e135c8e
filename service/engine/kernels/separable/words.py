"""A fused 8-bit pair on a CPU's dot-product instructions. The host's half of separable_words.cl."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import Self

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan
from ...planning.tensor import Tensor
from ...planning.variants import Variant
from ..convolution.words import WordTiles
from ..depthwise.words import WordRows
from ..dot_words import LAUNCH_CYCLES, has_instruction, word_name
from ..movement.copy import as_dense
from .fused import Separable


def _stage_constants(layer: Convolution) -> dict[str, int]:
    """Without RECTIFIES, a shortcut that either layer can do without."""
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
        # Rows are all that the cores can share out, so single ones come first.
        for rows in sorted(WordRows.offers(device, first), key=attrgetter("height")):
            for tiles in islice(WordTiles.offers(device, second), 2):
                if (rows.cells, rows.lanes) == (tiles.cells, tiles.lanes):
                    yield cls(rows.cells, rows.lanes, rows.height, tiles.pixels, tiles.vectors)

    @property
    def parts(self) -> tuple[WordRows, WordTiles]:
        words = (self.cells, self.lanes)
        return WordRows(*words, self.height), WordTiles(*words, self.pixels, self.vectors)

    def pixel_cycles(self, first: Convolution, second: Convolution) -> int:
        rows, tiles = self.parts
        return rows.pixel_cycles(first) + tiles.pixel_cycles(second)

    def pays(self, device: DeviceInfo, first: Convolution, second: Convolution) -> bool:
        """It saves a launch, and may leave a core waiting for another's last row, so rows must be short."""
        height, width = (axis.outputs for axis in first.window.axes)
        return (
            has_instruction(device, self.cells, self.lanes)
            and height >= device.compute_units
            and width * self.pixel_cycles(first, second) <= LAUNCH_CYCLES
        )

    def launch(self, plan: Plan, work: Separable) -> Tensor:
        first, second, device = work.depthwise, work.pointwise, plan.device
        rows, tiles = self.parts
        channels, filters = first.filters.count, second.filters.count
        is_aligned = channels % self.lanes == filters % self.lanes == 0
        source, between = as_dense(plan, work.source), plan.allocate(first.result)
        output, output_rows = plan.allocate_rows(second.result, self.lanes if is_aligned else 1)
        second.stage.report(plan, output)
        share, items = rows.share(device, first, first.pixels * self.pixel_cycles(first, second))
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
