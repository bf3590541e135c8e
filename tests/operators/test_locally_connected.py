"""locally_connected on every work shape, against the oracle."""

import numpy as np
import pytest

from oracle import assert_matches
from support.calls import conv, local, with_specials

pytestmark = pytest.mark.kernels

LAYERS = {
    "interleaved": {},
    "planar half": {"layout": "NCHW", "dtype": "float16", "activation": "relu6"},
}
SHAPES = {
    "valid": {},
    "ragged filters and batch": {"filters": 21, "n": 5, "c": 5, "padding": "same"},
    "one image, no bias": {"n": 1, "bias": False, "size": (1, 4), "stride": (2, 1)},
    "uneven pads and overhang": {"padding": [[0, 3], [2, 1]], "stride": (2, 3), "ceil_mode": True},
    "one position": {"c": 100, "h": 1, "w": 1, "size": 1, "filters": 101},
    "empty batch": {"n": 0},
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("layer", LAYERS)
def test_layer(kernels, rng, layer, shape):
    kernels.check_each(local(rng, **LAYERS[layer] | SHAPES[shape]))


@pytest.mark.parametrize("layer", LAYERS)
def test_nan_and_infinity_reach_their_own_windows_only(kernels, rng, layer):
    kernels.check_each(with_specials(rng, local(rng, padding=1, **LAYERS[layer])))


@pytest.mark.parametrize(("order", "shape"), [("NCHW", (20, 8, 3, 3, 3)), ("keras", (20, 3, 3, 3, 8))])
def test_orders_of_weights(kernels, rng, order, shape):
    call = local(rng, weights_layout=order)
    kernels.check_each(call.with_inputs(weights=rng.standard_normal(shape).astype("float32")))


def test_equal_filters_everywhere_make_a_convolution(kernels, rng):
    shared = conv(rng, padding=1)
    repeated = {name: np.stack([shared.inputs[name]] * 63) for name in ("weights", "bias")}
    result = kernels.run("locally_connected", shared.config, shared.inputs | repeated, "cpu")
    assert_matches(result, shared.expected())
