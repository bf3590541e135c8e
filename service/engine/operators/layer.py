"""What the checks of any convolution leave for its kernels."""

from dataclasses import dataclass

from .filters import Filters
from .output_stage import OutputStage
from .window import Window


@dataclass(frozen=True)
class Layer:
    """A convolution that has passed its checks."""

    window: Window
    filters: Filters
    stage: OutputStage
    groups: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.window.result(self.filters.count).shape
