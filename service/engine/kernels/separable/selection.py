"""Whether two layers are fused, and by which family."""

from dataclasses import dataclass

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan
from ...planning.tensor import FLOATS, Tensor
from ...planning.variants import Choice, Variant
from ..convolution import launch_product
from ..convolution.mma import fills_chunks, suits_tensor_cores
from ..depthwise import launch_depthwise
from ..stencil.stencil import suits_tiles
from .fused import Fused, Separable
from .mma import FusedMma
from .tiled import FusedCpuTiles, FusedGpuTiles
from .words import FusedWords

_MAX_TAPS = 25


@dataclass(frozen=True)
class Unfused(Variant[Separable]):
    """The two layers run one after the other, each on a kernel of its own choosing."""

    family = "separable_unfused"

    def launch(self, plan: Plan, work: Separable) -> Tensor:
        between = launch_depthwise(plan, work.depthwise, work.source)
        return launch_product(plan, work.pointwise, between, work.residual)

    def __str__(self) -> str:
        return "separate"


def _fusible(first: Convolution, second: Convolution) -> bool:
    window = first.window
    return (
        window.border == "zeros"
        and not window.source.planar
        and first.filters.count == window.source.channels
        and suits_tiles(window)
        and window.taps <= _MAX_TAPS
        and all(axis.dilation == 1 for axis in window.axes)
        and second.window.is_pointwise
        and not second.window.source.planar
        and second.groups == 1
        and first.stage.activation.only_bounds
        and second.stage.activation.only_bounds
    )


def _fused_offers(device: DeviceInfo, first: Convolution, second: Convolution) -> list[Fused | FusedWords]:
    filters = second.filters.count
    if first.stage.source.dtype not in FLOATS:
        return list(FusedWords.offers(device, first, second))
    if not suits_tensor_cores(device, second):
        return [*FusedCpuTiles.offers(device, first, filters), *FusedGpuTiles.offers(device, first, filters)]
    return list(FusedMma.offers(device, first, filters)) if fills_chunks(second) else []


def choose_fusion(plan: Plan, first: Convolution, second: Convolution) -> Choice | None:
    """For `plan.launch_choice`, with a Separable.

    None where they stay apart, so that the caller can name each in refusals and profiles.
    """
    if not (_fusible(first, second) and (fused := _fused_offers(plan.device, first, second))):
        return None
    wins = fused[0].pays(plan.device, first, second)
    key = first.window.key(f"separable {first.stage.source.dtype}", f"filters {second.filters.count}")
    choice = plan.choose(key, iter([*fused, Unfused()] if wins else [Unfused(), *fused]))
    return None if choice.variant == Unfused() else choice
