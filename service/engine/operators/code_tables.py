"""Every result of an 8-bit elementwise operator, worked out on the host under the chosen runtime's rule.

A table has an axis for each operand, in the order of its bytes. `acl` and `onnx` dequantise, compute in
float32 and quantise; `litert` follows the fixed-point arithmetic of LiteRT's reference kernels.
"""

import numpy as np

from convpool._tensor import Array

from .activation import Activation
from .quantisation import Codes, fixed_point

_ADD_HEADROOM = 2**20  # LiteRT widens both terms by this much before it brings them to one scale.
_INT32 = np.iinfo(np.int32)


def _steps(codes: Codes) -> Array:
    return np.arange(256, dtype=np.uint8).view(codes.dtype).astype(np.int64) - codes.zero_point


def _reals(codes: Codes) -> Array:
    return codes.real_values().astype(np.float32)


def _rescale(steps: Array, ratio: float) -> Array:
    """Multiplies in fixed point, rounding twice as a convolution does."""
    multiplier, shift = (int(part[0]) for part in fixed_point(np.array([min(ratio, 2.0**30)])))
    widened = np.clip(steps << max(-shift, 0), _INT32.min, _INT32.max)
    high = (widened * multiplier + 2**30) >> 31
    right = min(max(shift, 0), 40)
    return np.asarray(np.sign(high) * ((np.abs(high) + (1 << right >> 1)) >> right))


def _float32_ratio(first: float, second: float, divisor: float) -> float:
    return float(np.float32(first) * np.float32(second) / np.float32(divisor))


def _from_steps(steps: Array, output: Codes) -> Array:
    return np.asarray(np.clip(steps + output.zero_point, output.lowest, output.highest))


@np.errstate(all="ignore")
def add_table(a: Codes, b: Codes, output: Codes, rounding: str | None) -> Array:
    if rounding != "litert":
        return output.quantise(_reals(a)[:, None] + _reals(b), rounding)
    common = 2 * max(a.scale, b.scale)
    first, second = (_rescale(_steps(term) * _ADD_HEADROOM, term.scale / common) for term in (a, b))
    return _from_steps(_rescale(first[:, None] + second, common / (_ADD_HEADROOM * output.scale)), output)


@np.errstate(all="ignore")
def multiply_table(a: Codes, b: Codes, output: Codes, rounding: str | None) -> Array:
    if rounding != "litert":
        return output.quantise(_reals(a)[:, None] * _reals(b), rounding)
    ratio = _float32_ratio(a.scale, b.scale, output.scale)
    return _from_steps(_rescale(_steps(a)[:, None] * _steps(b), ratio), output)


@np.errstate(all="ignore")
def prelu_table(source: Codes, slope: Codes, output: Codes, rounding: str | None) -> Array:
    if rounding == "litert":
        kept = _from_steps(_rescale(_steps(source), _float32_ratio(source.scale, 1, output.scale)), output)
    else:
        kept = output.quantise(_reals(source), rounding)
    sloped = multiply_table(source, slope, output, rounding)
    return np.where(_steps(source)[:, None] < 0, sloped, kept[:, None])


@np.errstate(all="ignore")
def requantise_table(source: Codes, output: Codes, rounding: str | None) -> Array:
    if rounding != "litert":
        return output.quantise(_reals(source), rounding)
    return _from_steps(_rescale(_steps(source), source.scale / output.scale), output)


@np.errstate(all="ignore")
def activation_table(activation: Activation, source: Codes, output: Codes, rounding: str | None) -> Array:
    if rounding != "litert" or not (activation.only_bounds or activation.name == "leaky_relu"):
        return output.quantise(activation.evaluate(source.real_values()), rounding)
    steps = _steps(source)
    kept = _rescale(steps, _float32_ratio(source.scale, 1, output.scale))
    if activation.only_bounds:
        return then_activate(_from_steps(kept, output), activation, output, rounding)
    slope = activation.parameters[0]
    sloped = _rescale(steps * int(np.sign(slope)), _float32_ratio(source.scale, abs(slope), output.scale))
    return _from_steps(np.where(steps < 0, sloped, kept), output)


def then_activate(table: Array, activation: Activation, output: Codes, rounding: str | None) -> Array:
    """As after a convolution: a clamp narrows the range, and any other is a second pass over the codes."""
    if activation.only_bounds:
        low, high = output.quantise(list(activation.parameters), rounding)
        return np.asarray(np.clip(table, low, high))
    return np.asarray(output.quantise(activation.evaluate(output.real_values()), rounding)[table & 0xFF])


def thresholds(output: Codes, rounding: str | None) -> Array:
    """For each code but the lowest, the least float32 that is given it or a higher one."""

    def floats(ranks: Array) -> Array:
        return np.asarray(np.copysign(np.abs(ranks).astype(np.int32).view(np.float32), ranks), np.float32)

    # Floats of one sign are ordered as their bits are, so this bisects them all, from -inf to inf.
    codes, infinity = np.arange(output.lowest + 1, output.highest + 1), 0x7F800000
    below, reached = np.full(255, -infinity, np.int64), np.full(255, infinity, np.int64)
    while (reached - below > 1).any():
        middle = (below + reached) // 2
        reaches = output.quantise(floats(middle), rounding) >= codes
        below, reached = np.where(reaches, below, middle), np.where(reaches, middle, reached)
    return floats(reached)
