"""Small TFLite files, and the answers of LiteRT's reference kernels."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from convpool import QTensor


def _record(kind, **fields):
    record = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(record).keys()
    vars(record).update(fields)
    return record


class Graph:
    """A tensor is its index. Arrays and QTensors among an operator's operands become constants."""

    def __init__(self):
        self.tensors, self.buffers, self.codes, self.operators, self.inputs = (
            [],
            [_record("Buffer")],
            [],
            [],
            [],
        )

    def tensor(self, dtype, shape=(), scale=None, zero_point=0, axis=0, **fields):
        if scale is not None and dtype != "float32":
            scales = np.atleast_1d(scale).tolist()
            fields["quantization"] = _record(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=[zero_point] * len(scales),
                quantizedDimension=axis,
            )
        kind, name = getattr(schema.TensorType, dtype.upper()), f"tensor_{len(self.tensors)}"
        self.tensors.append(_record("Tensor", name=name, type=kind, shape=list(shape), **fields))
        return len(self.tensors) - 1

    def input(self, dtype, shape, *quantisation):
        self.inputs.append(self.tensor(dtype, shape, *quantisation, shapeSignature=[-1, *shape[1:]]))
        return self.inputs[-1]

    def constant(self, value, axis=0):
        quantisation = (value.scale, value.zero_point, axis) if isinstance(value, QTensor) else ()
        data = (
            value.data if quantisation else np.asarray(value, np.int32 if isinstance(value, list) else None)
        )
        self.buffers.append(_record("Buffer", data=np.frombuffer(data.tobytes(), np.uint8)))
        return self.tensor(data.dtype.name, data.shape, *quantisation, buffer=len(self.buffers) - 1)

    def add(self, kind, operands, result, options=None, **fields):
        code = getattr(schema.BuiltinOperator, kind)
        self.codes.append(_record("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        inputs = [operand if type(operand) is int else self.constant(operand) for operand in operands]
        operator = _record("Operator", opcodeIndex=len(self.codes) - 1, inputs=inputs, outputs=[result])
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = _record(f"{options}Options", **fields)
        self.operators.append(operator)
        return result

    def save(self, path, *outputs):
        graph = _record(
            "SubGraph", tensors=self.tensors, inputs=self.inputs, outputs=outputs, operators=self.operators
        )
        model = _record("Model", version=3, operatorCodes=self.codes, subgraphs=[graph], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def reference_run(path, *arrays):
    """The interpreter after a run, with every tensor kept."""
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    ports = [port["index"] for port in interpreter.get_input_details()]
    for port, array in zip(ports, arrays, strict=True):
        interpreter.resize_tensor_input(port, array.shape)
    interpreter.allocate_tensors()
    for port, array in zip(ports, arrays, strict=True):
        interpreter.set_tensor(port, array)
    interpreter.invoke()
    return interpreter


def reference_outputs(path, *arrays):
    interpreter = reference_run(path, *arrays)
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
