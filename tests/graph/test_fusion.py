"""Steps of a pipeline that run as one kernel give what they give apart."""

from dataclasses import replace

import numpy as np
import pytest

import oracle
from convpool import QTensor, StatusError
from convpool_server.engine.tuning.cache import TuningCache
from support.calls import separable
from support.kernels import CHECKED_SHAPES, preferring
from support.tensors import FLOATS, random_tensor

NHWC = {"layout": "NHWC"}


def step(op, config, output, **inputs):
    return {"op": op, "config": config, "inputs": inputs, "outputs": {"output": output}}


def block(*, depthwise=True, add_config=None, activation="relu", other="x", outputs=("y",)):
    """The end of an inverted residual block."""
    filtering = NHWC | {"padding": 1, "activation": "relu6"}
    steps = [step("depthwise_conv2d", filtering, "filtered", input="x", weights="dw", bias="db")] * depthwise
    steps += [
        step("conv2d", NHWC, "mixed", input="filtered" if depthwise else "x", weights="pw", bias="pb"),
        step("add", add_config or {}, "sum", a=other, b="mixed"),
        step("activation", {"activation": activation}, "y", input="sum"),
    ]
    return {"steps": steps, "outputs": list(outputs)}


def operands(rng, dtype, channels=24):
    shapes = {"x": (3, 9, 5, channels), "dw": (3, 3, channels), "pw": (channels, 1, 1, channels)}
    shapes |= {"db": channels, "pb": channels, "row": channels}
    return {name: random_tensor(rng, shape, dtype) for name, shape in shapes.items()}


def launched(kernels, config, inputs, shape="cpu"):
    plan = kernels.plan("pipeline", config, inputs, shape, preferring(None))
    return [launch.step for launch in plan.launches if not launch.name.startswith("pack")]


@pytest.mark.kernels
@pytest.mark.parametrize("shape", ["cpu", "gpu"])
@pytest.mark.parametrize("depthwise", [True, False])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_block_is_one_kernel_and_equals_its_steps(kernels, rng, dtype, depthwise, shape):
    inputs = operands(rng, dtype)
    fused = block(depthwise=depthwise)
    names = [entry["outputs"]["output"] for entry in fused["steps"]]
    assert launched(kernels, fused, inputs, shape) == ["+".join(names)]
    apart = block(depthwise=depthwise, outputs=names)
    assert launched(kernels, apart, inputs, shape) == names

    *filtered, mixed, _, y = kernels.run("pipeline", apart, inputs, shape)
    source = filtered[0] if depthwise else inputs["x"]
    oracle.assert_matches(mixed, oracle.conv2d(source, inputs["pw"], inputs["pb"], **NHWC))
    np.testing.assert_array_equal(y, np.maximum(mixed + inputs["x"], 0))
    np.testing.assert_array_equal(kernels.run("pipeline", fused, inputs, shape), y)


@pytest.mark.parametrize(
    ("changes", "dtype", "channels", "expected"),
    [
        ({"outputs": ["mixed", "y"]}, "float32", 24, ["filtered+mixed", "sum+y"]),
        ({"outputs": ["filtered", "y"]}, "float32", 24, ["filtered", "mixed+sum+y"]),
        ({"other": "row"}, "float32", 24, ["filtered+mixed", "sum+y"]),
        ({"other": "mixed"}, "float32", 24, ["filtered+mixed", "sum+y"]),
        ({"add_config": {"activation": "relu6"}}, "float32", 24, ["filtered+mixed+sum", "y"]),
        ({"activation": "tanh"}, "float32", 24, ["filtered+mixed", "sum+y"]),
        ({"activation": "tanh", "depthwise": False}, "float32", 24, ["mixed+sum+y"]),
        ({"activation": "floor", "depthwise": False}, "float16", 24, ["mixed+sum", "y"]),
        ({}, "float32", 10, ["filtered+mixed+sum+y"]),
        ({}, "float32", 6, ["filtered", "mixed+sum+y"]),
    ],
)
def test_only_what_changes_no_result_is_fused(kernels, rng, changes, dtype, channels, expected):
    assert launched(kernels, block(**changes), operands(rng, dtype, channels)) == expected


@pytest.mark.kernels
@pytest.mark.parametrize(("shape", "expected"), [("cpu", ["filtered+mixed"]), ("gpu", ["filtered", "mixed"])])
def test_an_8_bit_block_fuses_on_a_cpu(kernels, monkeypatch, rng, shape, expected):
    """Fused or not, it writes into its place in a concatenation, which then copies only the other part."""
    monkeypatch.setattr(kernels.device, "info", replace(kernels.device.info, compute_units=2))
    call = separable(rng, "int8", c=24, filters=24, padding=1)
    inputs, steps = dict(call.inputs), []
    for op, stage, source, result in [
        ("depthwise_conv2d", "depthwise", "input", "filtered"),
        ("conv2d", "pointwise", "filtered", "mixed"),
    ]:
        operands = {name: f"{stage}_{name}" for name in ("weights", "bias")}
        steps.append(step(op, NHWC | call.config[stage], result, input=source, **operands))
    mixed = call.expected()
    inputs["beside"] = QTensor(mixed.data[..., :8].copy(), mixed.scale, mixed.zero_point)
    steps.append(step("concatenate", {"axis": 3}, "y", **{"0": "beside", "1": "mixed"}))
    config = {"steps": steps, "outputs": ["y"]}
    joined = np.concatenate([inputs["beside"].data, mixed.data], 3)
    np.testing.assert_array_equal(kernels.run("pipeline", config, inputs, shape).data, joined)

    monkeypatch.setattr(kernels.device, "info", replace(kernels.device.info, pair_dot_lanes=8))
    assert launched(kernels, config, inputs, shape) == [*expected, "y"]


@pytest.mark.kernels
def test_a_picture_s_two_filters_stay_apart(kernels, rng):
    inputs = {name: tensor for name, tensor in operands(rng, "float32").items() if name in ("dw", "pw")}
    inputs["x"] = rng.integers(0, 256, (1, 9, 5, 24), np.uint8)
    steps = [
        step("depthwise_conv2d", NHWC, "filtered", input="x", weights="dw"),
        step("conv2d", NHWC, "mixed", input="filtered", weights="pw"),
    ]
    filtered = kernels.run("depthwise_conv2d", NHWC, {"input": inputs["x"], "weights": inputs["dw"]}, "cpu")
    np.testing.assert_array_equal(
        kernels.run("pipeline", {"steps": steps, "outputs": ["mixed"]}, inputs, "cpu"),
        kernels.run("conv2d", NHWC, {"input": filtered, "weights": inputs["pw"]}, "cpu"),
    )


def padded_block(rng, dtype, depthwise, channels, kept, **pad):
    """The residual has only `kept` channels."""
    config, inputs = block(depthwise=depthwise, other="padded"), operands(rng, dtype, channels)
    widening = {"padding": [[0, 0]] * 3 + [[0, channels - kept]]} | pad
    config["steps"].insert(0, step("pad", widening, "padded", input="narrow"))
    return config, inputs | {"narrow": random_tensor(rng, (3, 9, 5, kept), dtype)}


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("dtype", "depthwise", "channels", "kept"),
    [
        ("float32", False, 42, 36),
        ("float16", False, 24, 19),
        ("float16", False, 32, 8),
        ("float16", True, 32, 24),
    ],
)
def test_a_residual_s_channel_pad_launches_nothing(kernels, rng, dtype, depthwise, channels, kept):
    config, inputs = padded_block(rng, dtype, depthwise, channels, kept)
    mixed = kernels.run("pipeline", block(depthwise=depthwise, outputs=["mixed"]), inputs, "cpu")
    expected = np.maximum(mixed + np.pad(inputs["narrow"], config["steps"][0]["config"]["padding"]), 0)
    for shape in ("cpu", "gpu"):
        assert launched(kernels, config, inputs, shape) == ["filtered+" * depthwise + "mixed+padded+sum+y"]
    for _, result in kernels.run_each("pipeline", config, inputs, CHECKED_SHAPES):
        oracle.assert_matches(result, expected, stages=3)


@pytest.mark.kernels
def test_a_cpu_fuses_a_block_of_any_channels(kernels, rng):
    config, inputs = padded_block(rng, "float32", True, 27, 19)
    assert launched(kernels, config, inputs) == ["filtered+mixed+padded+sum+y"]
    mixed = kernels.run("pipeline", block(outputs=["mixed"]), inputs, "cpu")
    expected = np.maximum(mixed + np.pad(inputs["narrow"], config["steps"][0]["config"]["padding"]), 0)
    oracle.assert_matches(kernels.run("pipeline", config, inputs, "wide cpu"), expected, stages=3)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", ["cpu", "gpu"])
def test_a_first_layer_reads_planes_where_they_lie(kernels, rng, dtype, shape):
    filtering = NHWC | {"stride": 2, "padding": 1}
    steps = [
        step("transpose", {"order": [0, 2, 3, 1]}, "pixels", input="x"),
        step("conv2d", filtering, "y", input="pixels", weights="w"),
    ]
    config = {"steps": steps, "outputs": ["y"]}
    inputs = {"x": random_tensor(rng, (2, 3, 14, 221), dtype), "w": random_tensor(rng, (16, 3, 3, 3), dtype)}
    assert launched(kernels, config, inputs, shape) == ["y"]
    expected = oracle.conv2d(inputs["x"].transpose(0, 2, 3, 1), inputs["w"], **filtering)
    oracle.assert_matches(kernels.run("pipeline", config, inputs, shape), expected)


@pytest.mark.parametrize(
    "pad", [{"value": 1}, {"mode": "replicate"}, {"padding": [[0, 0]] * 3 + [[8, 0]]}], ids=str
)
def test_any_other_pad_keeps_its_launch(kernels, rng, pad):
    assert launched(kernels, *padded_block(rng, "float32", False, 24, 16, **pad)) == ["padded", "mixed+sum+y"]


@pytest.mark.parametrize(
    ("changes", "replaced", "field"),
    [
        ({}, {"pb": (5,)}, "config.steps.1.inputs.bias"),
        ({}, {"dw": (3, 3, 5)}, "config.steps.0.inputs.weights"),
        ({"add_config": {"output_scale": 0.5}}, {}, "config.steps.2.config.output_scale"),
    ],
)
def test_a_refusal_names_its_own_step(kernels, rng, changes, replaced, field):
    inputs = operands(rng, "float32") | {name: np.ones(shape, np.float32) for name, shape in replaced.items()}
    with pytest.raises(StatusError) as refused:
        launched(kernels, block(**changes), inputs)
    assert refused.value.status.field == field


def test_a_layer_tuned_alone_keeps_its_tile_under_a_residual(kernels, rng, tmp_path, caplog):
    inputs, cache = operands(rng, "float32"), TuningCache(tmp_path, kernels.device.info)

    def take_last(layer, variants):
        *_, last = variants
        cache.record(layer, last)
        return last

    alone = {"input": inputs["x"], "weights": inputs["pw"]}
    tuned = kernels.plan("conv2d", NHWC, alone, "wide cpu", take_last).launches[-1]
    fused = kernels.plan("pipeline", block(depthwise=False), inputs, "wide cpu", cache.choose).launches[-1]
    assert tuned.name == fused.name == "conv_rows_1x4x16"
    assert not caplog.text
