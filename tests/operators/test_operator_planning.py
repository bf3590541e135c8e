"""What planning promises: where a tuned kernel serves, and what never causes a compile."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from convpool import QTensor, StatusError, TensorSpec
from convpool_server.engine.planning.variants import first_variant
from support.calls import conv, depthwise, local, pool, rescaled, separable
from support.kernels import NVIDIA_FACTS, WORK_SHAPES


def programs(kernels, call, shape):
    plan = kernels.plan(*call, shape, first_variant)
    return {launch.program for launch in plan.preparation + plan.launches}


@pytest.mark.parametrize("shape", WORK_SHAPES)
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_optimized_wherever_acl_has_an_optimised_depthwise_kernel(kernels, rng, layout, shape):
    steps = [{"stride": 1}, {"stride": 2}, {"dilation": 2}, {"dilation": 5}]
    for dtype, size, step, padding, channels in itertools.product(
        ("float32", "float16", "uint8"), (3, 5), steps, ("valid", "same"), (1, 3, 24, 100)
    ):
        call = depthwise(rng, dtype, layout, n=1, c=channels, h=21, w=22, size=size, padding=padding, **step)
        plan = kernels.plan(*call, shape, first_variant)
        assert plan.optimized, call.config
        assert not any("general" in launch.name for launch in plan.launches)


@pytest.mark.parametrize(
    ("make", "layer", "optimized"),
    [
        (depthwise, {}, True),
        (depthwise, {"size": 9}, True),
        (depthwise, {"multiplier": 2}, False),
        (pool, {"stride": 2}, True),
        (pool, {"stride": 2, "return_indices": True}, False),
        (conv, {}, True),
        (separable, {}, True),
        (separable, {"multiplier": 2}, False),
        (local, {}, True),
    ],
)
def test_optimized_is_what_then_runs(client, rng, make, layer, optimized):
    op, config, inputs = call = make(rng, **layer)
    function = client.function(op, config, inputs | {"input": TensorSpec("float32", inputs["input"].shape)})
    call.check(function(inputs["input"]))
    assert client.validate(*call)["optimized"] is optimized
    assert any("general" in name for name in function.info["kernels"]) is not optimized
    assert not any("pack" in name for name in function.info["kernels"]), "resident weights are packed once"


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("make", [depthwise, conv, separable, local, pool])
class TestNewBatchOrWeights:
    def test_on_a_cpu_they_need_no_new_program(self, kernels, rng, make, dtype, layout):
        first, *others = (
            programs(kernels, make(rng, dtype, layout, n=n, c=16), "cpu") for n in (1, 2, 7, 64)
        )
        assert all(other == first for other in others)

    def test_on_a_gpu_they_need_none_once_the_batch_fills_it(self, kernels, rng, make, dtype, layout):
        batches = (1, 2, 3, 5, 8, 13, 20, 32, 64, 100, 200, 301, 512)
        needed = [programs(kernels, make(rng, dtype, layout, n=n, c=16), "gpu") for n in batches]
        assert needed[-1] == needed[-2] == needed[-3]
        assert len(set().union(*needed) - needed[0]) <= 4


@pytest.mark.parametrize("shape", ["cpu", "gpu"])
@pytest.mark.parametrize("rounding", ["acl", "onnx"])
@pytest.mark.parametrize("make", [depthwise, conv, pool])
def test_new_scale_needs_no_new_program(kernels, rng, make, rounding, shape):
    call = make(rng, "int8", c=16, rounding=rounding)
    for scale, zero_point in ((1e-6, -128), (0.05, 0), (300.0, 127)):
        other = call.with_config(output_scale=scale, output_zero_point=zero_point)
        other = other.with_inputs(input=QTensor(call.inputs["input"].data, scale * 3, -zero_point // 2))
        assert programs(kernels, other, shape) == programs(kernels, call, shape)


def test_nothing_is_compiled_for_a_new_scale_batch_and_weights(kernels, rng):
    kernels.check(depthwise(rng, "int8", c=16, stride=2))
    compiles = kernels.device.programs.compiles
    kernels.check(depthwise(rng, "int8", c=16, stride=2, n=5, output_scale=1e-4))
    assert kernels.device.programs.compiles == compiles


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("make", [depthwise, conv, local])
def test_no_buffer_holds_an_unrolled_input(kernels, rng, make, layout):
    call = make(rng, layout=layout, n=64, c=4, h=20, w=20, size=11, padding=5)
    plan = kernels.plan(*call, "gpu", first_variant)
    largest = max(tensor.nbytes for tensor in (*plan.inputs.values(), *plan.outputs.values()))
    assert max(buffer.nbytes for launch in plan.launches for buffer in launch.buffers) < 2 * largest


def test_more_work_items_than_a_kernel_can_count_are_refused(kernels, rng, monkeypatch):
    roomy = replace(kernels.device.info, memory_bytes=2**36, max_buffer_bytes=2**34)
    monkeypatch.setattr(kernels.device, "info", roomy)
    call = separable(rng, "float16", c=4, filters=4, size=1)

    def plan(images):
        source = TensorSpec("float16", (images, 1, 1, 4))
        return kernels.plan(*call.with_inputs(input=source), "gpu", first_variant)

    assert plan(2**28 - 8).launches[-1].items == 2**31 - 64
    with pytest.raises(StatusError, match=r"RESOURCE_EXHAUSTED.*2147483648 work-items"):
        plan(2**28)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("make", [depthwise, conv])
def test_validate_reports_each_channel_s_multiplier_and_shift(client, rng, make, layout):
    call = make(rng, "int8", layout, c=4, output_scale=0.1, **({"filters": 4} if make is conv else {}))
    weights = rescaled(call.inputs["weights"], [0.02, 0.05, 0.2, 0.6])
    call = call.with_inputs(input=rescaled(call.inputs["input"], 0.5), weights=weights)

    def report(rounding):
        return client.validate(*call.with_config(rounding=rounding))["requantisation"]["output"]

    # The ratios are 0.1, 0.25, 1 and 3, but for the rounding of the scales.
    assert report("acl") == {"multiplier": [1717986816, 2**30, 2**30, 3 * 2**29], "shift": [3, 1, -1, -2]}
    assert report("litert")["multiplier"][0] == round(
        0.5 * float(np.float32(0.02)) / float(np.float32(0.1)) * 2**34
    )
    assert report("litert")["shift"] == [3, 1, -1, -2]
    assert report("onnx") == {"multiplier": [pytest.approx(r) for r in (0.1, 0.25, 1, 3)], "shift": [0] * 4}


@pytest.mark.parametrize(
    ("channels", "groups", "size", "on_tensor_cores"),
    [(128, 64, 3, True), (2048, 2, 3, True), (96, 32, 3, False), (2**19, 2**17, 5, False)],
    ids=["narrow", "wide", "a band of 21 groups", "too many zeros"],
)
def test_groups_use_tensor_cores_unless_their_zeros_cost_too_much(
    kernels, monkeypatch, channels, groups, size, on_tensor_cores
):
    monkeypatch.setattr(
        kernels.device, "info", replace(kernels.device.info, **dict.fromkeys(NVIDIA_FACTS, True))
    )
    shapes = {"input": (1, size, size, channels), "weights": (channels, size, size, channels // groups)}
    inputs = {name: TensorSpec("float16", shape) for name, shape in shapes.items()}
    variants = kernels.variants("conv2d", {"layout": "NHWC", "groups": groups}, inputs, "gpu")
    assert ("conv_mma" in {variant.family for variant in variants}) == on_tensor_cores
