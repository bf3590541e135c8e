"""What the families of matrix products share: their operands, and their kernels' first arguments."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from ...layers.convolution import Convolution
from ...layers.movement import permuted
from ...planning.device_info import DeviceInfo
from ...planning.plan import Argument, Constants, Plan
from ...planning.tensor import Tensor
from ...planning.variants import Variant
from ..movement.copy import as_dense, as_rows

_NO_RESIDUAL, _WHOLE_VECTORS, _RAGGED = range(3)


class Product(NamedTuple):
    layer: Convolution
    source: Tensor
    residual: Tensor | None  # Added before the activation. It is padded with zeros if it has fewer channels.


class Residual(NamedTuple):
    """As cl/convolution/residual.h takes it."""

    form: int
    cells: Tensor
    channels: int

    @staticmethod
    def of(plan: Plan, residual: Tensor | None, lanes: int, stand_in: Tensor) -> "Residual":
        if residual is None:
            return Residual(_NO_RESIDUAL, stand_in, 0)
        channels = residual.shape[-1]
        return Residual(_RAGGED if channels % lanes else _WHOLE_VECTORS, as_dense(plan, residual), channels)


def load_on(device: DeviceInfo, layer: Convolution) -> float:
    """Outputs of the whole batch for each compute unit. Tiles must be small where they are few."""
    return layer.pixels * layer.filters.count / device.compute_units


def _planes_of(source: Tensor) -> Tensor | None:
    """The NCHW tensor of which this one is the transpose, if there is one."""
    first = source.rank - 3
    planes = permuted(source, [*range(first), first + 2, first, first + 1])
    return planes if source.view and not planes.view else None


class KernelCall(NamedTuple):
    """A family's own part of a launch."""

    kernel: str
    constants: Constants  # LANES and ALIGNED among them.
    items: int
    group: int
    weights: tuple[Tensor, Tensor]  # Packed, with the bias.
    block: int  # The filters are padded to a multiple of this.
    arguments: tuple[Argument, ...]  # Those after the shared ones.
    load_width: int | None  # Channels that it loads at once. None if it cannot read a view.
    reads_planes: bool = False  # Under FROM_PLANES, it reads the transpose of an NCHW tensor in place.
    pads_groups: bool = True  # False if its blocks run on from one group into the next.
    spends_registers: bool = False


@dataclass(frozen=True)
class ProductVariant(Variant[Product]):
    @classmethod
    @abstractmethod
    def offers(cls, device: DeviceInfo, layer: Convolution) -> Iterator[Self]: ...

    @classmethod
    def leads(cls, device: DeviceInfo, layer: Convolution) -> bool:
        """False where its first offer is likely to lose to that of a more general family."""
        return True

    @abstractmethod
    def kernel_call(self, plan: Plan, product: Product) -> KernelCall: ...

    def launch(self, plan: Plan, work: Product) -> Tensor:
        plan.check_size(work.layer.result, "outputs.output")
        (layer, source, residual), call = work, self.kernel_call(plan, work)
        shared = {"POINTWISE": layer.window.is_pointwise}
        if call.reads_planes:
            planes = _planes_of(source)
            source, shared["FROM_PLANES"] = planes or source, planes is not None
        if call.load_width is None:
            source = as_dense(plan, source)
        source, source_rows = as_rows(plan, source, call.load_width or 1)
        lanes = call.constants["LANES"]
        added = Residual.of(plan, residual, lanes, source)
        output, output_rows = plan.allocate_rows(layer.result, lanes if call.constants["ALIGNED"] else 1)
        layer.stage.report(plan, output)
        plan.launch(
            call.kernel,
            {**layer.stage.constants, **shared, "RESIDUAL": added.form, **call.constants},
            call.items,
            *(source, output, layer.window.argument(layer.filters.count), *call.weights),
            *layer.stage.arguments(plan, call.block, layer.groups if call.pads_groups else 1),
            *(added.cells, added.channels, source_rows, output_rows, *call.arguments),
            group=call.group,
            name=f"conv_{self}",
            operations=output.size * layer.filters.depth,
            spends_registers=call.spends_registers,
        )
        return output
