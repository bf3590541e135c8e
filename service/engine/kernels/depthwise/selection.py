"""Which family computes a depthwise convolution."""

from collections.abc import Iterator

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan
from ...planning.tensor import Tensor
from ...planning.variants import Variant
from ..borders import layer_with_border
from ..movement.copy import as_dense
from ..pictures import launch_picture_filter
from ..stencil.selection import stencil_offers
from .dots import ByteDots
from .general import GeneralDepthwise
from .lines import FilterLines
from .loops import RowLoops
from .words import WordRows
from .work import Depthwise


def _offers(device: DeviceInfo, layer: Convolution) -> Iterator[Variant[Depthwise]]:
    if layer.window.border != "zeros":
        yield from FilterLines.offers(device, layer)
        return
    if layer.filters_per_group == 1:
        stencils = stencil_offers(device, layer.window, layer.stage.source.itemsize)
        dots = (WordRows if device.is_cpu else ByteDots).offers(device, layer)
        # Dot products lead where they are one instruction. Elsewhere the tuner may try them.
        dots_lead = WordRows.leads(device, layer) if device.is_cpu else device.byte_dot_product
        for family in (dots, stencils) if dots_lead else (stencils, dots):
            yield from family
        yield from FilterLines.offers(device, layer)
        if not any(stencil_offers(device, layer.window, layer.stage.source.itemsize)):
            yield from RowLoops.offers(device, layer)
    yield GeneralDepthwise()


def takes_post_op(device: DeviceInfo, layer: Convolution) -> bool:
    """Whether all that may compute it end in cl/common/output_stage.h."""
    return not any(FilterLines.offers(device, layer))


def launch_depthwise(plan: Plan, layer: Convolution, source: Tensor) -> Tensor:
    if layer.is_picture:
        return launch_picture_filter(plan, layer, source, launch_depthwise)
    if not any(FilterLines.offers(plan.device, layer)):
        layer, source = layer_with_border(plan, layer, source)
    output = plan.allocate(layer.result)
    layer.stage.report(plan, output)
    work = Depthwise(layer.window, as_dense(plan, source), output, layer)
    return plan.launch_best(layer.window.key(f"depthwise {source.dtype}"), _offers(plan.device, layer), work)
