"""Which family computes a convolution."""

from collections.abc import Iterator
from dataclasses import replace

from ...layers.convolution import Convolution
from ...planning.device_info import DeviceInfo
from ...planning.plan import Plan
from ...planning.tensor import FLOATS, Tensor
from ..borders import layer_with_border
from ..depthwise import launch_depthwise
from ..movement.copy import channels_first, channels_last
from ..pictures import launch_picture_filter
from .dots import Dots
from .halo import Halo
from .mma import Mma
from .pipelined import Pipelined
from .product import Product, ProductVariant
from .staged import Staged, StagedInTeams, gains_from_stages
from .stem import Stem, StemMma
from .strips import FirstLayerStrips
from .tiled import CpuTiles, GpuTiles
from .winograd import Winograd
from .words import WordTiles


def _offers(device: DeviceInfo, layer: Convolution) -> Iterator[ProductVariant]:
    # A family leads where it has a preference, and elsewhere is left for the tuner or a fallback.
    general = (Staged, GpuTiles) if gains_from_stages(device, layer) else (GpuTiles, Staged)
    families: tuple[type[ProductVariant], ...] = (
        WordTiles,
        FirstLayerStrips,
        Winograd,
        CpuTiles,
        Dots,
        StemMma,
        Halo,
        Pipelined,
        Mma,
        Stem,
        StagedInTeams,
        *general,
    )
    for family in sorted(families, key=lambda family: not family.leads(device, layer)):
        yield from family.offers(device, layer)


def takes_residual(layer: Convolution) -> bool:
    """Whether `launch_product` can add a residual."""
    return layer.groups == 1 and not layer.window.source.planar and layer.stage.source.dtype in FLOATS


def launch_product(plan: Plan, layer: Convolution, source: Tensor, residual: Tensor | None = None) -> Tensor:
    """For NHWC. The source may be a view, and so may the result."""
    layer, source = layer_with_border(plan, layer, source)
    key = layer.window.key(f"conv {source.dtype}", f"filters {layer.groups}x{layer.filters_per_group}")
    return plan.launch_best(key, _offers(plan.device, layer), Product(layer, source, residual))


def launch_convolution(plan: Plan, layer: Convolution, source: Tensor) -> Tensor:
    """For either layout, and any groups. The source may be a view, and so may the result."""
    image = layer.window.source
    if layer.groups == image.channels == layer.filters.count:
        return launch_depthwise(plan, layer, source)
    if layer.is_picture:
        return launch_picture_filter(plan, layer, source, launch_convolution)
    if not image.planar:
        return launch_product(plan, layer, source)
    # The product reads channels from consecutive memory. Two transposes cost far less than it does.
    interleaved = replace(layer, window=replace(layer.window, source=image._replace(planar=False)))
    product = launch_product(plan, interleaved, channels_last(plan, source))
    output = channels_first(plan, product)
    if product.buffer in plan.requantisation:
        plan.requantisation[output.buffer] = plan.requantisation[product.buffer]
    return output
