"""A classifier's scores as its best classes, with their labels."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias, TypedDict

import numpy as np

from ._status import invalid
from ._tensor import Array, Scale, TensorSpec
from ._text import read_text

Shape: TypeAlias = Sequence[int | None]
_SCORE_DTYPES = ("float32", "float16", "uint8", "int8")  # Wider integers are indices or counts.


class Ranked(TypedDict):
    index: int
    label: str | None
    score: float


def read_labels(path: str | PathLike[str]) -> list[str]:
    """One on each line. An empty line stands for a class with no label, except at the end."""
    try:
        text = read_text(path)
    except OSError as error:
        raise invalid("labels", f"{path} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise invalid("labels", f"{path} cannot be read as UTF-8 text: {error}") from None
    if "\0" in text or not text.strip():
        raise invalid("labels", f"{path} holds no labels; expected UTF-8 text with one on each line")
    return [line.strip() for line in text.rstrip().split("\n")]


def is_scores(spec: TensorSpec) -> bool:
    """Whether this is a row for each batch item, as [N, C], [N, C, 1, 1] and [N, 1, 1, C] are, or [C]."""
    if spec.dtype not in _SCORE_DTYPES or tuple(spec.shape) in ((), (None,)):
        return False
    return sum(size != 1 for size in spec.shape[1:]) <= 1


def class_count(shape: Shape) -> int | None:
    """For a tensor that `is_scores`."""
    return next((size for size in shape[1:] or shape if size != 1), 1)


def labelled_outputs(outputs: Mapping[str, TensorSpec], labels: Sequence[str]) -> dict[str, int | None]:
    """The rows of scores that have a class for each label, or else all rows. Each with its class count."""
    rows = {name: class_count(spec.shape) for name, spec in outputs.items() if is_scores(spec)}
    return {name: classes for name, classes in rows.items() if classes == len(labels)} or rows


def real_values(values: Array, scale: Scale | None, zero_point: int) -> Array:
    """What 8-bit codes stand for. Other values are returned as they are."""
    if scale is None:
        return values
    return (values.astype(np.float32) - zero_point) * np.asarray(scale, np.float32)


def best(rows: Array, count: int) -> Array:
    """The indices of each row's `count` largest scores. Ties go to the lower index, and NaN is last."""
    keys = -rows.astype(np.float64)
    if len(keys) != 1 or not 0 < count < keys.size:
        return np.argsort(keys, axis=-1, kind="stable")[..., :count]
    # One picture's row is ranked on the server's event loop, where sorting all of it would take too long.
    [row] = keys
    contenders = np.flatnonzero(~(row > np.partition(row, count - 1)[count - 1]))
    return np.atleast_2d(contenders[np.argsort(row[contenders], kind="stable")[:count]])


def top(scores: Array, labels: Sequence[str], count: int) -> list[list[Ranked]]:
    """For each batch item of an array that `is_scores`, its best classes, the best first."""
    rows = scores.reshape(len(scores) if scores.ndim > 1 else 1, class_count(scores.shape) or 0)
    indices = best(rows, count)
    chosen: list[list[Any]] = np.take_along_axis(rows, indices, 1).astype(np.float64).tolist()
    return [
        [
            Ranked(index=index, label=(labels[index] or None) if index < len(labels) else None, score=score)
            for index, score in zip(*row, strict=True)
        ]
        for row in zip(indices.tolist(), chosen, strict=True)
    ]
