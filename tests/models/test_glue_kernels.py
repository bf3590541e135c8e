"""The glue operators against the oracle, in the work shapes of a CPU and of a GPU."""

import numpy as np
import pytest

from convpool import QTensor
from oracle import ROUNDINGS, assert_matches, glue
from support.tensors import CODES, FLOATS, random_tensor

pytestmark = pytest.mark.kernels

BROADCASTS = {
    "same shape": ((2, 3, 5, 8), (2, 3, 5, 8)),
    "longer than one run": ((3, 8200), (3, 8200)),
    "per channel": ((2, 3, 5, 16), (16,)),
    "gate per image": ((2, 3, 5, 16), (2, 1, 1, 16)),
    "planar channels": ((2, 3, 4, 4), (3, 1, 1)),
    "first one repeats": ((2, 1), (2, 8)),
    "both repeat": ((2, 1, 5, 1), (3, 1, 7)),
    "odd row": ((2, 5, 3), (3,)),
    "scalar": ((4, 8), ()),
    "two scalars": ((), ()),
    "eight axes": ((2, 1, 2, 1, 2, 1, 2, 1), (1, 2, 1, 2, 1, 2, 1, 3)),
    "empty batch": ((0, 8), (8,)),
}


@pytest.fixture
def check(kernels):
    def run(op, config, inputs, expected, shapes=("cpu", "gpu"), **tolerance):
        for shape in shapes:
            assert_matches(kernels.run(op, config, inputs, shape), expected, **tolerance)

    return run


def every_code(dtype, scale, zero_point):
    return QTensor(np.arange(256, dtype=np.uint8).view(dtype), scale, zero_point)


@pytest.mark.parametrize("shapes", BROADCASTS.values(), ids=BROADCASTS)
def test_add_broadcasts(check, rng, shapes):
    a, b = (np.asarray(rng.standard_normal(shape), np.float32) for shape in shapes)
    check("add", {}, {"a": a, "b": b}, glue.add(a, b), exact=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("op", "keys", "config"),
    [("add", "ab", {"activation": "relu6"}), ("multiply", "ab", {}), ("prelu", ("input", "slope"), {})],
)
def test_float_arithmetic_keeps_nan(check, rng, op, keys, config, dtype):
    a, b = 4 * random_tensor(rng, (2, 5, 8), dtype), random_tensor(rng, 8, dtype)
    a[0, 0, :3] = np.nan, np.inf, -np.inf
    inputs = dict(zip(keys, (a, b), strict=True))
    check(op, config, inputs, getattr(glue, op)(a, b, **config), terms=1)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize(
    ("op", "keys", "config", "shapes"),
    [
        ("add", "ab", {"activation": "relu"}, BROADCASTS["same shape"]),
        ("add", "ab", {"activation": "hard_swish"}, BROADCASTS["both repeat"]),
        ("multiply", "ab", {}, BROADCASTS["gate per image"]),
        ("prelu", ("input", "slope"), {}, BROADCASTS["planar channels"]),
    ],
)
def test_8_bit_arithmetic(check, rng, op, keys, config, shapes, dtype, rounding):
    # These scales put many results exactly between two codes.
    a, b = random_tensor(rng, shapes[0], dtype, 1 / 16), random_tensor(rng, shapes[1], dtype, 1 / 64)
    config = config | {"output_scale": 1 / 8, "output_zero_point": 100, "rounding": rounding}
    check(op, config, dict(zip(keys, (a, b), strict=True)), getattr(glue, op)(a, b, **config))


@pytest.mark.parametrize(
    ("name", "dtype", "size"), [("hard_swish", "float32", 16), ("logistic", "float16", 7)]
)
def test_float_activation(check, rng, name, dtype, size):
    x = 3 * random_tensor(rng, (3, size), dtype)
    check("activation", {"activation": name}, {"input": x}, glue.activation(x, name), terms=1)


@pytest.mark.parametrize("name", ["relu6", "logistic", "gelu", {"name": "leaky_relu", "a": 0.1}], ids=str)
@pytest.mark.parametrize("dtype", CODES)
def test_8_bit_activation(check, name, dtype):
    x, config = (
        every_code(dtype, 0.07, 90),
        {"activation": name, "output_scale": 0.02, "output_zero_point": 9},
    )
    check("activation", config, {"input": x}, glue.activation(x, **config))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("scale", [0.25, 0.1, 1 / 255, 3e-20])
@pytest.mark.parametrize("dtype", CODES)
def test_quantize_at_and_beside_every_tie(check, dtype, scale, rounding):
    ties = ((np.arange(-300, 300) + 0.5) * scale).astype(np.float32)
    odd = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 3e38, -3e38, 1e-40], np.float32)
    x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), odd])
    config = {"output_dtype": dtype, "output_scale": scale, "output_zero_point": 21, "rounding": rounding}
    check("quantize", config, {"input": x}, glue.quantize(x, **config))


def test_quantize_float16(check, rng):
    x, config = random_tensor(rng, (3, 7), "float16"), {"output_dtype": "int8", "output_scale": 0.02}
    check("quantize", config, {"input": x}, glue.quantize(x, **config))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("dtype", "scale"), [("int8", 0.25), ("uint8", 1.0), ("uint8", 0.1)])
def test_requantize(check, dtype, scale, rounding):
    x = every_code("int8", 0.25, -3)
    config = {"output_dtype": dtype, "output_scale": scale, "output_zero_point": 125, "rounding": rounding}
    check("quantize", config, {"input": x}, glue.quantize(x, **config))


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        (every_code("int8", 0.013, -7), "float32"),
        (every_code("uint8", 0.013, 200), "float16"),
        (np.arange(255, dtype=np.uint8), "float32"),
        (np.linspace(-3, 3, 16, dtype=np.float32), "float16"),
        (np.linspace(-3, 3, 16, dtype=np.float16), "float32"),
        (np.linspace(-3, 3, 16, dtype=np.float32), "float32"),
    ],
)
def test_dequantize(check, x, dtype):
    check("dequantize", {"output_dtype": dtype}, {"input": x}, glue.dequantize(x, dtype), exact=True)


@pytest.mark.parametrize("shape", [(20,), (3, 20), (2, 3, 20), (0, 20)], ids=str)
def test_float_dense(check, rng, shape):
    x, weights, bias = (random_tensor(rng, size, "float32") for size in (shape, (10, 20), 10))
    expected = glue.dense(x, weights, bias, "relu")
    check("dense", {"activation": "relu"}, {"input": x, "weights": weights, "bias": bias}, expected)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("scale", [0.011, np.linspace(0.005, 0.02, 10)], ids=["one scale", "per output"])
def test_8_bit_dense(check, rng, scale, rounding):
    x, bias = random_tensor(rng, (60, 20), "int8"), rng.integers(-99, 99, 10, np.int32)
    weights = QTensor(rng.integers(-3, 4, (10, 20), np.int8), scale)
    config = {"output_scale": 0.006, "output_zero_point": 3, "rounding": rounding}
    expected = glue.dense(x, weights, bias, **config)
    check("dense", config, {"input": x, "weights": weights, "bias": bias}, expected, shapes=["cpu"])


@pytest.mark.parametrize("shape", [(1,), (70, 3), (2, 2, 1000), (0, 4)], ids=str)
@pytest.mark.parametrize("dtype", FLOATS + CODES)
def test_softmax(check, rng, dtype, shape):
    x = random_tensor(rng, shape, dtype)
    check("softmax", {"beta": 1.5}, {"input": x}, glue.softmax(x, 1.5), shapes=["cpu"])


def test_softmax_of_extremes(check):
    x = np.array([[1e30, 1e30, 0], [-np.inf, -500, -500], [0, np.nan, 1]], np.float32)
    expected = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [np.nan] * 3], np.float32)
    check("softmax", {}, {"input": x}, expected, shapes=["cpu"])


def test_softmax_to_a_chosen_scale(check, rng):
    x, config = random_tensor(rng, (50, 4), "uint8"), {"output_scale": 1 / 300, "output_zero_point": 5}
    check("softmax", config, {"input": x}, glue.softmax(x, **config), shapes=["cpu"])


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_moving_elements(check, rng, dtype):
    x, other = random_tensor(rng, (2, 3, 4, 5), dtype), random_tensor(rng, (2, 3, 1, 5), dtype, 0.08)
    exactly = {"exact": True}
    check("transpose", {"order": [2, 0, -1, 1]}, {"input": x}, glue.transpose(x, (2, 0, 3, 1)), **exactly)
    config = {"padding": [[1, 0], [0, 0], [2, 3], [0, 1]], "value": 0.5}
    check("pad", config, {"input": x}, glue.pad(x, **config), **exactly)
    parts = {"2": x, "0": x, "1": other}
    check("concatenate", {"axis": -2}, parts, glue.concatenate([x, other, x], 2), **exactly)


@pytest.mark.parametrize("shape", [(3, 600), (600, 3), (2, 261, 19), (9, 8, 1)])
def test_axes_longer_than_a_work_item_s_run(check, rng, shape):
    x, order = random_tensor(rng, shape, "float32"), [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
    check("transpose", {"order": order}, {"input": x}, glue.transpose(x, order), exact=True)
    config = {"padding": [[1, 2]] * len(shape), "value": 0.5}
    check("pad", config, {"input": x}, glue.pad(x, **config), exact=True)


@pytest.mark.parametrize(("shape", "result"), [([-1], (24,)), ([None, -1], (2, 12)), ([4, -1, 2], (4, 3, 2))])
def test_reshape(check, shape, result):
    x = np.arange(24).reshape(2, 3, 4)
    check("reshape", {"shape": shape}, {"input": x}, x.reshape(result), shapes=["cpu"])
