"""Lining up a tensor as someone else saved it with ours."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._importers.graph import CODES
from .._status import invalid, show
from .._tensor import Array, TensorSpec
from .comparison import Reading
from .measures import Tolerances, distances

_OTHER_SIGN = {"int8": "uint8", "uint8": "int8"}
_MOST_AXES_PERMUTED = 5
_WILDEST = 4
_DEVIATIONS = 4  # How far a correlation must stand out from those of unrelated tensors.
_NOISE = 1e-12  # Correlations that are closer than this differ only by their rounding.


class Aligned(NamedTuple):
    values: Array | None  # In our shape. None if there is no way to get there.
    order: list[int] | None = None  # Theirs is ours transposed by this.
    reading: Reading | None = None


def _fits(values: Array, dtype: str) -> bool:
    """Whether they are all whole numbers that the type can hold."""
    with np.errstate(invalid="ignore"):
        return values.dtype.kind in "iuf" and np.array_equal(values.astype(dtype), values)


def widened_bytes(ours: Mapping[str, Array], given: Mapping[str, Array]) -> set[str]:
    """Their tensors that hold bytes of the other sign in a wider type, as those read from text do.

    They are judged together, so that one layer that is off by 128 is not excused.
    """
    found: set[str] = set()
    for dtype, other in _OTHER_SIGN.items():
        names = [name for name in ours if name in given and ours[name].dtype == dtype]
        wide = {name: given[name] for name in names if given[name].itemsize > 1}
        whole = {name: values for name, values in wide.items() if _fits(values, "int64")}
        if all(_fits(values, other) for values in whole.values()) and not all(
            _fits(values, dtype) for values in whole.values()
        ):
            found.update(whole)
    return found


def _readings(theirs: Array, ours: Array, spec: TensorSpec, is_bytes: bool) -> dict[Reading | None, Array]:
    """What their numbers may mean, where ours are 8-bit codes."""
    readings: dict[Reading | None, Array] = {None: theirs}
    if ours.dtype.name not in CODES or ours.dtype == theirs.dtype:
        return readings
    if theirs.dtype.kind == "f" and isinstance(spec.scale, float):
        with np.errstate(over="ignore"):
            readings["real values"] = np.rint(theirs.astype(np.float64) / spec.scale) + spec.zero_point
        finite = theirs[np.isfinite(theirs)]
        if not np.array_equal(finite, np.rint(finite)):
            del readings[None]
    if is_bytes or theirs.dtype.name in CODES:
        raw = theirs.astype(_OTHER_SIGN[ours.dtype.name]).view(np.uint8)
        readings["bytes of the other sign"] = raw.view(ours.dtype)
        readings["codes shifted by 128"] = (raw ^ np.uint8(128)).view(ours.dtype)
    return readings


def _codes_apart(ours: Array, theirs: Array | None) -> float:
    return math.inf if theirs is None else float(np.minimum(distances(ours, theirs), 256).sum())


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _orders(shape: tuple[int, ...]) -> Iterator[list[int]]:
    """Each way to transpose a tensor. Axes of size 1 keep their places."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    if len(axes) <= _MOST_AXES_PERMUTED:
        for moved in itertools.islice(itertools.permutations(axes), 1, None):
            yield [dict(zip(axes, moved, strict=True)).get(axis, axis) for axis in range(len(shape))]


def _undone(theirs: Array, shape: tuple[int, ...], order: list[int]) -> Array:
    return theirs.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def _standardised(values: Array, like: Array) -> Array:
    """With a mean of 0 and a length of 1. No wild value counts for much more than the extremes of `like`."""
    reach = _WILDEST * float(np.abs(like[np.isfinite(like)].astype(np.float64)).max(initial=0))
    tamed = np.clip(np.where(np.isfinite(values), values, 0).astype(np.float64), -reach, reach)
    centred: Array = tamed - tamed.mean()
    return centred / (math.sqrt((centred * centred).sum()) or 1)


def _in_our_shape(ours: Array, theirs: Array, limit: float) -> Aligned:
    """The layout is told by correlation, since a fault leaves few later elements within the tolerance."""
    shape, our_axes, their_axes = ours.shape, _long_axes(ours.shape), _long_axes(theirs.shape)
    orders, plain = list(_orders(shape)), Aligned(theirs.reshape(shape))

    def agrees(values: Array) -> bool:
        return np.array_equal(ours, values) or not (distances(ours, values) > limit).any()

    if is_transposed := ours.size and our_axes != their_axes and sorted(our_axes) == sorted(their_axes):
        orders = [order for order in orders if _long_axes([shape[axis] for axis in order]) == their_axes]
        if not orders:
            return Aligned(None)
    elif not orders or agrees(theirs.reshape(shape)):
        return plain

    first, second = _standardised(ours, ours), _standardised(theirs, ours)
    correlations = [float((first * _undone(second, shape, order)).sum()) for order in orders]
    best = max(correlations)
    order = orders[correlations.index(best)]
    values = _undone(theirs, shape, order)
    by_chance = math.tanh(_DEVIATIONS / math.sqrt(max(ours.size - 3, 1)))  # Fisher's transformation.
    as_it_is = max(float((first * second.reshape(shape)).sum()), 0)
    is_far_closer = best > by_chance and 2 * (1 - best) + _NOISE < 1 - as_it_is
    return Aligned(values, order) if is_transposed or is_far_closer or agrees(values) else plain


def align(
    name: str, ours: Array, theirs: Array, spec: TensorSpec, tolerances: Tolerances, *, is_bytes: bool
) -> Aligned:
    """Theirs may have any shape of the same size, or be transposed, even under the shape that is ours."""
    if theirs.dtype.kind not in "biuf":
        raise invalid("against", f"{show(name)} holds {theirs.dtype}; expected numbers")
    if ours.size != theirs.size:
        return Aligned(None)
    native = theirs.astype(theirs.dtype.newbyteorder("="), copy=False)
    first, *others = candidates = [
        _in_our_shape(ours, values, tolerances.limit(ours, values))._replace(reading=reading)
        for reading, values in _readings(native, ours, spec, is_bytes).items()
    ]
    return min(candidates, key=lambda found: _codes_apart(ours, found.values)) if others else first
