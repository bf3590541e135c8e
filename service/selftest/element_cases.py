"""The self-test's operators that have no window: arithmetic, conversions, softmax and copies."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from convpool._tensor import Array, QTensor

from . import reference
from .case import INPUT_SCALE, Case, Operands, steps_of


def _case(name: str, op: str, config: dict[str, Any], expected: Array, **inputs: Array | QTensor) -> Case:
    return Case(name, op, config, inputs, (expected,))


def _float_cases() -> Iterator[Case]:
    draw = Operands("floats")
    values = draw.floats((3, 5, 16), "float32", 3)
    values[0, 0, 0] = np.nan
    # Each of these calls another of the driver's own functions.
    for name in ("relu6", "logistic", "tanh", "soft_relu", "elu", "gelu"):
        with np.errstate(invalid="ignore"):
            expected = reference.ACTIVATIONS[name](steps_of(values)).astype(np.float32)
        yield _case(f"activation float32 {name}", "activation", {"activation": name}, expected, input=values)

    a, b = draw.floats((2, 3, 24), "float16"), draw.floats((24,), "float16")
    yield _case("add float16", "add", {}, a + b, a=a, b=b)
    yield _case("prelu float16", "prelu", {}, np.where(a < 0, a * b, a), input=a, slope=b)
    a, b = draw.floats((2, 3, 7), "float32"), draw.floats((2, 1, 1), "float32")
    yield _case("multiply float32", "multiply", {}, a * b, a=a, b=b)
    for dtype in ("float32", "float16"):
        logits = draw.floats((5, 37), dtype, 3)
        expected = reference.softmax(steps_of(logits)).astype(dtype)
        yield _case(f"softmax {dtype}", "softmax", {}, expected, input=logits)


def _code_cases() -> Iterator[Case]:
    draw = Operands("codes")
    a, b = draw.tensor((2, 5, 16), "int8"), draw.tensor((16,), "int8")
    output = {"output_scale": 2 * INPUT_SCALE, "output_zero_point": 3}
    total = reference.saturate(reference.round_half_away((steps_of(a) + steps_of(b)) / 2), 3, "int8")
    yield _case("add int8", "add", output, total, a=a, b=b)
    halved = reference.saturate(reference.round_half_away(steps_of(a) / 2), 3, "uint8")
    yield _case("quantize int8 to uint8", "quantize", output | {"output_dtype": "uint8"}, halved, input=a)
    yield _case("dequantize int8", "dequantize", {}, (steps_of(a) * INPUT_SCALE).astype(np.float32), input=a)
    probabilities = reference.round_half_away(256 * reference.softmax(steps_of(a) * INPUT_SCALE))
    yield _case("softmax int8", "softmax", {}, reference.saturate(probabilities, -128, "int8"), input=a)

    # Next to each tie, where a division that is one unit off gives another code.
    ties = ((np.arange(-132, 132) + 0.5) * 0.07).astype(np.float32)
    reals = np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    codes = reference.saturate(reference.round_half_away(reals / np.float32(0.07)), 0, "int8")
    config = {"output_dtype": "int8", "output_scale": 0.07}
    yield _case("quantize float32 to int8", "quantize", config, codes, input=reals)


def _copy_cases() -> Iterator[Case]:
    draw = Operands("copies")
    for dtype in ("uint8", "uint16", "uint32", "uint64"):
        weights, bias = (
            draw.integers(-(2**30), 2**30, shape).astype(dtype) for shape in ((7, 3, 2, 5), (7,))
        )
        matrix = np.vstack([weights.reshape(7, -1).T, bias])
        yield _case(f"weights reshape {dtype}", "weights_reshape", {}, matrix, weights=weights, bias=bias)


def element_cases() -> Iterator[Case]:
    yield from _float_cases()
    yield from _code_cases()
    yield from _copy_cases()
