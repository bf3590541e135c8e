"""Laying weights out for tensor cores. The host's half of cl/convolution/pack_fragments.cl and bands.h."""

from dataclasses import dataclass

import numpy as np

from ...layers.convolution import Convolution
from ...planning.plan import TYPE_CODES, Plan, ceil_div
from ...planning.structs import Struct
from ...planning.tensor import Tensor, TensorInfo

CHUNK_BYTES, STEP_BYTES = 16, 64
# A band's zeros take time and memory. These bound its width, in groups, and the zeros of a whole layer.
_WIDEST_BAND, _MOST_ZEROS = 16, 2**27
_MOST_FILTERS = 2**20  # Planning looks at each block of them.


@dataclass(frozen=True)
class Bands(Struct):
    inputs: int  # In each group, as are the filters.
    filters: int
    width: int
    last_start: int


def bands_of(layer: Convolution, sums: int) -> Bands:
    """For lanes that hold `sums` filters. With one group, the band is all the channels."""
    filters, per_group, block = layer.filters, layer.filters_per_group, 8 * sums
    width = channels = filters.inputs * layer.groups
    if layer.groups > 1:
        chunk, step = (size // filters.weights.itemsize for size in (CHUNK_BYTES, STEP_BYTES))
        firsts = np.arange(0, filters.count, block)
        starts = firsts // per_group * filters.inputs // chunk * chunk
        ends = -(-np.minimum(firsts + block, filters.count) // per_group) * filters.inputs
        width = min(ceil_div(int((ends - starts).max()), step) * step, channels)
    return Bands(filters.inputs, per_group, width, channels - width)


def suits_bands(layer: Convolution) -> bool:
    filters = layer.filters
    if filters.count > _MOST_FILTERS:
        return False
    width = bands_of(layer, 4).width
    zeros = (width - filters.inputs) * layer.window.taps * filters.count
    return width <= _WIDEST_BAND * filters.inputs and zeros <= _MOST_ZEROS


@dataclass(frozen=True)
class _Packing(Struct):
    sums: int
    filters: int
    size_w: int
    taps: int
    run: int
    filter_step: int
    row_step: int
    column_step: int
    input_step: int
    src_zero_point: int
    has_bias: bool
    biases: int


def pack_fragments(
    plan: Plan, layer: Convolution, sums: int, bands: Bands | None = None
) -> tuple[Tensor, Tensor]:
    """The weights and the bias, for lanes that hold `sums` filters."""
    filters, weights, bias = layer.filters, layer.filters.weights, layer.filters.bias
    bands, taps = bands or bands_of(layer, sums), layer.window.taps
    columns, step = ceil_div(filters.count, 8 * sums) * 8 * sums, STEP_BYTES // weights.itemsize
    runs = 1 if bands.width * weights.itemsize % CHUNK_BYTES else taps
    run = taps * bands.width // runs
    depth = runs * ceil_div(run, step) * step
    packed = plan.allocate(TensorInfo(weights.dtype, (columns * depth,)), "inputs.weights")
    results = packed, plan.allocate(TensorInfo(filters.sum_dtype, (columns,)), "inputs.bias")
    sizes = (sums, filters.count, filters.size[1], taps, run)
    packing = _Packing(*sizes, *filters.steps, layer.stage.source.zero_point, bias is not None, columns)
    constants, arguments = {"SRC_TYPE": TYPE_CODES[weights.dtype]}, (*results, packing, bands)
    plan.derive(
        "pack_fragments", constants, packed.size, weights, bias or weights, *arguments, results=results
    )
    return results
