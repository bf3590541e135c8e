"""A whole ONNX or TFLite file on OpenVINO's CPU plugin, set for latency."""

import importlib
import sys
from pathlib import Path

from convpool._tensor import Array

from . import Prepared, by_the_clock, one_by_one

# Importing its converter sends usage data to its makers. It does without one that cannot be imported.
sys.modules["openvino.tools.ovc"] = None
openvino = importlib.import_module("openvino")


def network(path: Path, x: Array) -> Prepared:
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape(x.shape)
    # Left to itself it takes bfloat16 where the processor has that.
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    output = request.infer([x])[0]
    return Prepared(output, one_by_one(by_the_clock(lambda: request.infer(share_outputs=True))))
