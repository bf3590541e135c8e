"""Laying 8-bit taps out in words. The host's half of cl/depthwise/pack_taps.cl."""

from dataclasses import dataclass

from ...layers.filters import Filters
from ...planning.plan import TYPE_CODES, Plan
from ...planning.structs import Struct
from ...planning.tensor import Tensor, TensorInfo


@dataclass(frozen=True)
class _Packing(Struct):
    channels: int
    size_h: int
    size_w: int
    words: int
    channel_step: int
    row_step: int
    column_step: int
    zero_point: int
    src_zero_point: int
    has_bias: bool


def pack_taps(
    plan: Plan, filters: Filters, zero_point: int, cells: int = 4, *, upright: bool = False
) -> tuple[Tensor, Tensor]:
    """The weights and the bias. A word's `cells` taps lie along a row, or if `upright` down a column."""
    weights, bias, channels = filters.weights, filters.bias, filters.count
    order = -1 if upright else 1
    (height, width), steps = filters.size[::order], filters.steps[1:3][::order]
    words = width // cells + 1
    packed = plan.allocate(TensorInfo("int32", (height, 2, words, channels)), "inputs.weights")
    results = packed, plan.allocate(TensorInfo("int32", (channels,)), "inputs.bias")
    zero_points = (weights.zero_point, zero_point)
    packing = _Packing(
        channels, height, width, words, filters.steps[0], steps[0], steps[1], *zero_points, bias is not None
    )
    constants, items = {"SRC_TYPE": TYPE_CODES[weights.dtype], "CELLS_IN_WORD": cells}, packed.size * cells
    plan.derive("pack_taps", constants, items, weights, bias or weights, *results, packing, results=results)
    return results
