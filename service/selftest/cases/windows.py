"""The self-test's convolutions and poolings. Most sizes are ragged, so that every tile has an edge."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from convpool._tensor import Array, QTensor

from ...engine.planning.tensor import FLOATS
from .. import reference
from ..case import INPUT_SCALE, Case, Operands, in_layout, steps_of
from ..reference import Window

_OUTPUT_SCALE, _OUTPUT_ZERO_POINT = 0.07, 11
_PLANES = {"NHWC": (15, 9), "NCHW": (31, 19)}  # NCHW cases have few channels, and so room for more tiles.
_3X3, _STRIDED, _POINTWISE = Window(), Window(stride=2), Window(size=1, padding=0)


def _placement(window: Window) -> dict[str, Any]:
    return {"stride": window.stride, "padding": window.padding, "dilation": window.dilation}


def _finish(
    sums: Array,
    weights: Array | QTensor,
    dtype: str,
    ending: str,
    *,
    input_scale: float = INPUT_SCALE,
    rounds_once: bool = False,
) -> tuple[dict[str, Any], Array]:
    """The config and the result of an ending: a float activation, an 8-bit rounding, or "raw"."""
    if not isinstance(weights, QTensor):
        return {"activation": ending}, reference.ACTIVATIONS[ending](sums).astype(dtype)
    if ending == "raw":
        return {"output_dtype": "int32"}, sums.astype(np.int32)
    products = input_scale * np.array(weights.scale)
    steps = reference.rescale(sums, products, _OUTPUT_SCALE, ending, rounds_once=rounds_once)
    config = {"rounding": ending, "output_scale": _OUTPUT_SCALE, "output_zero_point": _OUTPUT_ZERO_POINT}
    return config, reference.saturate(steps, _OUTPUT_ZERO_POINT, dtype)


def _describe(family: str, dtype: str, layout: str, window: Window, *details: object) -> str:
    steps = [f"s{window.stride}"] * (window.stride > 1) + [f"d{window.dilation}"] * (window.dilation > 1)
    return " ".join(map(str, (family, dtype, layout, f"{window.size}x{window.size}", *steps, *details)))


def _depthwise(
    dtype: str,
    layout: str,
    window: Window,
    channels: int,
    ending: str,
    multiplier: int = 1,
    *,
    whole: bool = False,
) -> Case:
    """With `whole`, tiles cover the image exactly, and a GPU's kernels leave out most tests of its edges."""
    details = [f"{channels}>{channels * multiplier}", ending, *["whole tiles"] * whole]
    name = _describe("depthwise", dtype, layout, window, *details)
    draw, filters = Operands(name), channels * multiplier
    image = draw.tensor((2, *((16, 4) if whole else _PLANES[layout]), channels), dtype)
    weights, bias = draw.filters((window.size, window.size, filters), filters, dtype)
    sums = reference.depthwise(steps_of(image), steps_of(weights), window) + bias
    config, expected = _finish(sums, weights, dtype, ending)
    config |= {"layout": layout, "weights_layout": "NHWC", **_placement(window)}
    inputs = {"input": in_layout(image, layout), "weights": weights, "bias": bias}
    return Case(name, "depthwise_conv2d", config, inputs, (in_layout(expected, layout),))


def _conv(
    dtype: str, layout: str, window: Window, channels: int, filters: int, ending: str, groups: int = 1
) -> Case:
    name = _describe(
        "conv", dtype, layout, window, f"{channels}>{filters}", ending, *[f"{groups} groups"] * (groups > 1)
    )
    draw = Operands(name)
    image = draw.tensor((2, 5, 7, channels), dtype)
    if (groups > 1 or channels == 3) and not isinstance(image, QTensor):
        image[1, 2, 3, 0] = np.inf  # It must meet none of the zeros that pad groups, or a first layer's taps.
    weights, bias = draw.filters((filters, window.size, window.size, channels // groups), filters, dtype)
    sums = reference.convolve(steps_of(image), steps_of(weights), window) + bias
    config, expected = _finish(sums, weights, dtype, ending)
    config |= {"layout": layout, "weights_layout": "NHWC", "groups": groups, **_placement(window)}
    inputs = {"input": in_layout(image, layout), "weights": weights, "bias": bias}
    return Case(name, "conv2d", config, inputs, (in_layout(expected, layout),))


def _large_ratios(op: str, rounding: str) -> Case:
    """Ratios of scales on both sides of 1/4, 1/2 and 1, where requantising takes other paths."""
    name = _describe(
        op.removesuffix("2d").removesuffix("_conv"), "int8", "NHWC", _3X3, rounding, "large ratios"
    )
    draw, is_dense = Operands(name), op == "conv2d"
    image = QTensor(draw.integers(-1, 5, (1, 9, 5, 16)).astype(np.int8), INPUT_SCALE, 2)
    codes = draw.integers(-2, 2, (16, 3, 3, 16) if is_dense else (3, 3, 16)).astype(np.int8)
    weights, bias = QTensor(codes, np.arange(1, 17) / 6), draw.integers(-9, 9, (16,))
    convolve = reference.convolve if is_dense else reference.depthwise
    sums = convolve(steps_of(image), steps_of(weights), _3X3) + bias
    config, expected = _finish(sums, weights, "int8", rounding)
    inputs: dict[str, Array | QTensor] = {"input": image, "weights": weights, "bias": bias}
    return Case(name, op, config | {"layout": "NHWC", "padding": 1}, inputs, (expected,))


def _dense() -> Case:
    name = "dense int8 48>24 litert"
    draw = Operands(name)
    rows, (weights, bias) = draw.tensor((19, 48), "int8"), draw.filters((24, 48), 24, "int8")
    sums = steps_of(rows) @ steps_of(weights).T + bias
    config, expected = _finish(sums, weights, "int8", "litert", rounds_once=True)
    return Case(name, "dense", config, {"input": rows, "weights": weights, "bias": bias}, (expected,))


def _few_rows(dtype: str, inputs: int, outputs: int, ending: str) -> Case:
    name = f"dense {dtype} {inputs}>{outputs} {ending} of few rows"
    draw = Operands(name)
    rows, (weights, bias) = draw.tensor((5, inputs), dtype), draw.filters((outputs, inputs), outputs, dtype)
    config, expected = _finish(steps_of(rows) @ steps_of(weights).T + bias, weights, dtype, ending)
    return Case(name, "dense", config, {"input": rows, "weights": weights, "bias": bias}, (expected,))


def _separable(dtype: str, window: Window, channels: int, filters: int) -> Case:
    name = _describe("separable", dtype, "NHWC", window, f"{channels}>{filters}")
    draw, is_float = Operands(name), dtype in FLOATS
    image = draw.tensor((2, 7, 5, channels), dtype)
    first, first_bias = draw.filters((window.size, window.size, channels), channels, dtype)
    second, second_bias = draw.filters((filters, 1, 1, channels), filters, dtype)
    sums = reference.depthwise(steps_of(image), steps_of(first), window) + first_bias
    depthwise, cells = _finish(sums, first, dtype, "relu6" if is_float else "litert")
    between = cells if is_float else QTensor(cells, _OUTPUT_SCALE, _OUTPUT_ZERO_POINT)
    sums = reference.convolve(steps_of(between), steps_of(second), _POINTWISE) + second_bias
    ending, scale = "identity" if is_float else "litert", float(np.float32(_OUTPUT_SCALE))
    pointwise, expected = _finish(sums, second, dtype, ending, input_scale=scale)
    inputs = {"input": image, "depthwise_weights": first, "depthwise_bias": first_bias}
    inputs |= {"pointwise_weights": second, "pointwise_bias": second_bias}
    config = {"layout": "NHWC", "depthwise": depthwise | _placement(window), "pointwise": pointwise}
    return Case(name, "separable_conv2d", config, inputs, (expected,))


def _step(op: str, config: dict[str, Any], output: str, **inputs: str) -> dict[str, Any]:
    return {"op": op, "config": config, "inputs": inputs, "outputs": {"output": output}}


def _steps_of(layer: Case) -> list[dict[str, Any]]:
    """The last one's result is named "layer"."""
    if layer.op != "separable_conv2d":
        return [_step(layer.op, layer.config, "layer", **{key: key for key in layer.inputs})]
    layout = {"layout": layer.config["layout"]}
    first, second = (
        {key: f"{stage}_{key}" for key in ("weights", "bias")} for stage in ("depthwise", "pointwise")
    )
    return [
        _step("depthwise_conv2d", layout | layer.config["depthwise"], "between", input="input", **first),
        _step("conv2d", layout, "layer", input="between", **second),
    ]


def _after_transpose(layer: Case) -> Case:
    """As a model's first layer, which reads an NCHW input where it lies."""
    first = _step("transpose", {"order": [0, 2, 3, 1]}, "input", input="planes")
    config = {"steps": [first, *_steps_of(layer)], "outputs": ["layer"]}
    inputs = dict(layer.inputs)
    inputs["planes"] = in_layout(inputs.pop("input"), "NCHW")
    return Case(f"{layer.name} from planes", "pipeline", config, inputs, layer.expected)


def _with_residual(layer: Case, missing: int = 0) -> Case:
    """The layer and then an addition, as the steps that a pipeline fuses into one kernel.

    The last `missing` channels of what is added are zeros, from a pad.
    """
    name, (result,) = f"{layer.name} + {'padded ' * bool(missing)}residual", layer.expected
    residual = Operands(name).floats((*result.shape[:-1], result.shape[-1] - missing), result.dtype.name)
    padding = [(0, 0)] * (result.ndim - 1) + [(0, missing)]
    steps = [*_steps_of(layer), _step("pad", {"padding": padding}, "padded", input="residual")]
    config = {"steps": [*steps, _step("add", {}, "sum", a="layer", b="padded")], "outputs": ["sum"]}
    expected = result + np.pad(residual, padding)
    return Case(name, "pipeline", config, layer.inputs | {"residual": residual}, (expected,))


def _with_prelu(layer: Case) -> Case:
    """The layer and then a PReLU, which a pipeline fuses as it does an affine step."""
    name, (result,) = f"{layer.name} + prelu", layer.expected
    slope = Operands(name).floats(result.shape[-1:], result.dtype.name)
    steps = [*_steps_of(layer), _step("prelu", {}, "rectified", input="layer", slope="slope")]
    config, inputs = {"steps": steps, "outputs": ["rectified"]}, layer.inputs | {"slope": slope}
    return Case(name, "pipeline", config, inputs, (np.where(result < 0, result * slope, result),), ("slope",))


def _excited(dtype: str, channels: int, hidden: int, gate: str) -> Case:
    """A squeeze-and-excite block after its pooling."""
    name = f"excite {dtype} {channels}>{hidden} {gate}"
    draw = Operands(name)
    image, values = draw.floats((2, 9, 15, channels), dtype), draw.floats((2, 1, 1, channels), dtype)
    inputs: dict[str, Array | QTensor] = {"image": image, "means": values}
    steps = []
    for source, result, filters, activation in (
        ("means", "hidden", hidden, "swish"),
        ("hidden", "gates", channels, gate),
    ):
        weights, bias = draw.filters((filters, 1, 1, values.shape[-1]), filters, dtype)
        sums = reference.convolve(steps_of(values), steps_of(weights), _POINTWISE) + bias
        stage, values = _finish(sums, weights, dtype, activation)
        names = {"weights": f"{result}_weights", "bias": f"{result}_bias"}
        inputs |= {names["weights"]: weights, names["bias"]: bias}
        steps.append(_step("conv2d", stage | {"layout": "NHWC"}, result, input=source, **names))
    config = {"steps": [*steps, _step("multiply", {}, "scaled", a="image", b="gates")], "outputs": ["scaled"]}
    return Case(name, "pipeline", config, inputs, (image * values,))


def _locally_connected(dtype: str, layout: str) -> Case:
    name = _describe("locally connected", dtype, layout, _STRIDED)
    draw = Operands(name)
    image, weights = draw.floats((5, 3, 5, 3), dtype), draw.floats((6, 11, 3, 3, 3), dtype)
    bias = draw.floats((6, 11), dtype)
    expected = reference.locally_connected(steps_of(image), steps_of(weights), bias, _STRIDED).astype(dtype)
    config = {"layout": layout, "weights_layout": "NHWC", "stride": 2, "padding": 1}
    inputs = {"input": in_layout(image, layout), "weights": weights, "bias": bias}
    return Case(name, "locally_connected", config, inputs, (in_layout(expected, layout),))


def _pool(kind: str, dtype: str, layout: str, window: Window, channels: int, rounding: str = "acl") -> Case:
    """A window with neither padding nor a stride is the whole plane."""
    whole, is_float = not window.padding and window.stride == 1, dtype in FLOATS
    details = [channels] if is_float else [channels, rounding]
    name = _describe(f"{'global ' * whole}{kind} pool", dtype, layout, window, *details)
    plane = (window.size, window.size) if whole else _PLANES[layout]
    image = Operands(name).tensor((2, *plane, channels), dtype)
    config = {"layout": layout, "kind": kind, "size": window.size, **_placement(window)}
    if not isinstance(image, QTensor):
        image[0, 1, 1, 0], image[1, 2, 2, 1] = np.nan, -np.inf
    cells = window.cells(steps_of(image), -np.inf if kind == "max" else 0)
    pooled = reference.pool(cells, kind)
    if not isinstance(image, QTensor):
        expected = pooled.astype(dtype)
    elif rounding == "onnx":
        config |= {"rounding": rounding, "output_scale": _OUTPUT_SCALE}
        codes = reference.float32_average(cells, INPUT_SCALE, _OUTPUT_SCALE) + np.float32(image.zero_point)
        expected = reference.saturate(np.rint(codes), 0, dtype)
    else:
        pooled = reference.float32_average(cells, INPUT_SCALE, INPUT_SCALE) if kind == "avg" else pooled
        expected = reference.saturate(reference.round_half_away(pooled), image.zero_point, dtype)
    return Case(name, "pool2d", config, {"input": in_layout(image, layout)}, (in_layout(expected, layout),))


def _pool_with_indices() -> Case:
    name = "max pool float32 with indices"
    image = Operands(name).integers(-8, 8, (1, 7, 9, 3)).astype(np.float32)  # Few values, so many ties.
    cells = _STRIDED.cells(image, -np.inf).reshape(1, 4, 5, 3, 9)
    offsets = _STRIDED.cells(np.arange(image.size).reshape(image.shape)).reshape(cells.shape)
    indices = np.take_along_axis(offsets, cells.argmax(axis=-1, keepdims=True), -1)[..., 0].astype(np.uint32)
    config = {"layout": "NHWC", "kind": "max", "size": 3, "return_indices": True, **_placement(_STRIDED)}
    return Case(name, "pool2d", config, {"input": image}, (cells.max(axis=-1), indices))


def cases() -> Iterator[Case]:
    yield _depthwise("float32", "NHWC", _3X3, 12, "relu6")
    yield _depthwise("float32", "NHWC", Window(5, 2, 2), 3, "identity")
    yield _depthwise("float32", "NCHW", Window(dilation=2), 2, "identity")
    yield _depthwise("float32", "NCHW", _STRIDED, 2, "identity", multiplier=2)
    yield _depthwise("float16", "NHWC", _STRIDED, 24, "hard_swish")
    yield _depthwise("float16", "NHWC", _3X3, 4, "relu6", whole=True)
    yield _depthwise("float16", "NCHW", _STRIDED, 3, "relu6")
    yield _depthwise("int8", "NHWC", _STRIDED, 16, "litert")
    yield _depthwise("int8", "NHWC", Window(5, 1, 2), 8, "acl")
    yield _depthwise("uint8", "NHWC", _STRIDED, 10, "onnx")
    yield _depthwise("uint8", "NCHW", _3X3, 2, "acl")

    # Filter counts that are multiples of 8 bring in the tensor-core kernels.
    yield _conv("float32", "NHWC", _3X3, 3, 21, "relu6")
    yield _conv("float32", "NCHW", Window(dilation=2), 8, 10, "identity", groups=2)
    yield _conv("float32", "NHWC", _3X3, 17, 18, "relu6")
    yield _conv("float16", "NHWC", _STRIDED, 16, 48, "relu6")
    yield _conv("float16", "NHWC", _STRIDED, 5, 8, "identity")
    yield _conv("float16", "NHWC", _3X3, 128, 56, "relu6")
    yield _conv("int8", "NHWC", Window(padding=2, dilation=2), 128, 24, "acl")
    yield _conv("int8", "NHWC", _STRIDED, 16, 16, "litert")
    yield _conv("int8", "NHWC", _POINTWISE, 16, 80, "onnx")
    yield _conv("int8", "NHWC", _POINTWISE, 80, 16, "raw")
    yield _conv("uint8", "NHWC", _STRIDED, 5, 10, "acl")
    yield _conv("float32", "NHWC", _STRIDED, 24, 72, "identity", groups=2)
    yield _conv("float16", "NHWC", _3X3, 72, 72, "identity", groups=6)
    yield _conv("int8", "NHWC", _3X3, 80, 40, "litert", groups=10)
    yield _conv("int8", "NHWC", _STRIDED, 3, 16, "litert")
    yield _after_transpose(_conv("float16", "NHWC", Window(5, 2, 2), 3, 40, "relu6"))
    yield _large_ratios("depthwise_conv2d", "acl")
    yield _large_ratios("conv2d", "litert")
    yield _few_rows("float32", 150, 10, "swish")
    yield _few_rows("float16", 200, 24, "swish")
    yield _with_residual(_few_rows("float32", 64, 8, "identity"))
    yield _dense()
    yield _with_residual(_conv("float16", "NHWC", _POINTWISE, 48, 32, "identity"))
    yield _with_residual(_conv("float16", "NHWC", _3X3, 64, 64, "identity"))
    yield _with_residual(_conv("float32", "NHWC", _POINTWISE, 8, 22, "identity"), missing=3)
    yield _with_residual(_conv("float32", "NHWC", _3X3, 3, 16, "identity"))
    yield _with_residual(_conv("float32", "NHWC", _3X3, 16, 16, "identity"))
    yield _separable("float16", _STRIDED, 48, 80)
    yield _separable("float32", _3X3, 19, 21)
    yield _separable("int8", _3X3, 19, 21)
    yield _separable("uint8", _STRIDED, 16, 32)
    yield _with_residual(_separable("float32", _3X3, 16, 16))
    yield _with_residual(_separable("float16", _3X3, 16, 32))
    yield _with_residual(_conv("float16", "NHWC", _3X3, 32, 24, "relu6"), missing=3)
    yield _with_prelu(_depthwise("float32", "NHWC", _3X3, 12, "identity"))
    yield _with_prelu(_conv("float16", "NHWC", _3X3, 32, 40, "identity"))
    yield _with_prelu(_conv("float16", "NHWC", _STRIDED, 3, 16, "identity"))
    yield _with_residual(_conv("float16", "NHWC", _3X3, 2, 8, "relu6"))
    yield _with_prelu(_separable("float16", _3X3, 16, 40))
    yield _excited("float32", 44, 10, "logistic")
    yield _excited("float16", 136, 5, "logistic")
    yield _locally_connected("float32", "NHWC")
    yield _locally_connected("float16", "NCHW")

    yield _pool("max", "float32", "NHWC", _STRIDED, 12)
    yield _pool("max", "float16", "NCHW", _STRIDED, 3)
    yield _pool("max", "int8", "NHWC", Window(2, 2, 1), 16)
    yield _pool("avg", "int8", "NHWC", _STRIDED, 8)
    yield _pool("avg", "int8", "NHWC", Window(2, 2, 0), 16)
    yield _pool("avg", "float16", "NHWC", _STRIDED, 10)
    yield _pool("avg", "uint8", "NCHW", Window(2, 1, 1), 2)
    yield _pool("avg", "int8", "NHWC", Window(10, 2, 4), 12)
    yield _pool("avg", "int8", "NHWC", _STRIDED, 3, "onnx")
    yield _pool("l2", "float32", "NHWC", _3X3, 3)
    yield _pool_with_indices()
    yield _pool("avg", "float32", "NHWC", Window(7, padding=0), 20)
    yield _pool("avg", "int8", "NHWC", Window(18, padding=0), 12)
    yield _pool("max", "float16", "NCHW", Window(17, padding=0), 3)
