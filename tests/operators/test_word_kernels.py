"""The 8-bit kernels of CPUs, with each instruction that this one has and with none, against the oracle."""

from dataclasses import replace

import numpy as np
import pytest

from convpool import QTensor
from convpool_server.engine.opencl.x86 import dot_lanes
from support.calls import conv, depthwise, separable, with_signed_weights
from support.kernels import first_of_each_kernel, preferring

pytestmark = pytest.mark.kernels

FAMILIES = ("conv_cpu_words", "depthwise_words", "separable_words")
WITHOUT = {
    "nothing": {},
    "VNNI": {"quad_dot_lanes": 0},
    "either instruction": {"quad_dot_lanes": 0, "pair_dot_lanes": 0},
}


@pytest.fixture(params=WITHOUT)
def check(request, kernels, monkeypatch):
    """Checks a call on the widest vectors that have an instruction. Most calls share their programs."""
    monkeypatch.setattr(kernels.device, "info", replace(kernels.device.info, **WITHOUT[request.param]))
    shape = {4: "narrow cpu", 8: "cpu"}.get(kernels.device.info.pair_dot_lanes, "wide cpu")

    def check_call(call):
        variant = next(each for each in kernels.variants(*call, shape) if each.family in FAMILIES)
        kernels.check(call, shape, variant)

    return check_call


def draw(rng, low, high, count=None):
    return rng.integers(low, high + 1, count).tolist()


def test_convolutions_of_any_placement(check, rng):
    for _ in range(40):
        groups, inputs = int(rng.choice([1, 1, 3])), int(rng.choice([1, 2, 3, 5, 16, 33, 70]))
        sizes = {
            "n": draw(rng, 1, 3),
            "h": draw(rng, 7, 12),
            "w": draw(rng, 7, 20),
            "size": draw(rng, 2, 4, 2),
        }
        placement = {
            "stride": draw(rng, 1, 3, 2),
            "dilation": draw(rng, 1, 2, 2),
            "padding": draw(rng, 0, 4, (2, 2)),
        }
        filters = groups * draw(rng, 49, 63)
        check(conv(rng, "int8", c=groups * inputs, filters=filters, groups=groups, **sizes, **placement))
    check(conv(rng, "int8", n=1, c=8, h=60, w=61, filters=50, padding=1))  # Many work-items share the pixels,
    check(conv(rng, "int8", n=1, c=300, h=3, w=4, filters=630))  # or the filters.


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_depthwise_of_any_placement(check, rng, dtype):
    for _ in range(20):
        sizes = {"n": draw(rng, 1, 3), "c": draw(rng, 16, 70), "h": draw(rng, 3, 40), "w": draw(rng, 3, 40)}
        check(depthwise(rng, dtype, padding=draw(rng, 0, 4, (2, 2)), **sizes))


@pytest.mark.parametrize(
    ("size", "stride"), [((1, 2), 1), ((2, 1), 1), ((4, 3), (1, 2)), ((5, 2), (2, 4)), ((7, 2), 1)]
)
def test_depthwise_windows_that_fill_their_words_or_do_not(check, rng, size, stride):
    check(depthwise(rng, "int8", c=20, size=size, stride=stride, padding=2))


@pytest.mark.parametrize(("dtype", "stride"), [("int8", 1), ("uint8", 2)])
def test_fused_blocks_of_any_placement(check, rng, dtype, stride):
    for _ in range(12):
        sizes = {"n": draw(rng, 1, 3), "c": draw(rng, 16, 70), "h": draw(rng, 3, 40), "w": draw(rng, 3, 30)}
        placement = {"stride": stride, "padding": draw(rng, 0, 3, (2, 2))}
        check(separable(rng, dtype, filters=draw(rng, 49, 63), **sizes, **placement))


@pytest.mark.parametrize(
    ("first", "second"), [("relu", "relu6"), ("relu6", "identity"), ("identity", "relu")]
)
def test_each_layer_of_a_block_keeps_its_activation(check, rng, first, second):
    check(separable(rng, "int8", c=32, filters=32, activation=first, pointwise={"activation": second}))


@pytest.mark.parametrize(
    "pointwise", [{"rounding": "onnx"}, {"output_dtype": "int32"}, {"activation": "tanh"}]
)
def test_layers_that_end_differently_stay_apart(kernels, rng, pointwise):
    call = separable(rng, "int8", c=32, filters=32, rounding="litert", pointwise=pointwise)
    assert "separable_words" not in {variant.family for variant in kernels.variants(*call, "cpu")}
    kernels.check(call, "cpu")


@pytest.mark.parametrize(
    ("height", "width", "cores", "is_fused"), [(6, 6, 2, True), (6, 6, 16, False), (17, 2000, 16, False)]
)
def test_a_block_is_fused_only_if_its_rows_keep_the_cores_busy(
    kernels, monkeypatch, rng, height, width, cores, is_fused
):
    facts = {"compute_units": cores, "pair_dot_lanes": 8, "quad_dot_lanes": 0}
    monkeypatch.setattr(kernels.device, "info", replace(kernels.device.info, **facts))
    call = separable(rng, "int8", n=1, c=128, filters=128, h=height, w=width, padding=1)
    assert (kernels.variants(*call, "cpu")[0].family == "separable_words") == is_fused


def test_a_fused_block_reports_its_last_requantisation(kernels, rng):
    call = separable(rng, "int8", c=32, filters=24)
    variants = first_of_each_kernel(kernels.variants(*call, "cpu"))
    plans = [kernels.plan(*call, "cpu", preferring(variant)) for variant in variants]
    np.testing.assert_equal(*(plan.requantisation[plan.outputs["output"].buffer] for plan in plans))


@pytest.mark.parametrize(("weight", "zero_point"), [(0, 255), (255, 0)])
def test_weights_less_their_zero_point_need_nine_bits(check, rng, weight, zero_point):
    call = depthwise(rng, "uint8", c=20, padding=1, output_dtype="int32")
    weights = np.full_like(call.inputs["weights"].data, weight)
    check(call.with_inputs(weights=QTensor(weights, 1, zero_point)))


@pytest.mark.parametrize(
    ("dtype", "float_lanes", "pair_lanes", "quad_lanes", "expected"),
    [
        ("int8", 16, 16, 16, "quads"),
        ("uint8", 16, 16, 16, "pairs"),  # Its weights have a zero point.
        ("int8", 8, 8, 0, "pairs"),
        ("int8", 8, 4, 0, "rows"),
        ("int8", 4, 0, 0, "rows"),
    ],
)
def test_depthwise_words_lead_only_with_an_instruction(
    kernels, monkeypatch, rng, dtype, float_lanes, pair_lanes, quad_lanes, expected
):
    facts = {"pair_dot_lanes": pair_lanes, "quad_dot_lanes": quad_lanes}
    monkeypatch.setattr(kernels.device, "info", replace(kernels.device.info, **facts))
    shape = {4: "narrow cpu", 8: "cpu", 16: "wide cpu"}[float_lanes]
    assert str(kernels.variants(*depthwise(rng, dtype, c=32), shape)[0]).startswith(expected)


@pytest.mark.parametrize("weight", [-128, 127])
def test_the_largest_products_do_not_saturate(check, rng, weight):
    call = conv(rng, "int8", c=64, padding=1, output_dtype="int32")
    source, weights = (call.inputs[name].data for name in ("input", "weights"))
    source, weights = QTensor(np.full_like(source, 127), 1, -128), QTensor(np.full_like(weights, weight), 1)
    check(call.with_inputs(input=source, weights=weights))


def test_unsigned_codes_meet_signed_weights(kernels, rng):
    for call in (
        conv(rng, "uint8", c=7, size=1, filters=40),
        depthwise(rng, "uint8", c=20, size=(5, 4), padding=2),
    ):
        kernels.check_each(with_signed_weights(call).with_config(rounding="onnx"), ["wide cpu"])


def test_a_patch_too_long_to_gather_is_left_to_the_tiles(kernels, rng):
    call = conv(rng, "int8", n=1, c=8000, h=3, w=3)
    assert not {variant.family for variant in kernels.variants(*call, "cpu")} & set(FAMILIES)


@pytest.mark.parametrize(
    ("platform", "float_lanes", "flags", "expected"),
    [
        ("Intel(R) OpenCL", 16, "sse2 avx2 avx512bw avx512vl avx512_vnni", (16, 16)),
        ("Intel(R) OpenCL", 8, "sse2 avx2 avx512bw avx512vl avx512_vnni", (8, 0)),
        ("Portable Computing Language", 16, "sse2 avx2 avx512bw avx512vl", (16, 0)),
        ("Portable Computing Language", 8, "sse2 avx", (4, 0)),
        ("Portable Computing Language", 4, "", (0, 0)),
        ("rusticl", 8, "sse2 avx2", (0, 0)),
    ],
)
def test_instructions_need_both_the_processor_and_the_runtime(platform, float_lanes, flags, expected):
    assert dot_lanes(platform, float_lanes, frozenset(flags.split())) == expected
