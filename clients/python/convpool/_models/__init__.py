"""Reading ONNX and TFLite files into pipelines."""
