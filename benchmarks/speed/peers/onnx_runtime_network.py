"""A whole ONNX file on ONNX Runtime's CPU provider."""

from pathlib import Path

from convpool._tensor import Array

from . import Prepared, one_by_one
from .onnx_runtime import prepared, session_of


def network(path: Path, x: Array) -> Prepared:
    output, microseconds = prepared(session_of(str(path)), x)
    return Prepared(output, one_by_one(microseconds))
