"""Convolution on NVIDIA's tensor cores. The host's half of cl/mma.h."""

import itertools
from collections.abc import Iterator

from ..device_info import DeviceInfo
from ..plan import TYPE_CODES, Plan, Variant, ceil_div, record
from ..tensor import Tensor, TensorInfo
from .layer import Layer

WARP = BLOCK_FILTERS = 32
LANES = 8
_CHUNK_BYTES, _STEP_BYTES = 16, 64


def suits_tensor_cores(device: DeviceInfo, layer: Layer) -> bool:
    """float32 is left out, since tensor cores would round it."""
    filters, weights = layer.filters, layer.filters.weights
    return (
        device.tensor_cores
        and weights.dtype in ("float16", "int8")
        and weights.zero_point == 0
        and layer.groups == 1
        and filters.inputs * weights.itemsize % _CHUNK_BYTES == 0
        and filters.count % LANES == 0
    )


def mma_variants(layer: Layer) -> Iterator[Variant]:
    """A tile is what one warp makes, in blocks of 16 pixels by 32 filters."""
    blocks = ceil_div(layer.filters.count, BLOCK_FILTERS)
    # A large product is bound by loading operands, which a large tile shares. Others need many warps.
    area = layer.window.rows.outputs * layer.window.columns.outputs
    is_large = (
        blocks % 2 == 0 and area * blocks >= 1536 and min(layer.filters.count, layer.filters.depth) >= 256
    )
    default = Variant("mma", LANES, 4, 2, 128) if is_large else Variant("mma", LANES, 2, 1, 128)
    yield default
    for rows, columns, group in itertools.product((1, 2, 4), (1, 2, 3), (128, 64)):
        variant = Variant("mma", LANES, rows, columns, group)
        if variant != default and columns <= blocks and rows * columns <= 8:
            yield variant


def pack_fragments(plan: Plan, layer: Layer, block: int) -> tuple[Tensor, Tensor]:
    """The weights and the bias as cl/pack_fragments.cl lays them out, in multiples of `block` filters."""
    filters, weights, bias = layer.filters, layer.filters.weights, layer.filters.bias
    columns, step = ceil_div(filters.count, block) * block, _STEP_BYTES // weights.itemsize
    depth = layer.window.taps * ceil_div(filters.inputs, step) * step
    packed = plan.allocate(TensorInfo(weights.dtype, (columns * depth,)), "inputs.weights")
    results = packed, plan.allocate(TensorInfo(filters.sum_dtype, (columns,)), "inputs.bias")
    sizes = (filters.count, filters.size[1], layer.window.taps, filters.inputs)
    packing = record(*sizes, *filters.steps, layer.stage.source.zero_point, bias is not None, columns)
    constants = {"SRC_TYPE": TYPE_CODES[weights.dtype]}
    plan.derive(
        "pack_fragments", constants, packed.size, weights, bias or weights, *results, packing, results=results
    )
    return results


def launch_mma(
    plan: Plan, layer: Layer, variant: Variant, source: Tensor, output: Tensor, residual: Tensor | None
) -> None:
    window, filters, stage = layer.window, layer.filters, layer.stage
    pixels, block = output.size // filters.count, variant.tile_w * BLOCK_FILTERS
    constants = {
        "WALKS_ROWS": 0,
        "LANES": LANES,
        "ALIGNED": 1,
        "ROWS": variant.tile_h,
        "COLUMNS": variant.tile_w,
        "POINTWISE": window.is_pointwise,
        "RESIDUAL": residual is not None,
    }
    plan.launch(
        "conv_mma",
        stage.constants | constants,
        ceil_div(pixels, 16 * variant.tile_h) * ceil_div(filters.count, block) * WARP,
        *(source, output, window.argument(filters.count)),
        *pack_fragments(plan, layer, block),
        *stage.arguments(plan, block),
        *(residual or source, pixels, filters.inputs * source.itemsize // _CHUNK_BYTES),
        group=variant.group,
        name=f"conv_{variant}",
        operations=output.size * filters.depth,
    )
