"""Single layers through the SDK and a real server, against ONNX's node cases and ONNX Runtime."""

import importlib.util

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as node_cases

from convpool import QTensor
from oracle import assert_matches
from support.calls import conv, pool

POOLS = {"MaxPool": "max", "AveragePool": "avg", "LpPool": "l2_norm"}
NODES = ("Conv", "QLinearConv", "ConvInteger", *POOLS, *(f"Global{name}" for name in POOLS))


def generated_cases():
    """Importing a module generates its cases. The package's own collector imports hundreds."""
    for name in NODES:
        module = f"{node_cases.__name__}.{name.lower()}"
        if name != "GlobalLpPool" or importlib.util.find_spec(module):  # It has no cases before onnx 1.24.
            importlib.import_module(module)
    cases = [case for case in node_cases._NodeTestCases if case.model.graph.node[0].op_type in NODES]
    return {case.name: case for case in cases if case.data_sets[0][0][0].ndim == 4}


def attributes_of(case):
    return {item.name: helper.get_attribute_value(item) for item in case.model.graph.node[0].attribute}


CASES = generated_cases()
OTHER_NORMS = [name for name, case in CASES.items() if attributes_of(case).get("p", 2) != 2]


def window_of(attributes, plane, size):
    stride, dilation = attributes.get("strides", [1, 1]), attributes.get("dilations", [1, 1])
    pads, automatic = attributes.get("pads", [0] * 4), attributes.get("auto_pad")
    padding = "same" if automatic == b"SAME_UPPER" else [pads[0::2], pads[1::2]]
    if automatic == b"SAME_LOWER":
        spans = (np.array(size) - 1) * dilation + 1
        totals = np.maximum((np.array(plane) - 1) // stride * stride + spans - plane, 0).tolist()
        padding = [[total - total // 2, total // 2] for total in totals]
    ceil_mode = bool(attributes.get("ceil_mode"))
    return {
        "layout": "NCHW",
        "stride": stride,
        "dilation": dilation,
        "padding": padding,
        "ceil_mode": ceil_mode,
    }


def run_node(client, node, attributes, operands):
    source = operands[0]
    if node.op_type.startswith("Global"):
        return [client.pool2d(source, layout="NCHW", kind=POOLS[node.op_type[6:]], size="global")]
    if node.op_type in POOLS:
        size, indexed = attributes["kernel_shape"], len(node.output) == 2
        options = {"exclude_padding": not attributes.get("count_include_pad"), "return_indices": indexed}
        window = window_of(attributes, source.shape[2:], size)
        result = client.pool2d(source, kind=POOLS[node.op_type], size=size, **options, **window)
        if not indexed:
            return [result]
        assert source.shape[:2] == (1, 1)  # In one plane, ONNX numbers cells as we do.
        places = np.unravel_index(result[1], source.shape[2:])
        order = "F" if attributes.get("storage_order") else "C"
        return [result[0], np.ravel_multi_index(places, source.shape[2:], order=order)]

    weights = operands[3 if node.op_type == "QLinearConv" else 1]
    window = window_of(attributes, source.shape[2:], weights.shape[2:])
    if node.op_type == "Conv":
        return [client.conv2d(*operands, **window)]
    if node.op_type == "QLinearConv":
        output = {"output_scale": operands[6].item(), "output_zero_point": operands[7].item()}
        tensors = QTensor(*operands[:3]), QTensor(*operands[3:6])
        return [client.conv2d(*tensors, rounding="onnx", **output, **window).data]
    # Weights have one zero point here, and ConvInteger may give one to each filter.
    zero_points = np.broadcast_to(operands[3] if len(operands) > 3 else 0, len(weights))
    sums = [
        client.conv2d(
            QTensor(source, 1, operands[2]), QTensor(one[None], 1, zero), output_dtype="int32", **window
        )
        for one, zero in zip(weights, zero_points, strict=True)
    ]
    return [np.concatenate(sums, axis=1)]


def test_only_other_norms_are_left_out():
    assert {case.model.graph.node[0].op_type for case in CASES.values()} >= set(NODES) - {"GlobalLpPool"}
    assert all("lppool" in name for name in OTHER_NORMS)


@pytest.mark.parametrize("name", [name for name in CASES if name not in OTHER_NORMS])
def test_node_case(client, name):
    case = CASES[name]
    operands, outputs = case.data_sets[0]
    results = run_node(client, case.model.graph.node[0], attributes_of(case), operands)
    for result, expected in zip(results, outputs, strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(result, expected, case.rtol, case.atol)
        else:
            np.testing.assert_array_equal(result, expected)


def run_onnx_runtime(op_type, source, constants, **attributes):
    names = [f"constant{position}" for position in range(len(constants))]
    domain = "" if op_type == "QLinearConv" else "com.microsoft"
    kind = helper.np_dtype_to_tensor_dtype(source.dtype)
    graph = helper.make_graph(
        [helper.make_node(op_type, ["x", *names], ["y"], domain=domain, **attributes)],
        op_type,
        [helper.make_tensor_value_info("x", kind, source.shape)],
        [helper.make_tensor_value_info("y", kind, None)],
        [
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in zip(names, constants, strict=True)
        ],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": source})[0]


def encoding(tensor):
    return np.float32(tensor.scale), tensor.data.dtype.type(tensor.zero_point)


def qlinear_conv(call, ours):
    source, weights, bias = call.inputs.values()
    constants = [*encoding(source), weights.data, *encoding(weights), *encoding(ours), bias]
    window = {"pads": [1] * 4, "strides": [call.config["stride"]] * 2, "group": call.config["groups"]}
    return run_onnx_runtime("QLinearConv", source.data, constants, **window)


@pytest.mark.parametrize("groups", [1, 2, 16])
@pytest.mark.parametrize("types", ["uint8 by uint8", "int8 by int8", "uint8 by 7-bit int8"])
def test_qlinear_conv_byte_for_byte(client, rng, types, groups):
    """On AVX2 without VNNI, ONNX Runtime adds pairs of uint8 × int8 products in a saturating int16.

    Seven-bit weights cannot reach that limit, so they are compared on every processor.
    """
    shape = {"n": 50, "c": 16, "filters": 16, "groups": groups, "stride": 1 + groups % 2, "padding": 1}
    call = conv(rng, types.split()[0], "NCHW", rounding="onnx", output_zero_point=101, **shape)
    if "7-bit" in types:
        codes = call.inputs["weights"].data.view(np.int8) // 2
        call = call.with_inputs(weights=QTensor(codes, rng.uniform(0.01, 0.03, 16)))
    ours = client.run(*call)
    assert_matches(ours.data, qlinear_conv(call, ours))


def test_qlinear_conv_with_full_range_weights_differs_at_most_by_saturation(client, rng):
    call = conv(rng, "uint8", "NCHW", c=16, groups=1, stride=1, padding=1, rounding="onnx")
    source, weights = call.inputs["input"], QTensor(call.inputs["weights"].data.view(np.int8), 0.01)
    call = call.with_inputs(weights=weights)
    # The same real weights as uint8 take a path of ONNX Runtime's that does not saturate.
    unsigned = QTensor(weights.data.view(np.uint8) ^ 128, weights.scale, 128)
    ours = client.run(*call)
    assert_matches(ours.data, qlinear_conv(call.with_inputs(weights=unsigned), ours))
    # So do inputs too small for a pair of products to pass 32767.
    dim = call.with_inputs(input=QTensor(source.data // 2, source.scale, 60))
    ours = client.run(*dim)
    assert_matches(ours.data, qlinear_conv(dim, ours))


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("window", ["global", "counting padding", "excluding padding"])
def test_qlinear_average_byte_for_byte(client, rng, dtype, window):
    output = {"kind": "avg", "rounding": "onnx", "output_scale": 0.025, "output_zero_point": 101}
    if window == "global":
        call = pool(rng, dtype, "NCHW", n=200, h=4, w=5, size="global", **output)
        op_type, attributes = "QLinearGlobalAveragePool", {}
    else:
        excludes = window == "excluding padding"
        call = pool(rng, dtype, "NCHW", n=50, stride=2, padding=1, exclude_padding=excludes, **output)
        attributes = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
        op_type, attributes = "QLinearAveragePool", attributes | {"count_include_pad": int(not excludes)}
    source, ours = call.inputs["input"], client.run(*call)
    theirs = run_onnx_runtime(op_type, source.data, [*encoding(source), *encoding(ours)], **attributes)
    assert_matches(ours.data, theirs)
