"""The layers that are measured, and their operands."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convpool import QTensor
from convpool._tensor import Array

# Noise repeats after so many values, which is far quicker than drawing all. A prime divides no axis.
_PERIOD = 1_000_003


@dataclass(frozen=True)
class Layer:
    family: str  # dense, depthwise, separable, max, avg or global
    batch: int
    side: int
    channels: int
    size: int = 3
    stride: int = 1
    filters: int = 0  # Of a dense layer, or of a separable one's pointwise stage.
    dtype: str = "float32"
    layout: str = "NHWC"
    groups: int = 1  # Of a dense layer.

    def __str__(self) -> str:
        shape = f"{self.batch}×{self.side}×{self.channels}" + (f"→{self.filters}" if self.filters else "")
        window = "" if self.family == "global" else f" k{self.size}" + f" s{self.stride}" * (self.stride > 1)
        return f"{self.family} {shape}{window}" + f" g{self.groups}" * (self.groups > 1)

    @property
    def padding(self) -> int:
        return 0 if self.family in ("avg", "global") else self.size // 2

    @property
    def is_pooling(self) -> bool:
        return self.family in ("max", "avg", "global")


DEPTHWISE = [
    Layer("depthwise", 64, 112, 32),
    Layer("depthwise", 64, 112, 96, stride=2),
    Layer("depthwise", 128, 56, 144),
    Layer("depthwise", 256, 14, 576),
    Layer("depthwise", 128, 28, 240, size=5),
    Layer("depthwise", 64, 56, 96, size=7),
]
POOLING = [
    Layer("max", 64, 112, 64, stride=2),
    Layer("avg", 64, 56, 256, size=2, stride=2),
    Layer("global", 512, 7, 1280, size=7),
]
SEPARABLE = [
    Layer("separable", 64, 112, 32, filters=64),
    Layer("separable", 64, 56, 128, filters=128),
    Layer("separable", 128, 14, 512, filters=512),
]
LARGE_WINDOWS = [Layer("depthwise", 32, 28, 192, size=size) for size in (9, 13, 31)]
DENSE = [
    Layer("dense", batch, side, channels, size, stride, filters)
    for batch in (1, 32)
    for side, channels, size, stride, filters in (
        *((56 >> level, 64 << level, 3, 1, 64 << level) for level in range(4)),
        *((56, 64, 1, 1, 256), (14, 1024, 1, 1, 256), (7, 512, 1, 1, 2048), (224, 3, 7, 2, 64)),
    )
]
# As in ResNeXt and RegNet.
GROUPED = [
    Layer("dense", batch, side, channels, filters=channels, groups=groups)
    for batch in (1, 32)
    for side, channels, groups in ((56, 128, 32), (14, 512, 32), (28, 224, 4))
]
# Channel counts that are no multiple of a vector's width.
RAGGED = [Layer("depthwise", 64, 224, 3), Layer("depthwise", 128, 56, 24), Layer("depthwise", 64, 56, 100)]


def varied(layers: list[Layer], **changes: Any) -> list[Layer]:
    return [replace(layer, **changes) for layer in layers]


def operands(layer: Layer) -> dict[str, Array]:
    """NHWC and seeded, so that every process makes the same ones without sending them."""
    rng = np.random.default_rng(0)
    shapes = {"input": (layer.batch, layer.side, layer.side, layer.channels)}
    if layer.family == "dense":
        shapes |= {
            "weights": (layer.filters, layer.size, layer.size, layer.channels // layer.groups),
            "bias": (layer.filters,),
        }
    elif not layer.is_pooling:
        shapes |= {"weights": (layer.size, layer.size, layer.channels), "bias": (layer.channels,)}
    if layer.family == "separable":
        shapes |= {
            "pointwise_weights": (layer.filters, 1, 1, layer.channels),
            "pointwise_bias": (layer.filters,),
        }
    counts = {name: min(math.prod(shape), _PERIOD) for name, shape in shapes.items()}
    if layer.dtype == "int8":
        codes = {
            name: np.resize(rng.integers(-127, 128, counts[name], np.int8), shapes[name]) for name in shapes
        }
        return {name: array.astype(np.int32) if "bias" in name else array for name, array in codes.items()}
    gains = {"weights": 2 / layer.size, "pointwise_weights": 2 * layer.channels**-0.5}
    if layer.family == "dense":
        gains["weights"] /= (layer.channels // layer.groups) ** 0.5
    noise = {name: (rng.random(counts[name], np.float32) - 0.5) * 4 * gains.get(name, 1) for name in shapes}
    return {name: np.resize(noise[name].astype(layer.dtype), shape) for name, shape in shapes.items()}


def request(layer: Layer) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The operator, config and inputs. Convolutions always have a bias and ReLU6."""
    inputs: dict[str, Any] = operands(layer)
    if layer.layout == "NCHW":
        inputs["input"] = inputs["input"].transpose(0, 3, 1, 2)
    stage = {"activation": "relu6", "weights_layout": "NHWC"}
    if layer.dtype == "int8":
        scales = {
            name: 0.02 if name == "input" else 0.01 / layer.size for name in inputs if "bias" not in name
        }
        inputs |= {name: QTensor(inputs[name], scale) for name, scale in scales.items()}
        stage |= {"output_scale": 6 / 255, "output_zero_point": -128}
    window = {"stride": layer.stride, "padding": layer.padding}
    if layer.is_pooling:
        size = "global" if layer.family == "global" else layer.size
        kind = "max" if layer.family == "max" else "avg"
        return "pool2d", {"layout": layer.layout, "kind": kind, "size": size, **window}, inputs
    if layer.family == "dense":
        return "conv2d", {"layout": layer.layout, "groups": layer.groups, **window, **stage}, inputs
    if layer.family == "depthwise":
        return "depthwise_conv2d", {"layout": layer.layout, **window, **stage}, inputs
    inputs |= {f"depthwise_{name}": inputs.pop(name) for name in ("weights", "bias")}
    return (
        "separable_conv2d",
        {"layout": layer.layout, "depthwise": window | stage, "pointwise": stage},
        inputs,
    )
