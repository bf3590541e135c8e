"""A whole TFLite file on LiteRT with its default delegate, XNNPACK."""

import os
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter

from convpool._tensor import Array

from . import Prepared, by_the_clock, one_by_one


def network(path: Path, x: Array) -> Prepared:
    interpreter = Interpreter(str(path), num_threads=len(os.sched_getaffinity(0)))
    [source], [result, *_] = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.resize_tensor_input(source["index"], x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(source["index"], x)
    interpreter.invoke()
    return Prepared(interpreter.get_tensor(result["index"]), one_by_one(by_the_clock(interpreter.invoke)))
