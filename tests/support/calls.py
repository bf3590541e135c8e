"""Seeded requests for each operator, in which a test states only what differs, and their right answers."""

import math
from typing import NamedTuple

import numpy as np

import oracle
from convpool import QTensor
from oracle.quantisation import array_of
from oracle.window import pair, window

from .tensors import FLOATS, convolution_operands, image_shape, random_tensor


class Call(NamedTuple):
    """The arguments of the SDK's `run` and `validate`."""

    op: str
    config: dict
    inputs: dict

    def with_config(self, **config):
        return self._replace(config=self.config | config)

    def with_inputs(self, **inputs):
        return self._replace(inputs=self.inputs | inputs)

    def expected(self):
        inputs = dict(self.inputs)
        leading = [inputs.pop(name) for name in ("input", "weights") if name in inputs]
        return getattr(oracle, self.op)(*leading, **inputs, **self.config)

    def check(self, result, label="", expected=None):
        """Compares a result with the oracle's. `label` says in a failure where it came from."""
        expected = self.expected() if expected is None else expected
        try:
            oracle.assert_matches(result, expected, **self._tolerance())
        except AssertionError as error:
            error.add_note(f"{label} {self.op} {self.config}")
            raise

    def _tolerance(self):
        if self.op.endswith("reshape") or self.config.get("kind") in ("max", "min"):
            return {"exact": True}
        # Operands are about 1 in size, so a result of a few elements may understate its terms.
        if self.op == "pool2d":
            return {"magnitude": 1}
        if self.op == "separable_conv2d":
            return {"stages": 2, "magnitude": 1}
        shape = array_of(self.inputs["weights"]).shape
        if self.op == "depthwise_conv2d" and len(shape) > 2:
            terms = math.prod(shape) // shape[-1 if self.config["layout"] == "NHWC" else 0]
        else:
            terms = math.prod(shape[-3:])
        return {"terms": terms, "magnitude": math.sqrt(terms)}


def _image(rng, dtype, layout, n, c, h, w):
    return random_tensor(rng, image_shape(layout, n, c, h, w), dtype)


def _convolution(op, rng, source, weights_shape, filters, bias, config):
    weights, biases, scaling = convolution_operands(rng, weights_shape, filters, array_of(source).dtype.name)
    inputs = {"input": source, "weights": weights, "bias": biases if bias else None}
    return Call(op, config if "output_dtype" in config else scaling | config, inputs)


def depthwise(
    rng, dtype="float32", layout="NHWC", n=2, c=8, h=11, w=19, size=3, multiplier=1, bias=True, **config
):
    filters = c * multiplier
    shape = (*pair(size), filters) if layout == "NHWC" else (filters, *pair(size))
    source = _image(rng, dtype, layout, n, c, h, w)
    return _convolution("depthwise_conv2d", rng, source, shape, filters, bias, {"layout": layout, **config})


def conv(rng, dtype="float32", layout="NHWC", n=2, c=8, h=7, w=9, size=3, filters=16, bias=True, **config):
    shape = image_shape(layout, filters, c // config.get("groups", 1), *pair(size))
    source = _image(rng, dtype, layout, n, c, h, w)
    return _convolution("conv2d", rng, source, shape, filters, bias, {"layout": layout, **config})


def pool(rng, dtype="float32", layout="NHWC", n=2, c=8, h=11, w=19, kind="max", size=3, **config):
    source = _image(rng, dtype, layout, n, c, h, w)
    return Call("pool2d", {"layout": layout, "kind": kind, "size": size, **config}, {"input": source})


def separable(
    rng, dtype="float32", layout="NHWC", c=8, filters=16, pointwise=(), return_depthwise=False, **first_stage
):
    """Keywords that are not named here describe the depthwise stage."""
    first = depthwise(rng, dtype, layout, c=c, **first_stage)
    between = c * first_stage.get("multiplier", 1)
    second = conv(rng, dtype, layout, c=between, size=1, filters=filters, **dict(pointwise))
    if dtype not in FLOATS and "output_scale" in second.config:
        gain = first.config["output_scale"] / first.inputs["input"].scale
        second = second.with_config(output_scale=second.config["output_scale"] * gain)
    config = {"layout": layout, "return_depthwise": return_depthwise}
    inputs = {"input": first.inputs["input"]}
    for stage, call in (("depthwise", first), ("pointwise", second)):
        config[stage] = {key: value for key, value in call.config.items() if key != "layout"}
        inputs |= {f"{stage}_{name}": call.inputs[name] for name in ("weights", "bias")}
    return Call("separable_conv2d", config, inputs)


def local(rng, dtype="float32", layout="NHWC", n=2, c=3, h=6, w=7, size=3, filters=8, bias=True, **config):
    placement = config.get("stride", 1), 1, config.get("padding", 0), config.get("ceil_mode", False)
    patches = math.prod(axis.outputs for axis in window((h, w), size, *placement))
    inputs = {
        "input": _image(rng, dtype, layout, n, c, h, w),
        "weights": random_tensor(rng, (patches, *image_shape(layout, filters, c, *pair(size))), dtype),
        "bias": random_tensor(rng, (patches, filters), dtype) if bias else None,
    }
    return Call("locally_connected", {"layout": layout, **config}, inputs)


def with_specials(rng, call):
    """The call with NaNs and both infinities scattered over its input, and one at each end."""
    source = call.inputs["input"].copy()
    places = [0, source.size - 1, *rng.choice(source.size, source.size // 100 + 3, replace=False)]
    source.reshape(-1)[places] = np.resize([np.nan, np.inf, -np.inf], len(places))
    return call.with_inputs(input=source)


def with_signed_weights(call):
    """The call with its weights' bytes read as int8, with no zero point."""
    return call.with_inputs(weights=QTensor(call.inputs["weights"].data.view(np.int8), 0.01))


def rescaled(tensor, scale):
    return QTensor(tensor.data, scale, tensor.zero_point)
