"""A request with its right answer, and the seeded operands that go into one."""

import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from convpool._tensor import Array, QTensor

from ..engine.planning.tensor import FLOATS

# A power of two, so that its product with any other scale is exact.
INPUT_SCALE = 2.0**-4
# Relative to a result's largest value. Rounding stays far below these, and a wrong cell far above.
_TOLERANCES = {"float32": 2e-5, "float16": 2e-3}


@dataclass(frozen=True)
class Case:
    name: str
    op: str
    config: dict[str, Any]
    inputs: dict[str, Array | QTensor]
    expected: tuple[Array, ...]
    constants: tuple[str, ...] = ()  # The inputs that the planner knows, as a function's weights are known.

    @staticmethod
    def of(name: str, op: str, config: dict[str, Any], expected: Array, **inputs: Array | QTensor) -> "Case":
        return Case(name, op, config, inputs, (expected,))

    @property
    def is_8_bit(self) -> bool:
        """Such results must be the same on every device."""
        return self.expected[0].dtype.name in ("uint8", "int8", "int32", "int64", "bool")

    def mismatch(self, results: tuple[Array, ...]) -> str | None:
        for result, expected in zip(results, self.expected, strict=True):
            if (result.dtype, result.shape) != (expected.dtype, expected.shape):
                return f"got {result.dtype} {result.shape}, expected {expected.dtype} {expected.shape}"
            largest = float(np.abs(expected[np.isfinite(expected)]).max())
            allowed = _TOLERANCES.get(expected.dtype.name, 0) * largest
            wrong = ~np.isclose(result.astype(float), expected.astype(float), 0, allowed, equal_nan=True)
            if wrong.any():
                first = tuple(np.argwhere(wrong)[0].tolist())
                example = f"at {list(first)} got {result[first]}, expected {expected[first]}"
                return f"{wrong.sum()} of {wrong.size} wrong; {example}"
        return None


class Operands:
    """Seeded by a case's name. NumPy keeps RandomState's stream fixed across versions, unlike Generator's."""

    def __init__(self, name: str) -> None:
        self._random = np.random.RandomState(zlib.crc32(name.encode()))

    def integers(self, low: int, high: int, shape: tuple[int, ...]) -> Array:
        return self._random.randint(low, high + 1, shape, np.int32)

    def floats(self, shape: tuple[int, ...], dtype: str, size: float = 1) -> Array:
        return (self._random.standard_normal(shape) * size).astype(dtype)

    def tensor(self, shape: tuple[int, ...], dtype: str) -> Array | QTensor:
        if dtype in FLOATS:
            return self.floats(shape, dtype)
        limits = np.iinfo(dtype)
        return QTensor(
            self.integers(limits.min, limits.max, shape).astype(dtype), INPUT_SCALE, limits.min + 121
        )

    def filters(self, shape: tuple[int, ...], count: int, dtype: str) -> tuple[Array | QTensor, Array]:
        """Weights that keep a result near the size of its input, and a bias. int8 has a scale per filter."""
        size = math.sqrt(count / math.prod(shape))
        if dtype in FLOATS:
            return self.floats(shape, dtype, size), self.floats((count,), dtype)
        codes, bias = self.integers(-127, 127, shape), self.integers(-3000, 3000, (count,))
        if dtype == "uint8":
            return QTensor((codes + 128).astype(dtype), size / 100, 125), bias
        return QTensor(codes.astype(dtype), size / self.integers(70, 140, (count,))), bias


def steps_of(tensor: Array | QTensor) -> Array:
    """Floats as they are, and codes less their zero point, in float64."""
    if isinstance(tensor, QTensor):
        return tensor.data.astype(np.float64) - tensor.zero_point
    return tensor.astype(np.float64)


def in_layout(image: Array | QTensor, layout: str) -> Any:
    """An NHWC tensor as `layout`."""
    if isinstance(image, QTensor):
        return QTensor(in_layout(image.data, layout), image.scale, image.zero_point)
    return image.transpose(0, 3, 1, 2) if layout == "NCHW" else image
