"""LiteRT's reference kernels, one layer at a time: from a trained model, or built for the occasion."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from convpool import QTensor
from oracle.quantisation import array_of, is_quantised
from oracle.window import pair

from .calls import Call

_CODES = schema.BuiltinOperator
_CONVOLUTIONS = {_CODES.CONV_2D: "conv2d", _CODES.DEPTHWISE_CONV_2D: "depthwise_conv2d"}
_POOLS = {_CODES.AVERAGE_POOL_2D: "avg", _CODES.MAX_POOL_2D: "max"}
_ACTIVATIONS = {
    schema.ActivationFunctionType.NONE: "identity",
    schema.ActivationFunctionType.RELU: "relu",
    schema.ActivationFunctionType.RELU6: "relu6",
}
_PADDINGS = {schema.Padding.SAME: "same", schema.Padding.VALID: "valid"}


def _interpreter(content):
    return Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )


def model_input(path):
    return _interpreter(path.read_bytes()).get_input_details()[0]


def trained_layers(path, batch):
    """Runs a model, and yields each convolution and pooling as a request with LiteRT's answer to it."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    graph, interpreter = model.subgraphs[0], _interpreter(path.read_bytes())
    interpreter.resize_tensor_input(graph.inputs[0], batch.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(graph.inputs[0], batch)
    interpreter.invoke()

    def tensor(index):
        data, encoding = interpreter.get_tensor(int(index)), graph.tensors[index].quantization
        if data.itemsize > 1:
            return data
        scale = encoding.scale if len(encoding.scale) > 1 else encoding.scale[0]
        return QTensor(data, scale, encoding.zeroPoint)

    for operator in graph.operators:
        entry, options = model.operatorCodes[operator.opcodeIndex], operator.builtinOptions
        code = max(entry.builtinCode, entry.deprecatedBuiltinCode)
        if code not in _CONVOLUTIONS | _POOLS:
            continue
        output = tensor(operator.outputs[0])
        stride, activation = (options.strideH, options.strideW), _ACTIVATIONS[options.fusedActivationFunction]
        config = {"layout": "NHWC", "stride": stride, "padding": _PADDINGS[options.padding]}
        if code in _POOLS:
            assert activation == "identity"
            size = options.filterHeight, options.filterWidth
            config |= {"kind": _POOLS[code], "size": size, "exclude_padding": True}
        else:
            config |= {
                "dilation": (options.dilationHFactor, options.dilationWFactor),
                "activation": activation,
            }
        if is_quantised(output):
            config |= {
                "rounding": "litert",
                "output_scale": output.scale,
                "output_zero_point": output.zero_point,
            }
        inputs = dict(zip(("input", "weights", "bias"), map(tensor, operator.inputs), strict=False))
        yield Call(_CONVOLUTIONS.get(code, "pool2d"), config, inputs), output


def _key_of(value, table):
    return next(key for key in table if table[key] == value)


def _operator(call):
    """The builtin code of a request, and an operator with its options."""
    config, kinds = call.config, schema.BuiltinOptions
    if call.op == "pool2d":
        code, kind, options = _key_of(config["kind"], _POOLS), kinds.Pool2DOptions, schema.Pool2DOptionsT()
        options.filterHeight, options.filterWidth = pair(config["size"])
    elif call.op == "conv2d":
        code, kind, options = _CODES.CONV_2D, kinds.Conv2DOptions, schema.Conv2DOptionsT()
    else:
        code, kind = _CODES.DEPTHWISE_CONV_2D, kinds.DepthwiseConv2DOptions
        options = schema.DepthwiseConv2DOptionsT()
        options.depthMultiplier = 1
    options.strideH, options.strideW = pair(config.get("stride", config.get("size", 1)))
    options.padding = _key_of(config.get("padding", "valid"), _PADDINGS)
    options.fusedActivationFunction = _key_of(config.get("activation", "identity"), _ACTIVATIONS)
    return code, schema.OperatorT(builtinOptionsType=kind, builtinOptions=options)


def run_layer(call):
    """LiteRT's codes for an 8-bit NHWC request."""
    model, graph = schema.ModelT(version=3, buffers=[schema.BufferT()]), schema.SubGraphT(tensors=[])

    def add(data, scale, zero_point, *, constant=False, axis=0):
        scales = np.float32(scale).reshape(-1)
        encoding = schema.QuantizationParametersT(
            scale=scales, zeroPoint=np.full(len(scales), zero_point, np.int64), quantizedDimension=axis
        )
        kind = getattr(schema.TensorType, data.dtype.name.upper())
        buffer = len(model.buffers) if constant else 0
        model.buffers.append(
            schema.BufferT(data=np.frombuffer(data.tobytes(), np.uint8) if constant else None)
        )
        graph.tensors.append(
            schema.TensorT(shape=data.shape, type=kind, buffer=buffer, quantization=encoding)
        )
        return len(graph.tensors) - 1

    source, (code, operator) = call.inputs["input"], _operator(call)
    operator.inputs = [add(source.data, source.scale, source.zero_point)]
    if weights := call.inputs.get("weights"):
        data, axis = (weights.data, 0) if call.op == "conv2d" else (weights.data[None], 3)
        operator.inputs.append(add(data, weights.scale, weights.zero_point, constant=True, axis=axis))
        bias_scale = source.scale * np.array(weights.scale)
        operator.inputs.append(add(array_of(call.inputs["bias"]), bias_scale, 0, constant=True))
    scale = call.config.get("output_scale", source.scale)
    operator.outputs = [add(source.data, scale, call.config.get("output_zero_point", source.zero_point))]
    graph.inputs, graph.outputs, graph.operators = operator.inputs[:1], operator.outputs, [operator]
    model.subgraphs = [graph]
    model.operatorCodes = [schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)]

    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = _interpreter(bytes(builder.Output()))
    interpreter.allocate_tensors()
    interpreter.set_tensor(graph.inputs[0], source.data)
    interpreter.invoke()
    return interpreter.get_tensor(graph.outputs[0])
