"""Launching the kernels built on cl/slide.h, and the general ones beside them."""

from ..plan import GENERAL, Argument, Constants, Plan, Variant, ceil_div
from ..tensor import Tensor
from .window import Window


def stencil_constants(window: Window, variant: Variant) -> dict[str, int]:
    image, rows, columns = window.source, window.rows, window.columns
    walks_rows, is_strip = variant.kernel == "rows", variant.kernel == "strips"
    return {
        "PLANAR": image.planar,
        "WALKS_ROWS": walks_rows,
        "LANES": variant.lanes,
        "ALIGNED": not walks_rows,
        # A known count turns a tile's address arithmetic into constant offsets.
        "CHANNELS": 0 if image.planar else image.channels,
        "TILE_H": 1 if is_strip else variant.tile_h,
        "STRIP": variant.tile_h if is_strip else 0,
        "AHEAD": variant.more[0] if is_strip else 0,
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
        if variant.kernel != "rows":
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
