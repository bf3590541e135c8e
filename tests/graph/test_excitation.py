"""A squeeze-and-excite block's two layers and its product, as one kernel."""

import numpy as np
import pytest

import oracle
from support.kernels import preferring
from support.tensors import FLOATS, random_tensor

NHWC = {"layout": "NHWC"}
STEPS = ["hidden", "gates", "y"]


def step(op, config, output, **inputs):
    return {"op": op, "config": config, "inputs": inputs, "outputs": {"output": output}}


def block(first="relu", gate="hard_sigmoid", product=None, swapped=False, outputs=("y",)):
    a, b = ("gates", "x") if swapped else ("x", "gates")
    steps = [
        step("conv2d", NHWC | {"activation": first}, "hidden", input="means", weights="w1", bias="b1"),
        step("conv2d", NHWC | {"activation": gate}, "gates", input="hidden", weights="w2"),
        step("multiply", product or {}, "y", a=a, b=b),
    ]
    return {"steps": steps, "outputs": list(outputs)}


def operands(rng, dtype, image, hidden, means=None):
    channels = image[-1]
    shapes = {"x": image, "means": means or (image[0], 1, 1, channels), "b1": hidden}
    shapes |= {"w1": (hidden, 1, 1, channels), "w2": (channels, 1, 1, hidden)}
    inputs = {name: random_tensor(rng, shape, dtype) for name, shape in shapes.items()}
    return inputs | {name: inputs[name] / inputs[name].shape[-1] ** 0.5 for name in ("w1", "w2")}


def launched(kernels, config, inputs, shape):
    plan = kernels.plan("pipeline", config, inputs, shape, preferring(None))
    return [launch.step for launch in plan.launches if not launch.name.startswith("pack")]


def scaled_by_oracle(inputs, first="relu", gate="hard_sigmoid"):
    hidden = oracle.conv2d(inputs["means"], inputs["w1"], inputs["b1"], activation=first, **NHWC)
    return inputs["x"] * oracle.conv2d(hidden, inputs["w2"], activation=gate, **NHWC)


@pytest.mark.kernels
@pytest.mark.parametrize("shape", ["cpu", "gpu"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("image", "hidden"), [((3, 5, 7, 8), 1), ((1, 37, 41, 24), 6), ((1, 1, 2, 296), 131), ((2, 1, 1, 72), 18)]
)
def test_it_is_one_kernel_and_equals_the_oracle(kernels, rng, dtype, shape, image, hidden):
    inputs, config = operands(rng, dtype, image, hidden), block(swapped=hidden == 6)
    if shape == "cpu" or hidden < 100:  # Two compute units of a GPU would read too many weights.
        assert launched(kernels, config, inputs, shape) == ["+".join(STEPS)]
    results = dict(kernels.run_each("pipeline", config, inputs, [shape]))
    for result in results.values():
        oracle.assert_matches(result, scaled_by_oracle(inputs))


@pytest.mark.kernels
def test_a_nan_reaches_only_its_own_image(kernels, rng):
    inputs = operands(rng, "float32", (3, 2, 2, 12), 5)
    inputs["means"][1, 0, 0, 7] = np.nan
    result = kernels.run("pipeline", block("swish", "logistic"), inputs, "cpu")
    assert np.isnan(result[1]).all()
    oracle.assert_matches(result[::2], scaled_by_oracle(inputs, "swish", "logistic")[::2])


@pytest.mark.kernels
@pytest.mark.parametrize("shape", ["cpu", "gpu"])
def test_it_reads_a_slice_and_writes_into_a_concatenation(kernels, rng, shape):
    inputs, config = operands(rng, "float32", (2, 3, 5, 16), 4), block(outputs=["joined"])
    wide = np.concatenate([random_tensor(rng, (2, 3, 5, 8), "float32"), inputs["x"]], -1)
    config["steps"].insert(0, step("slice", {"starts": [8], "ends": [24], "axes": [3]}, "x", input="wide"))
    config["steps"].append(step("concatenate", {"axis": 3}, "joined", **{"0": "wide", "1": "y"}))
    given = {name: value for name, value in inputs.items() if name != "x"} | {"wide": wide}
    assert launched(kernels, config, given, shape) == ["+".join(STEPS), "joined"]
    expected = np.concatenate([wide, scaled_by_oracle(inputs)], -1)
    oracle.assert_matches(kernels.run("pipeline", config, given, shape), expected)


@pytest.mark.parametrize(
    ("changes", "image", "means"),
    [
        ({"outputs": ["gates", "y"]}, (2, 3, 3, 8), None),
        ({"outputs": ["hidden", "y"]}, (2, 3, 3, 8), None),
        ({"gate": "tanh"}, (2, 3, 3, 8), None),
        ({"product": {"activation": "relu"}}, (2, 3, 3, 8), None),
        ({}, (2, 3, 3, 6), None),
        ({}, (2, 3, 3, 8), (1, 1, 1, 8)),
        ({}, (2, 3, 3, 8), (2, 3, 1, 8)),
        ({}, (1, 3, 3, 8), (2, 1, 1, 8)),
        ({}, (1, 1, 1, 2056), None),
    ],
)
def test_other_blocks_stay_apart(kernels, rng, changes, image, means):
    inputs = operands(rng, "float32", image, 4, means)
    assert launched(kernels, block(**changes), inputs, "cpu") == STEPS
