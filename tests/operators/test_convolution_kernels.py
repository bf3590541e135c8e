"""conv2d and separable_conv2d on every kernel and work shape, against the oracle."""

import numpy as np
import pytest

from support.calls import conv, separable, with_specials
from support.tensors import FLOATS

pytestmark = pytest.mark.kernels

# Filter counts that are multiples of 8 bring in the tensor-core kernels, on a device that has them.
LAYERS = {
    "3x3": {},
    "3 channels to 100": {"c": 3, "filters": 100, "stride": 2},
    "70 channels to 75": {"c": 70, "filters": 75},
    "groups, dilated": {"c": 24, "filters": 48, "groups": 3, "size": (2, 3), "dilation": (3, 2)},
    "planar": {"layout": "NCHW", "stride": (1, 2)},
    "half": {"dtype": "float16", "c": 32, "filters": 48, "activation": "relu"},
    "half, 3 channels": {"dtype": "float16", "c": 3, "filters": 24, "size": (3, 4), "dilation": (2, 1)},
    "int8, 12 channels": {"dtype": "int8", "c": 12, "filters": 8, "stride": 2},
    "pointwise half, ragged": {"dtype": "float16", "c": 100, "filters": 3, "size": 1},
    "pointwise int8": {"dtype": "int8", "c": 64, "filters": 144, "size": 1, "rounding": "litert"},
    "int8": {"dtype": "int8", "c": 32, "filters": 16, "stride": 2, "activation": "relu6"},
    "planar uint8, ragged": {"dtype": "uint8", "layout": "NCHW", "c": 3, "filters": 10, "rounding": "onnx"},
}
PLACEMENTS = {
    "valid": {},
    "same": {"padding": "same", "n": 1, "bias": False},
    "uneven pads and overhang": {"padding": [[0, 2], [3, 1]], "ceil_mode": True, "h": 8, "n": 3},
}
SEPARABLE = {
    "float": {"pointwise": {"activation": "identity"}},
    "stages placed apart": {"padding": 1, "pointwise": {"stride": (2, 5), "padding": 1, "ceil_mode": True}},
    "multiplier": {"c": 4, "multiplier": 2, "return_depthwise": True},
    "ragged": {"c": 21, "filters": 27, "padding": 1},
    "ragged half, tiny": {"dtype": "float16", "c": 9, "filters": 7, "n": 1, "h": 3, "w": 4},
    "planar": {"layout": "NCHW", "bias": False, "return_depthwise": True},
    "half": {"dtype": "float16", "c": 32, "filters": 48, "padding": "same", "activation": "relu6"},
    "int8": {"dtype": "int8", "c": 16, "stride": 2, "rounding": "litert", "return_depthwise": True},
}


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("layer", LAYERS)
def test_layer(kernels, rng, layer, placement):
    kernels.check_each(conv(rng, **LAYERS[layer] | PLACEMENTS[placement]))


@pytest.mark.parametrize("layer", [name for name in LAYERS if LAYERS[name].get("dtype", "float32") in FLOATS])
def test_nan_and_infinity_reach_their_own_windows_only(kernels, rng, layer):
    call = conv(rng, **LAYERS[layer], padding="same")
    call.inputs["input"].reshape(-1)[[0, 200, -1]] = np.nan, np.inf, -np.inf
    kernels.check_each(call)


def test_more_filters_than_a_cache_holds(kernels, rng):
    kernels.check_each(conv(rng, n=1, c=256, h=4, w=5, filters=64))


def test_many_bands_for_each_of_a_cpu_s_work_items(kernels, rng):
    kernels.check_each(conv(rng, n=3, h=151, w=149, padding=1))


@pytest.mark.parametrize("shape", ["cpu", "wide cpu", "narrow cpu"])
@pytest.mark.parametrize(
    ("family", "layer"),
    [
        ("conv_cpu_strips", {"c": 3, "filters": 23, "h": 6, "w": 531, "size": 5, "stride": 2, "padding": 2}),
        ("conv_cpu_winograd", {"c": 65, "filters": 79, "h": 11, "w": 13, "padding": [[0, 2], [3, 1]]}),
    ],
)
def test_a_cpu_s_own_families_lead_where_they_pay(kernels, rng, family, layer, shape):
    call = conv(rng, **layer)
    assert kernels.variants(*call, shape)[0].family == family
    kernels.check(call, shape)
    call.inputs["input"].reshape(-1)[[0, 2000, -1]] = np.inf, -np.inf, np.nan
    kernels.check(call, shape)


@pytest.mark.parametrize(
    "layer",
    [
        {"c": 3, "filters": 100, "size": 7, "stride": 2, "padding": 3},
        {"dtype": "float16", "c": 4, "filters": 12, "size": (4, 2), "stride": (2, 1), "ceil_mode": True},
        {"dtype": "uint8", "c": 1, "filters": 20, "padding": [[0, 2], [3, 1]]},
    ],
)
def test_a_gpu_s_first_layer_is_made_in_tiles(kernels, rng, layer):
    call = conv(rng, h=27, w=59, **layer)
    assert kernels.variants(*call, "gpu")[0].family == "conv_stem"
    if layer.get("dtype") != "uint8":
        call.inputs["input"].reshape(-1)[[0, 2000, -1]] = np.inf, -np.inf, np.nan
    kernels.check(call, "gpu")


def test_winograd_keeps_infinite_weights_and_sums_near_overflow(kernels, rng):
    call = conv(rng, c=70, filters=75, h=10, w=10)
    call.inputs["weights"][3, 0, 1, 5] = np.inf
    kernels.check(call, "cpu")
    source = np.zeros_like(call.inputs["input"])
    source[0, 4, 4:6, 0] = 3e38  # Their sum overflows.
    kernels.check(call.with_inputs(input=source, weights=np.full((75, 3, 3, 70), 0.25, np.float32)), "cpu")


def test_one_group_for_each_channel(kernels, rng):
    kernels.check_each(conv(rng, c=8, filters=8, groups=8, h=11, w=19))
    kernels.check_each(conv(rng, c=8, filters=16, groups=8))


@pytest.mark.parametrize("batch", [(), (2, 3), (0,)])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_batch_axes(kernels, rng, layout, batch):
    call = conv(rng, layout=layout)
    source = rng.standard_normal((*batch, *call.inputs["input"].shape[1:])).astype("float32")
    kernels.check_each(call.with_inputs(input=source))


@pytest.mark.parametrize(("order", "shape"), [("NCHW", (16, 8, 2, 3)), ("keras", (2, 3, 8, 16))])
def test_orders_of_weights(kernels, rng, order, shape):
    call = conv(rng, weights_layout=order)
    kernels.check_each(call.with_inputs(weights=rng.standard_normal(shape).astype("float32")))


@pytest.mark.parametrize("layer", SEPARABLE)
def test_separable(kernels, rng, layer):
    kernels.check_each(separable(rng, **SEPARABLE[layer]))


def test_separable_keeps_nan_and_infinity(kernels, rng):
    call = separable(rng, **SEPARABLE["half"])
    call.inputs["input"][0, 0, 0, 0] = np.nan
    kernels.check_each(call)
    kernels.check_each(with_specials(rng, separable(rng)))
