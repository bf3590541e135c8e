"""What the fused families share. The host's half of cl/separable/depthwise_stage.h."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from ...layers.activation import CLAMP
from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Constants, Plan, ceil_div
from ...planning.tensor import Tensor
from ...planning.variants import Variant
from ..convolution.product import Residual
from ..filter_packing import pack_filters
from ..movement.copy import as_dense
from ..stencil.stencil import tile_constants
from ..stencil.tile_grid import prefetch_lead, tile_count, tile_grid


class Separable(NamedTuple):
    depthwise: Convolution
    pointwise: Convolution
    source: Tensor
    residual: Tensor | None = None  # As in a Product, but on a GPU its channels are a multiple of 8.


@dataclass(frozen=True)
class Fused(Variant[Separable]):
    """A work-group makes `tiles` depthwise tiles of `height` by `width` pixels, and then their products."""

    lanes: int
    height: int
    width: int
    group: int
    tiles: int

    @abstractmethod
    def pays(self, device: DeviceInfo, first: Convolution, second: Convolution) -> bool:
        """Whether to fuse by default. A work-group reads all the weights for its few pixels."""

    def spends_registers(self, device: DeviceInfo, items: int) -> bool:
        return True

    def launch_kernel(
        self,
        plan: Plan,
        work: Separable,
        kernel: str,
        own_constants: Constants,
        pointwise_weights: tuple[Tensor, Tensor],
        *,
        on_cpu: bool = False,
    ) -> Tensor:
        first, second = work.depthwise, work.pointwise
        source = as_dense(plan, work.source)
        added = Residual.of(plan, work.residual, self.lanes, source)
        window, channels, filters = first.window, first.filters.count, second.filters.count
        output, tile, images = plan.allocate(second.result), (self.height, self.width), window.source.images
        table, stage = second.stage.arguments(plan, pointwise_weights[1].size)
        constants = {
            **second.stage.constants,
            **tile_constants(window, self.lanes, *tile, on_cpu=on_cpu),
            **own_constants,
            "ALIGNED": channels % self.lanes == filters % self.lanes == 0,
            "ACTIVATION": CLAMP,
            "GROUP": self.group,
            "TILES": self.tiles,
            "RESIDUAL": added.form,
        }
        items = ceil_div(images * tile_count(window, *tile), self.tiles) * self.group
        plan.launch(
            kernel,
            constants,
            items,
            *(source, output, window.argument(channels)),
            tile_grid(window, *tile, source, items, prefetch_lead(plan.device)),
            *pack_filters(plan, first.filters, "float32", channels),
            *(table, first.stage.arguments(plan)[1]),
            *(*pointwise_weights, stage, added.cells, added.channels, images, filters),
            group=self.group,
            name=f"separable_{self}",
            operations=second.pixels * channels * (window.taps + filters),
            spends_registers=self.spends_registers(plan.device, items),
        )
        return output

    @property
    def sizes(self) -> str:
        return f"{self.height}x{self.width}x{self.lanes}_{self.tiles}"
