"""A layer takes the PReLU, the affine step or the sum that follows its activation."""

import numpy as np
import pytest

import oracle
from convpool_server.selftest.case import Case
from convpool_server.selftest.checks import plan_checks
from support.kernels import CHECKED_SHAPES

NHWC = {"layout": "NHWC"}


def layers(net, draw, dtype="float32"):
    """Each makes 20 channels."""
    x = net.given(draw(2, 5, 7, 20, dtype=dtype))

    def layer(op, source, *weights, **config):
        return getattr(net, op)(source, draw(*weights, dtype=dtype), draw(20, dtype=dtype), **config)

    def depthwise():
        return layer("depthwise_conv2d", x, 3, 3, 20, padding=1, activation="relu6", **NHWC)

    return x, {
        "conv": lambda: layer("conv2d", x, 20, 3, 3, 20, padding=1, activation="hard_swish", **NHWC),
        "groups": lambda: layer("conv2d", x, 20, 1, 1, 10, groups=2, **NHWC),
        "dense": lambda: layer("dense", x, 20, 20, activation="relu"),
        "depthwise": depthwise,
        "residual": lambda: net.add(x, layer("conv2d", x, 20, 1, 1, 20, **NHWC)),
        "block": lambda: net.add(x, layer("conv2d", depthwise(), 20, 1, 1, 20, **NHWC)),
    }


def faults_of_each_kernel(kernels, net, y, expected):
    config, constants = net.definition(y)
    case = Case(
        "", "pipeline", config, constants | net.values, (expected,), tuple({*constants} - {*net.values})
    )
    checks = [check for shape in CHECKED_SHAPES for check in plan_checks(kernels.device_as(shape), case, 1)]
    return kernels.faults_in(checks)


@pytest.mark.parametrize(
    ("layer", "step", "dtype"),
    [
        ("conv", "affine", "float32"),
        ("groups", "prelu", "float32"),
        ("dense", "sum", "float16"),
        ("depthwise", "affine", "float16"),
        ("residual", "prelu", "float16"),
        ("block", "prelu", "float32"),
    ],
)
def test_the_step_launches_nothing_and_keeps_the_result(
    kernels, net, run, draw, launches, layer, step, dtype
):
    x, builders = layers(net, draw, dtype)
    made = builders[layer]()
    y = {
        "prelu": lambda: net.prelu(made, draw(1, 20, dtype=dtype)),
        "affine": lambda: net.affine(made, draw(20), draw(1)),
        "sum": lambda: net.add(made, x),
    }[step]()
    assert launches(y) == launches(made)
    assert launches(y, shape="gpu") == launches(made, shape="gpu")
    outcome = run(y)
    outcome.assert_unchanged()
    assert faults_of_each_kernel(kernels, net, y, *outcome.step_by_step) == []


def test_prelu_keeps_what_is_not_finite(net, run):
    x = np.float32([[np.nan, np.inf, -np.inf, -2, 3]]).T
    slope = np.float32([0.5, -1, 0])
    [result] = run(net.prelu(net.dense(net.given(x), np.ones((3, 1), np.float32)), slope)).results
    with np.errstate(invalid="ignore"):
        oracle.assert_matches(result, np.where(x < 0, x * slope, x), exact=True)


@pytest.mark.parametrize(
    "follow",
    [
        pytest.param(lambda net, draw, x, y: net.prelu(y, draw(7, 20)), id="varies along a row"),
        pytest.param(lambda net, draw, x, y: net.prelu(y, x), id="no constant"),
        pytest.param(lambda net, draw, x, y: net.prelu(y, draw(1, 1, 1, 1, 20)), id="adds an axis"),
        pytest.param(
            lambda net, draw, x, y: net.affine(y, draw(20), draw(20), activation="relu"), id="activated"
        ),
        pytest.param(lambda net, draw, x, y: net.add(y, x, activation="relu"), id="activated sum"),
        pytest.param(lambda net, draw, x, y: net.prelu(net.add(y, x), draw(20)), id="second post-op"),
    ],
)
def test_any_other_step_keeps_its_launch(net, draw, launches, follow):
    x, builders = layers(net, draw)
    assert launches(follow(net, draw, x, builders["conv"]())) == 2


def test_a_result_that_is_read_elsewhere_is_still_made(net, draw, launches):
    made = layers(net, draw)[1]["conv"]()
    assert launches(made, net.prelu(made, draw(20))) == 2


def test_the_last_axis_of_planes_is_not_the_channels(net, draw, launches):
    made = net.depthwise_conv2d(net.given(draw(1, 8, 8, 8)), draw(8, 3, 3), layout="NCHW", padding=1)
    assert launches(net.prelu(made, draw(8))) == 2
