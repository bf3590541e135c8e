"""Tensors as callers hold them."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Scale: TypeAlias = float | tuple[float, ...]


def _plain_scale(scale: ArrayLike) -> Scale:
    values = np.asarray(scale, np.float32)
    return tuple(values.ravel().tolist()) if values.ndim else float(values)


@dataclass(frozen=True, init=False, eq=False)
class QTensor:
    """8-bit codes with their meaning: `real = scale * (data - zero_point)`.

    `scale` is one number, or for weights one per output channel.
    """

    data: Array
    scale: Scale
    zero_point: int

    def __init__(self, data: ArrayLike, scale: ArrayLike, zero_point: ArrayLike = 0) -> None:
        points = np.unique(np.asarray(zero_point))
        if points.size != 1 or points[0] != int(points[0]):
            raise ValueError(f"zero_point must be one integer for the whole tensor, got {zero_point!r}")
        object.__setattr__(self, "data", np.asarray(data))
        object.__setattr__(self, "scale", _plain_scale(scale))
        object.__setattr__(self, "zero_point", int(points[0]))


@dataclass(frozen=True, init=False)
class TensorSpec:
    """A tensor without its data. A first axis of `None` is a batch of any size."""

    dtype: str
    shape: tuple[int | None, ...]
    scale: Scale | None
    zero_point: int

    def __init__(
        self,
        dtype: DTypeLike,
        shape: tuple[int | None, ...] | list[int | None],
        scale: ArrayLike | None = None,
        zero_point: int = 0,
    ) -> None:
        object.__setattr__(self, "dtype", np.dtype(dtype).name)
        object.__setattr__(self, "shape", tuple(shape))
        object.__setattr__(self, "scale", None if scale is None else _plain_scale(scale))
        object.__setattr__(self, "zero_point", zero_point)


TensorLike: TypeAlias = ArrayLike | QTensor
