"""Single layers through the SDK and a real server, against LiteRT's reference kernels."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

from convpool import QTensor
from oracle import assert_matches
from support.calls import conv, depthwise, pool, rescaled
from support.litert_layers import model_input, run_layer, trained_layers

INPUTS = 200
INT8_MODELS = {
    "vww_96_int8": {"conv2d": 14, "depthwise_conv2d": 13, "pool2d": 1},
    "kws_ref_model": {"conv2d": 5, "depthwise_conv2d": 4, "pool2d": 1},
    "pretrainedResnet_quant": {"conv2d": 9, "pool2d": 1},
}


def test_float_person_model_on_the_astronaut(client, test_data):
    picture = Image.open(test_data / "astronaut.png").convert("RGB").resize((96, 96))
    batch = np.asarray(picture, np.float32)[None] / 255
    checked = Counter()
    for call, expected in trained_layers(test_data / "models/vww_96_float.tflite", batch):
        # Both sides sum in float32, so each has an error of its own.
        assert_matches(client.run(*call), expected, terms=256, stages=2)
        checked[call.op] += 1
    assert checked == INT8_MODELS["vww_96_int8"]


@pytest.mark.parametrize("name", INT8_MODELS)
def test_int8_model_byte_for_byte(client, test_data, rng, name):
    path = test_data / f"models/{name}.tflite"
    # Noise of every contrast and brightness: at full contrast alone, deep layers see much the same input.
    noise = rng.standard_normal((INPUTS, *model_input(path)["shape"][1:]))
    contrast, brightness = rng.uniform(2, 100, (INPUTS, 1, 1, 1)), rng.uniform(-90, 90, (INPUTS, 1, 1, 1))
    checked = Counter()
    for call, expected in trained_layers(
        path, (noise * contrast + brightness).clip(-128, 127).astype(np.int8)
    ):
        assert_matches(client.run(*call), expected)
        checked[call.op] += 1
    assert checked == INT8_MODELS[name]


def assert_all_agree(client, call):
    expected = run_layer(call)
    assert_matches(client.run(*call).data, expected)
    assert_matches(call.expected().data, expected)


def convolution(rng, make, dtype, **layer):
    call = make(rng, dtype, rounding="litert", **layer)
    weights = call.inputs["weights"]
    if dtype == "int8":  # LiteRT's int8 weights are symmetric.
        return call.with_inputs(weights=QTensor(weights.data.clip(-127, 127), weights.scale))
    return call


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("activation", ["identity", "relu6"])
@pytest.mark.parametrize("make", [conv, depthwise])
def test_convolution_with_padding_and_a_clamp(client, rng, make, dtype, activation):
    assert_all_agree(client, convolution(rng, make, dtype, n=20, padding="same", activation=activation))


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pooling_with_padding(client, rng, dtype, kind):
    window = {"kind": kind, "size": 2, "padding": "same", "exclude_padding": True}
    assert_all_agree(client, pool(rng, dtype, n=20, rounding="litert", **window))


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("make", [conv, depthwise])
def test_precision_of_the_product_of_scales(client, rng, make, dtype):
    """Only huge sums next to a tie can tell a product rounded to float32 from an exact one."""
    call = convolution(rng, make, dtype, n=1, h=1, w=1, size=1, **{"filters" if make is conv else "c": 256})
    source, weights = call.inputs["input"], call.inputs["weights"]
    told_apart = 0
    for _ in range(10):
        input_scale, weight_scale, output_scale = np.float32(rng.uniform(1, 2, 3) * (1e-2, 1e-5, 1)).tolist()
        ties = (rng.integers(20, 100, 256) + 0.5) * output_scale / (input_scale * weight_scale)
        tied = call.with_config(output_scale=output_scale, output_zero_point=0).with_inputs(
            input=QTensor(np.zeros_like(source.data), input_scale),
            weights=QTensor(weights.data, weight_scale),
            bias=(ties + rng.integers(-20, 20, 256)).astype(np.int32),
        )
        assert_all_agree(client, tied)
        rounded_product = tied.with_inputs(
            input=rescaled(tied.inputs["input"], 1),
            weights=rescaled(tied.inputs["weights"], np.float32(input_scale * weight_scale)),
        )
        told_apart += np.count_nonzero(rounded_product.expected().data != run_layer(tied))
    assert told_apart > 100
