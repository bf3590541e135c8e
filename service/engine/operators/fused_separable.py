"""A depthwise convolution and the pointwise one after it, as one kernel where that is faster."""

import itertools
from collections.abc import Iterator

from ..device_info import DeviceInfo
from ..plan import Plan, Variant, ceil_div
from ..tensor import FLOATS, Tensor
from . import tensor_cores
from .activation import CLAMP
from .filters import pack_filters
from .layer import Layer
from .matrix_product import cpu_tile
from .stencil import cpu_register, stencil_constants, suits_tiles

SEPARATE = Variant("separate")
_MAX_TAPS = 25


def _fusible(first: Layer, second: Layer) -> bool:
    window = first.window
    return (
        first.stage.source.dtype in FLOATS
        and not window.source.planar
        and first.filters.count == window.source.channels
        and suits_tiles(window)
        and window.taps <= _MAX_TAPS
        and all(axis.dilation == 1 for axis in window.axes)
        and second.window.is_pointwise
        and second.groups == 1
        and first.stage.activation.only_bounds
        and second.stage.activation.only_bounds
    )


def _mma_variants(device: DeviceInfo, channels: int, filters: int) -> Iterator[Variant]:
    """A tile is strips of 32 pixels for the work-group, by blocks of 32 filters for a warp."""
    steps, blocks = ceil_div(channels, 32), ceil_div(filters, tensor_cores.BLOCK_FILTERS)
    default = (max(1, 4 // steps), 2 if blocks % 2 == 0 else 1, 128)
    for strips, columns, group in dict.fromkeys(
        [default, *itertools.product((1, 2, 4, 8), (1, 2), (64, 128, 256))]
    ):
        busy = group // tensor_cores.WARP <= strips * steps
        if busy and columns <= blocks and strips * steps * 2048 <= device.local_memory_bytes:
            yield Variant("fused_mma", tensor_cores.LANES, strips, columns, group)


def _tiled_variants(device: DeviceInfo, channels: int, filters: int) -> Iterator[Variant]:
    """A tile is 2×2 tiles of pixels for the work-group, by vectors of filters for a work-item."""
    if device.is_cpu:
        lanes = cpu_register(device)
        vectors = cpu_tile(filters, lanes)[1]
        proposals = [Variant("fused_rows", lanes, tiles, vectors, 1) for tiles in (6, 12, 3, 1)]
    else:
        shapes = itertools.product((16, 8, 32, 64), (2, 1), (128, 64, 256))
        proposals = [Variant("fused_tiles", 4, *shape) for shape in shapes]
    for variant in proposals:
        local_bytes = 16 * variant.tile_h * (channels + variant.lanes + 1)
        whole_vectors = channels % variant.lanes == filters % variant.lanes == 0
        if (
            whole_vectors
            and local_bytes <= device.local_memory_bytes
            and variant.group <= device.max_group_size
        ):
            yield variant


def separable_variants(device: DeviceInfo, first: Layer, second: Layer) -> Iterator[Variant]:
    fused: list[Variant] = []
    channels, filters = first.filters.count, second.filters.count
    if _fusible(first, second):
        propose = _mma_variants if tensor_cores.suits_tensor_cores(device, second) else _tiled_variants
        fused += propose(device, channels, filters)
    return iter([SEPARATE, *fused])


def launch_fused(
    plan: Plan, first: Layer, second: Layer, variant: Variant, source: Tensor, residual: Tensor | None
) -> Tensor:
    window, channels, filters = first.window, first.filters.count, second.filters.count
    output, walks_rows = second.stage.allocate(plan, second.shape), variant.kernel == "fused_rows"
    if variant.kernel == "fused_mma":
        kernel, tiles = "separable_mma", 8 * variant.tile_h
        shape = {"STRIPS": variant.tile_h, "COLUMNS": variant.tile_w}
        weights = tensor_cores.pack_fragments(plan, second, variant.tile_w * tensor_cores.BLOCK_FILTERS)
    else:
        kernel, tiles, width = "separable_tiled", variant.tile_h, variant.tile_w * variant.lanes
        pixels = 8 if not walks_rows else 6 if tiles % 3 == 0 and variant.tile_w <= 2 else 4
        shape = {"TILES": tiles, "PIXELS": pixels, "VECTORS": variant.tile_w}
        weights = pack_filters(
            plan, second.filters, "float32", width if walks_rows else ceil_div(filters, width) * width
        )
    stencil = stencil_constants(window, Variant("rows" if walks_rows else "tiles", variant.lanes, 2, 2))
    fusion = {"ALIGNED": 1, "ACTIVATION": CLAMP, "GROUP": variant.group, "RESIDUAL": residual is not None}
    images = window.source.images
    plan.launch(
        kernel,
        first.stage.constants | stencil | shape | fusion,
        ceil_div(images * ceil_div(window.rows.outputs, 2) * ceil_div(window.columns.outputs, 2), tiles)
        * variant.group,
        *(source, output, window.argument(channels)),
        *pack_filters(plan, first.filters, "float32", channels),
        *first.stage.arguments(plan),
        *(*weights, second.stage.arguments(plan)[1], residual or source, images, filters),
        group=variant.group,
        name=f"separable_{variant}",
        operations=output.size // filters * channels * (window.taps + filters),
    )
    return output
