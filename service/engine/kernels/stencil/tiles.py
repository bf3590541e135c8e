"""A stencil on a GPU, where a work-item makes one tile."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ...layers.window import Window
from ...planning.plan import Plan
from ...planning.tensor import Tensor
from ..vectors import even_tile
from .stencil import GpuTile, Stencil

_TILES = ((1, 1), (2, 1), (2, 2), (2, 4), (4, 2), (4, 4), (7, 1), (7, 2), (8, 2), (7, 4))
_MAX_SUMS = 64  # They must fit in registers.


def vector_widths(window: Window) -> list[int]:
    """The widest first."""
    image = window.source
    return [1] if image.planar else [lanes for lanes in (4, 2, 1) if image.channels % lanes == 0]


@dataclass(frozen=True)
class Tiles(GpuTile[Stencil]):
    family = "stencil_tiles"

    @classmethod
    def preferred(cls, window: Window, itemsize: int) -> Self | None:
        """Tall tiles of narrow vectors: a warp then reads whole cache lines, and few cells twice.

        None for a window so large that a strip does better.
        """
        (rows, columns), widest = window.axes, vector_widths(window)[0]
        pairs, tall = min(widest, 2), even_tile(rows.outputs, (7, 8) if itemsize == 4 else (8, 7))
        is_strided = rows.stride > 1 or columns.stride > 1
        shares_nothing = all(axis.size <= axis.stride for axis in window.axes)
        if (
            itemsize == 1
            and is_strided
            and shares_nothing
            and widest == 4
            and window.source.channels % 8 == 0
        ):
            return cls(8, 1, 1, 128)
        if itemsize == 1 and widest == 4 and window.taps <= 25:  # Codes unpack fastest a word at a time.
            return cls(4, *((2, 4) if is_strided or window.taps > 9 else (tall, 2)), 128)
        if is_strided:  # Little is shared, so many small items serve best.
            lanes = min(widest, 8 // itemsize)
            if lanes * itemsize == 8 and shares_nothing:
                return cls(lanes, 1, 1, 128)
            return cls(lanes, 2, 1 if lanes == 2 and itemsize == 4 else 2, 128)
        if window.source.planar and columns.outputs <= 16:
            return cls(1, tall, 1, 128)
        if window.taps <= 9 or widest == 1:
            return cls(1 if itemsize == 4 else pairs, tall, 2, 128)
        if rows.dilation > 1 or rows.size == 1 or not 1 < columns.size <= 7:
            return cls(pairs, 4, 4, 128)
        return None

    @classmethod
    def small(cls, window: Window, itemsize: int) -> Self:
        """For a GPU with few registers. Intel's and AMD's compilers spill strips and large 8-bit tiles."""
        widest = vector_widths(window)[0]
        if itemsize == 1 and widest == 4 and window.taps <= 25:
            return cls(4, 2, 2 if window.taps <= 9 else 1, 128)
        usual = cls.preferred(window, itemsize)
        return usual if usual and window.taps <= 9 else cls(min(widest, 2), 2, 2, 128)

    @classmethod
    def proposals(cls, window: Window) -> Iterator[Self]:
        for lanes, (height, width), group in itertools.product(vector_widths(window)[:2], _TILES, (128, 64)):
            if lanes * height * width <= _MAX_SUMS:
                yield cls(lanes, height, width, group)

    @property
    def unrolled_outputs(self) -> int:
        return self.height * self.width * self.lanes

    def launch(self, plan: Plan, work: Stencil) -> Tensor:
        return self.launch_kernel(plan, work, f"{work.operation}_tuned", *work.tuned_arguments(plan))

    def __str__(self) -> str:
        return f"tiles_{self.sizes}"
