"""From 8-bit sums to codes: each rounding rule at its edges, on every kernel."""

import numpy as np
import pytest

import oracle
from convpool import QTensor
from support.calls import conv, depthwise, pool, rescaled

pytestmark = pytest.mark.kernels

# The shapes of rows in the operators' own tables, whose programs are then shared.
CONVOLUTIONS = {
    "depthwise": lambda rng, **config: depthwise(rng, "int8", c=16, stride=2, **config),
    "conv": lambda rng, **config: conv(rng, "int8", c=32, filters=16, stride=2, **config),
}
each_convolution = pytest.mark.parametrize("make", CONVOLUTIONS.values(), ids=CONVOLUTIONS)
each_rounding = pytest.mark.parametrize("rounding", oracle.ROUNDINGS)


def with_sums(call, sums, ratios):
    """The call with an input of zeros, so that each channel's accumulator is its bias."""
    source = QTensor(np.full_like(call.inputs["input"].data, 3), 1.0, 3)
    weights = rescaled(call.inputs["weights"], np.broadcast_to(ratios, 16))
    call = call.with_inputs(input=source, weights=weights, bias=np.asarray(sums).astype(np.int32))
    return call.with_config(output_scale=1.0, output_zero_point=-2)


@each_convolution
@each_rounding
@pytest.mark.parametrize("ratio", [0.125, 0.25, 0.5, 0.75, 1.0, 1.5, 7.3, 300.0, 1e12])
def test_halves_and_ratios_above_1(kernels, rng, make, rounding, ratio):
    kernels.check_each(with_sums(make(rng, rounding=rounding), np.arange(-8, 8), ratio))


@each_convolution
@each_rounding
@pytest.mark.parametrize("ratio", [1e-30, 2.0**-33, 2.0**-32, 2.0**-31, 3e-8, 0.9999999, 2.0, 1e12])
def test_sums_at_the_ends_of_int32(kernels, rng, make, rounding, ratio):
    sums = [-(2**31), 2**31 - 1, -(2**30), 2**30, *rng.integers(-(2**31), 2**31, 12)]
    kernels.check_each(with_sums(make(rng, rounding=rounding), sums, ratio))


@each_convolution
@each_rounding
def test_channels_whose_ratios_differ_widely(kernels, rng, make, rounding):
    ratios = np.geomspace(1e-7, 20, 16)
    kernels.check_each(with_sums(make(rng, rounding=rounding), rng.uniform(-120, 120, 16) / ratios, ratios))


@each_convolution
@pytest.mark.parametrize("activation", ["identity", "relu", {"name": "clamp", "min": -3}])
def test_sums_beside_each_half_at_small_ratios(kernels, rng, make, activation):
    """Both roundings are one product there, and it ignores the sign only if negative results are cut off."""
    for ratio in (0.2, 2.0**-4, 0.003, 1e-7):
        for nudge in (-1, 0, 1):
            sums = np.rint((np.arange(-8, 8) + 0.5) / ratio) + nudge
            kernels.check_each(with_sums(make(rng, activation=activation), sums, ratio))


@each_convolution
def test_activation_table(kernels, rng, make):
    kernels.check_each(make(rng, activation="hard_swish", output_zero_point=-100))


@each_convolution
def test_weights_with_a_zero_point_or_of_the_other_type(kernels, rng, make):
    call = make(rng, padding=1)
    codes = call.inputs["weights"].data
    kernels.check_each(call.with_inputs(weights=QTensor(codes, 0.01, -128)))
    kernels.check_each(call.with_inputs(weights=QTensor(codes.view(np.uint8), 0.01, 131)))


@each_convolution
def test_raw_accumulators_are_exact_and_wrap(kernels, rng, make):
    call = make(rng, padding=1, output_dtype="int32")
    kernels.check_each(call)
    source, weights = (np.full_like(call.inputs[name].data, 127) for name in ("input", "weights"))
    largest = call.with_inputs(input=QTensor(source, 1, -128), weights=QTensor(weights, 1, -128))
    kernels.check_each(largest)
    kernels.check_each(largest.with_inputs(bias=np.full(16, 2**31 - 1, np.int32)))


@pytest.mark.parametrize("scale", [1e-9, 0.0125, 0.05, 0.1, 0.31, 1e9])
@pytest.mark.parametrize("rounding", ["acl", "onnx"])
def test_pooling_to_another_scale(kernels, rng, rounding, scale):
    output = {"output_scale": scale, "output_zero_point": 9, "rounding": rounding, "padding": 1}
    kernels.check_each(pool(rng, "uint8", kind="avg", c=12, stride=2, **output))
    kernels.check_each(pool(rng, "int8", c=16, stride=2, **output))
