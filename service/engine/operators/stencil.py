"""Choosing and launching the tuned kernels built on cl/stencil.h."""

import itertools
from collections.abc import Iterator

from ..device_info import DeviceInfo
from ..limits import MAX_ELEMENTS
from ..plan import GENERAL, Argument, Constants, Plan, Variant, ceil_div
from ..tensor import Tensor
from .window import Axis, Window

MAX_TAPS = 64  # Beyond this a tile is too long to unroll, and an 8-bit sum is not exact in float.
_MAX_STRIDE = 4
_MAX_TILE_PRODUCTS = 4096  # Multiply-adds in one unrolled tile: more overflows an instruction cache.


def stencil_variants(device: DeviceInfo, window: Window, itemsize: int) -> Iterator[Variant]:
    """The default first, then what the tuner may try, and last the general kernel."""
    if suits_tiles(window):
        proposals = _cpu_variants(device, window) if device.is_cpu else _gpu_variants(window, itemsize)
        seen = set()
        for proposal in proposals:
            variant = proposal._replace(
                tile_h=_fit(proposal.tile_h, window.rows), tile_w=_fit(proposal.tile_w, window.columns)
            )
            products = variant.tile_h * variant.tile_w * window.taps * (1 if device.is_cpu else variant.lanes)
            if variant not in seen and products <= _MAX_TILE_PRODUCTS:
                seen.add(variant)
                yield variant
    yield GENERAL


def suits_tiles(window: Window) -> bool:
    padded = window.rows.padded_length * window.columns.padded_length * window.source.channels
    strides = all(axis.stride <= _MAX_STRIDE for axis in window.axes)
    return window.taps <= MAX_TAPS and strides and padded <= MAX_ELEMENTS // 4


def _fit(tile: int, axis: Axis) -> int:
    """Dilated neighbours share no cells, and a tile mostly beyond the output is wasted."""
    if axis.dilation > 1:
        return 1
    while tile >= 2 * axis.outputs:
        tile = ceil_div(tile, 2)
    return tile


def _even_tile(outputs: int, sizes: tuple[int, ...]) -> int:
    """The first of `sizes` whose overhang adds at most an eighth, or else the least wasteful."""
    return min(sizes, key=lambda size: max(ceil_div(outputs, size) * size / outputs, 1.125))


def cpu_register(device: DeviceInfo) -> int:
    """How many floats to put in a vector."""
    return min(max(device.float_lanes, 4), 16)


def _cpu_variants(device: DeviceInfo, window: Window) -> Iterator[Variant]:
    image, columns = window.source, window.columns
    register = cpu_register(device)
    if image.planar:
        widest = columns.outputs if columns.stride <= 2 else 1
        lanes = [width for width in (16, 8, 4, 2, 1) if width <= min(widest, register)]
        for width, tile in itertools.product(lanes[:2], (8, 4, 2)):
            yield Variant("rows", width, tile, 1, 1)
        return
    lanes = [width for width in (16, 8, 4, 3, 2, 1) if width <= min(image.channels, 2 * register)]
    default = next(width for width in lanes if width <= register)
    # Small windows wait for memory, which likes few streams. Large ones need many sums under way.
    default_tile = (2, 2) if window.taps <= 9 else (1, _even_tile(columns.outputs, (8, 7, 4)))
    yield Variant("rows", default, *default_tile, 1)
    for width, (height, tile) in itertools.product(
        lanes[:2], ((1, 2), (1, 4), (1, 7), (1, 8), (2, 2), (2, 4))
    ):
        yield Variant("rows", width, height, tile, 1)


def _gpu_variants(window: Window, itemsize: int) -> Iterator[Variant]:
    image = window.source
    lanes = (
        [1] if image.planar else [w for w in (8, 4, 2, 1) if image.channels % w == 0 and w * itemsize <= 16]
    )
    default = next(width for width in lanes if width <= (4 if window.taps <= 25 else 2))
    strided = any(axis.stride > 1 for axis in window.axes)
    if image.planar:
        yield Variant("tiles", 1, 4 if strided else 8, 1 if window.taps <= 9 else 2, 128)
    else:
        side = 2 if strided or (window.taps <= 9 and default > 1) else 4
        yield Variant("tiles", default, side, side, 128)
    tiles = (
        (1, 1),
        (1, 2),
        (2, 1),
        (2, 2),
        (4, 1),
        (4, 2),
        (2, 4),
        (4, 4),
        (7, 1),
        (7, 2),
        (7, 4),
        (8, 1),
        (8, 2),
        (8, 4),
        (14, 1),
        (14, 2),
    )
    for width, (height, tile), group in itertools.product(lanes[:3], tiles, (128, 64, 256)):
        if width * height * tile <= 128:  # Sums that fit in registers.
            yield Variant("tiles", width, height, tile, group)


def stencil_constants(window: Window, variant: Variant) -> dict[str, int]:
    image, rows, columns = window.source, window.rows, window.columns
    walks_rows = variant.kernel == "rows"
    return {
        "PLANAR": image.planar,
        "WALKS_ROWS": walks_rows,
        "LANES": variant.lanes,
        "ALIGNED": not walks_rows,
        # A known count turns a tile's address arithmetic into constant offsets.
        "CHANNELS": 0 if image.planar else image.channels,
        "TILE_H": variant.tile_h,
        "TILE_W": variant.tile_w,
        "SIZE_H": rows.size,
        "SIZE_W": columns.size,
        "STRIDE_H": rows.stride,
        "STRIDE_W": columns.stride,
        "DILATION_H": rows.dilation,
        "DILATION_W": columns.dilation,
    }


def launch_stencil(
    plan: Plan,
    family: str,
    constants: Constants,
    window: Window,
    variant: Variant,
    source: Tensor,
    output: Tensor,
    *arguments: Argument,
) -> None:
    """Runs `<family>_tuned`, or `<family>_general`, which take the same leading arguments."""
    image = window.source
    channels = output.shape[-3 if image.planar else -1]
    if variant == GENERAL:
        kernel, items = f"{family}_general", output.size
        shape = {"PLANAR": image.planar, "WALKS_ROWS": 0, "LANES": 1, "ALIGNED": 1}
    else:
        kernel, shape = f"{family}_tuned", stencil_constants(window, variant)
        items = (
            image.images * (channels if image.planar else 1) * ceil_div(window.rows.outputs, variant.tile_h)
        )
        if variant.kernel == "tiles":
            vectors = 1 if image.planar else channels // variant.lanes
            items *= ceil_div(window.columns.outputs, variant.tile_w) * vectors
    plan.launch(
        kernel,
        {**shape, **constants},
        items,
        *(source, output, window.argument(channels), *arguments),
        group=variant.group,
        name=f"{family}_{image.layout.lower()}_{variant}",
        operations=output.size * window.taps,
    )
