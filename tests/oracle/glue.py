"""The operators between convolutions. 8-bit results are worked out one element at a time."""

import math
from fractions import Fraction

import numpy as np

from .activation import activate, clamp_bounds
from .quantisation import Encoding, Quantised, array_of, dequantise, is_quantised, requantise, saturate


def _real(tensor):
    if is_quantised(tensor):
        return dequantise(tensor.data, tensor.scale, tensor.zero_point).astype(np.float32)
    return np.asarray(tensor, np.float64)


def _steps(tensor):
    return tensor.data.astype(np.int64) - tensor.zero_point


def _encoding(like, output_scale=None, output_zero_point=None, rounding="acl"):
    zero_point = like.zero_point if output_zero_point is None else output_zero_point
    return Encoding(like.data.dtype, np.float32(output_scale or like.scale), zero_point, rounding)


def _times(steps, ratio, *, once=False):
    """LiteRT's fixed-point product, in exact fractions: halves go up (unless `once`), then away from zero."""
    fraction, exponent = math.frexp(ratio)
    multiplier = Fraction(math.floor(fraction * 2**31 + 0.5), 2**31)
    half = Fraction(1, 2)

    def one(step):
        value = int(step) * multiplier * 2 ** max(exponent, 0)
        value = Fraction(value if once else math.floor(value + half), 2 ** max(-exponent, 0))
        return math.floor(abs(value) + half) * (-1 if value < 0 else 1)

    return np.vectorize(one, otypes=[np.int64])(steps)


def _ratio32(first, second, output):
    return float(np.float32(first) * np.float32(second) / output.scale)


def _activated(codes, output, activation):
    if bounds := clamp_bounds(activation):
        return output.tensor(np.clip(codes, *output.quantise(bounds)))
    real = dequantise(codes, output.scale, output.zero_point)
    return output.tensor(output.quantise(activate(real, activation)))


def _combined(a, b, in_reals, in_steps, activation=None, **quantisation):
    if not is_quantised(a):
        return activate(in_reals(_real(a), _real(b)), activation).astype(a.dtype)
    output = _encoding(a, **quantisation)
    if output.rounding == "litert":
        return _activated(saturate(in_steps(output) + output.zero_point, output.dtype), output, activation)
    return _activated(output.quantise(in_reals(_real(a), _real(b))), output, activation)


def add(a, b, **config):
    def in_steps(output):
        common = 2 * max(a.scale, b.scale)
        total = sum(_times(_steps(term) << 20, term.scale / common) for term in (a, b))
        return _times(total, common / (2**20 * float(output.scale)))

    return _combined(a, b, np.add, in_steps, **config)


def multiply(a, b, **config):
    def in_steps(output):
        return _times(_steps(a) * _steps(b), _ratio32(a.scale, b.scale, output))

    return _combined(a, b, np.multiply, in_steps, **config)


def prelu(x, slope, **config):
    def in_steps(output):
        sloped = _times(_steps(x) * _steps(slope), _ratio32(x.scale, slope.scale, output))
        return np.where(_steps(x) < 0, sloped, _times(_steps(x), _ratio32(x.scale, 1, output)))

    return _combined(x, slope, lambda x, slope: np.where(x < 0, x * slope, x), in_steps, **config)


def activation(x, activation, **quantisation):
    """LiteRT's own rules for clamps, leaky_relu and hard_swish are checked against LiteRT, not here."""
    if not is_quantised(x):
        return activate(x, activation).astype(x.dtype)
    output = _encoding(x, **quantisation)
    return output.tensor(output.quantise(activate(dequantise(x.data, x.scale, x.zero_point), activation)))


def dense(x, weights, bias=None, activation=None, **quantisation):
    if not is_quantised(x):
        sums = _real(x) @ _real(weights).T + (0 if bias is None else _real(bias))
        return activate(sums, activation).astype(x.dtype)
    sums, output = _steps(x) @ _steps(weights).T + (0 if bias is None else bias), _encoding(x, **quantisation)
    if output.rounding != "litert":
        codes = requantise(sums.reshape(-1, sums.shape[-1], 1, 1), x.scale, weights.scale, output, activation)
        return output.tensor(codes.reshape(sums.shape))
    products = np.broadcast_to(np.multiply(x.scale, weights.scale), sums.shape[-1])
    columns = [_times(sums[..., o], p / float(output.scale), once=True) for o, p in enumerate(products)]
    return _activated(saturate(np.stack(columns, -1) + output.zero_point, output.dtype), output, activation)


@np.errstate(invalid="ignore")
def softmax(x, beta=1.0, output_scale=1 / 256, output_zero_point=None):
    real = dequantise(x.data, x.scale, x.zero_point) if is_quantised(x) else _real(x)
    powers = np.exp(beta * (real - real.max(-1, keepdims=True)))
    shares = powers / powers.sum(-1, keepdims=True)
    if not is_quantised(x):
        return shares.astype(x.dtype)
    zero_point = np.iinfo(x.data.dtype).min if output_zero_point is None else output_zero_point
    output = _encoding(x, output_scale, zero_point, "onnx")
    return output.tensor(output.quantise(shares))


def quantize(x, output_dtype, output_scale, output_zero_point=0, rounding="acl"):
    output = Encoding(np.dtype(output_dtype), np.float32(output_scale), output_zero_point, rounding)
    if is_quantised(x) and rounding == "litert":
        steps = _times(_steps(x), x.scale / float(output.scale))
        return output.tensor(saturate(steps + output_zero_point, output_dtype))
    return output.tensor(output.quantise(_real(x)))


def dequantize(x, output_dtype="float32"):
    return _real(x).astype(output_dtype)


def _like(tensor, data):
    return Quantised(data, tensor.scale, tensor.zero_point) if is_quantised(tensor) else data


def transpose(x, order):
    return _like(x, array_of(x).transpose(order))


def pad(x, padding, value=0):
    filler = _encoding(x).quantise(value) if is_quantised(x) else value
    return _like(x, np.pad(array_of(x), padding, constant_values=filler))


def concatenate(parts, axis, **quantisation):
    if is_quantised(parts[0]):
        output = _encoding(parts[0], **quantisation)
        parts = [
            quantize(part, output.dtype, output.scale, output.zero_point, output.rounding) for part in parts
        ]
    return _like(parts[0], np.concatenate([array_of(part) for part in parts], axis))
