"""The kernels that hold NVIDIA's assembly: on its GPU, or else emulated on a CPU."""

from contextlib import closing, nullcontext
from dataclasses import replace

import numpy as np
import pytest

from convpool_server.engine.cl import KERNELS
from convpool_server.engine.layers.post_op import PostOpKind
from convpool_server.selftest.checks import all_cases, plan_checks
from support.calls import conv, depthwise, with_signed_weights
from support.ptx import EmulatedNvidia

TENSOR_CORE_KERNELS = ["conv_halo", "conv_mma", "conv_pipelined", "conv_stem_mma", "separable_mma"]
# These use the instructions that one thread executes alone.
OTHER_KERNELS = ["depthwise_dot", "depthwise_tuned", "pooling_bytes", "pooling_in_order", "pooling_tuned"]


@pytest.fixture(scope="module")
def nvidia(kernels):
    with nullcontext(kernels) if kernels.device.info.inline_ptx else closing(EmulatedNvidia()) as opened:
        yield opened


def self_test_of(nvidia, per_kernel):
    h100 = replace(nvidia.device_as("gpu"), compute_units=132)
    return [check for case in all_cases() for check in plan_checks(h100, case, per_kernel)]


def test_each_kernel_is_right_in_each_type_and_with_a_post_op(nvidia):
    firsts = {}
    for check in self_test_of(nvidia, 1):
        for program in (launch.program for launch in check.plan.launches):
            if program.kernel in TENSOR_CORE_KERNELS + OTHER_KERNELS:
                constants = dict(program.constants)
                firsts.setdefault((program.kernel, constants["SRC_TYPE"], constants.get("POST_OP", 0)), check)
    assert {kernel for kernel, *_ in firsts} == {*TENSOR_CORE_KERNELS, *OTHER_KERNELS}
    fused = {(kernel, post_op) for kernel, _, post_op in firsts}
    assert fused >= {(kernel, PostOpKind.PRELU) for kernel in [*TENSOR_CORE_KERNELS, "depthwise_tuned"]}
    assert fused >= {(kernel, PostOpKind.SUM) for kernel in TENSOR_CORE_KERNELS if kernel.startswith("conv")}
    assert nvidia.faults_in(list(firsts.values())) == []


def test_kernels_that_spend_registers_fix_their_group_s_size(nvidia):
    """The directive that asks for them has no effect without it."""
    programs = {launch.program for check in self_test_of(nvidia, 1) for launch in check.plan.launches}
    spending = {program.kernel for program in programs if program.spends_registers}
    assert spending >= {"conv_staged", "pooling_teams"}
    assert {
        kernel for kernel in spending if "reqd_work_group_size" not in KERNELS[kernel].read_text()
    } == set()


def test_unsigned_codes_with_signed_weights(nvidia, rng):
    for call in (conv(rng, "uint8", c=64, filters=32, padding=1), depthwise(rng, "uint8", c=16)):
        nvidia.check_each(with_signed_weights(call).with_config(rounding="onnx"), ["gpu"])


@pytest.mark.parametrize(
    "layer",
    [
        {"dtype": "float16", "c": 256, "filters": 136, "n": 3, "padding": [[2, 0], [0, 2]]},
        {"dtype": "float16", "c": 96, "filters": 40, "size": (3, 1), "dilation": 2, "h": 5, "w": 61},
        {"dtype": "float16", "c": 64, "filters": 64, "size": (1, 9), "n": 1, "h": 1, "w": 2},
        {"dtype": "int8", "c": 256, "filters": 128, "h": 13, "w": 3, "dilation": (1, 4)},
        {"dtype": "uint8", "c": 64, "filters": 8, "size": (1, 3), "output_dtype": "int32"},
    ],
)
@pytest.mark.parametrize("most", [1, pytest.param(None, marks=pytest.mark.large)], ids=["first", "all"])
def test_windows_that_keep_the_image_s_size(nvidia, rng, layer, most):
    """Tensor cores read these from one staged copy, in which a tap may fall on another row or image."""
    call = conv(rng, **{"padding": "same"} | layer)
    if layer["dtype"] == "float16":
        call.inputs["input"].reshape(-1)[-1] = np.nan
    if layer["dtype"] == "uint8":  # Tensor cores take only signed weights.
        call = with_signed_weights(call)
    variants = [variant for variant in nvidia.variants(*call, "gpu") if variant.family == "conv_halo"]
    assert variants
    expected = call.expected()
    for variant in variants[:most]:
        call.check(nvidia.run(*call, "gpu", variant), str(variant), expected)


@pytest.mark.parametrize(
    "layer",
    [
        {"dtype": "float16", "c": 128, "filters": 128, "groups": 32},
        {"dtype": "float16", "c": 168, "filters": 168, "groups": 7},
        {"dtype": "float16", "c": 24, "filters": 200, "groups": 4, "size": (2, 3), "stride": 2},
        {"dtype": "float16", "c": 200, "filters": 8, "groups": 4, "size": 1},
        {"dtype": "float16", "c": 128, "filters": 256, "groups": 2, "dilation": (2, 1)},
        {"dtype": "int8", "c": 176, "filters": 88, "groups": 11, "rounding": "litert"},
    ],
)
def test_groups_share_tensor_cores_and_keep_their_nan_and_infinity(nvidia, rng, layer):
    call = conv(rng, padding="same", **layer)
    assert nvidia.variants(*call, "gpu")[0].family in TENSOR_CORE_KERNELS
    if layer["dtype"] == "float16":
        places = rng.choice(call.inputs["input"].size, 6, replace=False)
        call.inputs["input"].reshape(-1)[places] = [np.nan, np.inf, -np.inf] * 2
    nvidia.check_each(call, ["gpu"])


@pytest.mark.parametrize(
    "layer",
    [
        {"dtype": "float16", "c": 3, "filters": 64, "size": 7, "stride": 2, "padding": 3},
        {"dtype": "float16", "c": 4, "filters": 88, "size": (4, 2), "stride": (2, 1), "ceil_mode": True},
        {"dtype": "int8", "c": 1, "filters": 8, "size": (10, 4), "stride": 2, "padding": "same"},
        {"dtype": "uint8", "c": 3, "filters": 32, "padding": [[0, 2], [3, 1]]},
    ],
)
def test_first_layers(nvidia, rng, layer):
    call = conv(rng, h=27, w=59, **layer)
    if layer["dtype"] == "float16":
        call.inputs["input"][:, 12, 17, 0] = np.inf, np.nan  # Just below some windows, as well as in others.
    if layer["dtype"] == "uint8":
        call = with_signed_weights(call)
    assert nvidia.variants(*call, "gpu")[0].family == "conv_stem_mma"
    nvidia.check(call, "gpu")


@pytest.mark.large
def test_the_whole_self_test_passes(nvidia):
    assert nvidia.faults_in(self_test_of(nvidia, 3)) == []


@pytest.mark.parametrize(
    ("family", "old", "new"),
    [
        pytest.param("conv_halo", "STAGES - 2)", "STAGES - 1)", id="a copy that is not waited for"),
        pytest.param(
            "conv_halo",
            '"memory");\n    barrier(CLK_LOCAL_MEM_FENCE);',
            '"memory");',
            id="no barrier after the copies",
        ),
        pytest.param("conv_halo", '"r"(to)', '"r"(to + 4)', id="a misaligned copy"),
        pytest.param("conv_halo", ': "r"(from)', ': "r"(from + 4)', id="a misaligned load"),
        pytest.param("conv_pipelined", ': "r"(from)', ': "r"(from + 4)', id="misaligned matrices"),
    ],
)
def test_planted_fault_is_caught(nvidia, rng, family, old, new):
    call = conv(rng, "float16", c=64, filters=32, padding=1)
    variant = next(each for each in nvidia.variants(*call, "gpu") if each.family == family)
    nvidia.check(call, "gpu", variant)
    with closing(EmulatedNvidia(lambda source: source.replace(old, new))) as faulty:
        result = faulty.run(*call, "gpu", variant)
    with pytest.raises(AssertionError):
        call.check(result)
