"""8-bit tensors, and how each runtime turns a convolution's accumulators into codes."""

from dataclasses import dataclass

import numpy as np

from .activation import activate, clamp_bounds

ROUNDINGS = ("acl", "litert", "onnx")


@dataclass(frozen=True, eq=False)
class Quantised:
    """real = scale * (data - zero_point). Weights may have one scale per output channel."""

    data: np.ndarray
    scale: float | np.ndarray
    zero_point: int = 0


def is_quantised(tensor):
    return hasattr(tensor, "zero_point")


def array_of(tensor):
    return np.asarray(tensor.data if is_quantised(tensor) else tensor)


def rounding_name(rounding):
    if rounding.lower() not in ROUNDINGS:
        raise ValueError(f"unknown rounding {rounding!r}")
    return rounding.lower()


def round_half_away(values):
    # Widened first: in float32, adding a half to 0.49999997 already gives 1.
    values = np.asarray(values, np.float64)
    return np.trunc(values + np.copysign(0.5, values))


def divide_half_away(numerator, denominator):
    """The nearest integer to a quotient of int64s, without passing through floats."""
    return np.sign(numerator) * ((np.abs(numerator) + denominator // 2) // denominator)


def saturate(values, dtype):
    limits = np.iinfo(dtype)
    return np.clip(values, limits.min, limits.max).astype(dtype)


@dataclass(frozen=True)
class Encoding:
    """How an operator's output is quantised."""

    dtype: np.dtype
    scale: np.float32
    zero_point: int
    rounding: str

    @np.errstate(over="ignore")
    def quantise(self, real):
        """A NaN has no code, so it takes that of zero."""
        steps = np.nan_to_num(np.asarray(real, np.float32) / self.scale)
        steps = np.rint(steps) if self.rounding == "onnx" else round_half_away(steps)
        return saturate(steps + self.zero_point, self.dtype)

    def tensor(self, codes):
        return Quantised(codes, float(self.scale), self.zero_point)


def dequantise(codes, scale, zero_point):
    return np.float64(np.float32(scale)) * (codes.astype(np.float64) - zero_point)


def fixed_point(ratio):
    """(q, shift) such that ratio is close to q / 2**31 / 2**shift, with q below 2**31."""
    fraction, exponent = np.frexp(np.asarray(ratio, np.float64))
    q = round_half_away(fraction * 2**31).astype(np.int64)
    carry = q == 2**31
    return np.where(carry, q // 2, q), -(exponent.astype(np.int64) + carry)


def _scale_in_fixed_point(accumulators, ratio):
    q, shift = fixed_point(ratio)
    # The caps keep int64 from overflowing and change nothing: by then all has saturated, or become zero.
    left, right = np.clip(-shift, 0, 31), np.clip(shift, 0, 40)
    shifted = saturate(accumulators << left, np.int32).astype(np.int64)
    high = (shifted * q + 2**30) // 2**31
    return divide_half_away(high, 2**right)


def requantise(accumulators, input_scale, weight_scales, output, activation):
    """Codes from int32 accumulators shaped (N, O, H, W)."""
    sx, sy = np.float32(input_scale), output.scale
    sw = np.asarray(weight_scales, np.float32).reshape(-1, 1, 1)
    if output.rounding == "onnx":
        steps = np.rint(accumulators.astype(np.float32) * (sx * sw / sy))
    else:
        precision = np.float32 if output.rounding == "acl" else np.float64
        ratio = precision(sx) * sw.astype(precision) / precision(sy)
        steps = _scale_in_fixed_point(accumulators.astype(np.int64), ratio)
    codes = saturate(steps + output.zero_point, output.dtype)

    if bounds := clamp_bounds(activation):
        return np.clip(codes, *output.quantise(bounds))
    return output.quantise(activate(dequantise(codes, sy, output.zero_point), activation))
