"""The /v1 routes. They read their own bodies, and openapi.py describes them."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request, Response

from convpool._codec import WireTensor, encode_tensor

from ..engine.definition import Definition, check_outputs
from ..engine.engine import Engine
from ..engine.operators import OPERATORS, find_operator
from ..engine.pool import Function
from ..engine.refusals import invalid, renamed_fields, show
from ..engine.tensor import TensorInfo
from .bodies import DefinitionBody, FunctionRunBody, OperatorRunBody, ValidateBody, decode_tensors, read_body
from .replies import MSGPACK, reply, reply_type

router = APIRouter(prefix="/v1")


def engine_of(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


class Stopwatch:
    """Times a request's stages."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._since = time.perf_counter()

    def lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.seconds[stage], self._since = now - self._since, now

    def header(self) -> str:
        return ", ".join(f"{stage};dur={seconds * 1000:.3f}" for stage, seconds in self.seconds.items())


@router.post("/functions/{id}/run")
async def run_function(request: Request) -> Response:
    engine, watch, id = engine_of(request), Stopwatch(), request.path_params["id"]
    body = await read_body(request, FunctionRunBody)
    tensors = decode_tensors(body.inputs, "inputs")
    watch.lap("decode")
    if body.definition is None:
        function, cached = engine.find(id), True
    else:
        with renamed_fields({name: f"definition.{name}" for name in DefinitionBody.model_fields}):
            definition = await _define(engine, body.definition)
            if definition.id != id:
                raise invalid("definition", f"this definition has the id {definition.id}, not {show(id)}")
            function, cached = await engine.obtain(definition)
    return await run_and_reply(request, function, tensors, watch, cached=cached, profile=body.profile)


@router.post("/ops/{op}")
async def run_operator(request: Request) -> Response:
    op, watch = find_operator(request.path_params["op"]).name, Stopwatch()
    body = await read_body(request, OperatorRunBody)
    tensors = decode_tensors(body.inputs, "inputs")
    watch.lap("decode")
    for name, tensor in tensors.items():
        if tensor.data is None:
            raise invalid(f"inputs.{name}.data", "data is required for a run")
    function, cached = await engine_of(request).obtain(Definition.of_call(op, body.config, tensors))
    return await run_and_reply(request, function, tensors, watch, cached=cached, profile=body.profile)


@router.post("/ops/{op}/validate")
async def validate_operator(request: Request) -> Response:
    op = find_operator(request.path_params["op"]).name
    body = await read_body(request, ValidateBody)
    definition = Definition.of_call(op, body.config, decode_tensors(body.inputs, "inputs"))
    plans = await engine_of(request).validate(definition)
    outputs, tables = plans[0].outputs, plans[0].requantisation
    check_outputs(decode_tensors(body.outputs, "outputs"), outputs)
    answer = {"outputs": describe(outputs), "optimized": all(plan.optimized for plan in plans)}
    requantisation = {
        name: {column: values.tolist() for column, values in tables[tensor.buffer].items()}
        for name, tensor in outputs.items()
        if tensor.buffer in tables
    }
    return reply(request, answer | ({"requantisation": requantisation} if requantisation else {}))


@router.post("/functions")
async def create_function(request: Request) -> Response:
    engine = engine_of(request)
    definition = await _define(engine, await read_body(request, DefinitionBody))
    function = await engine.create(definition)
    # The order of the inputs is this caller's, who may pass them by position.
    return reply(request, summarise(function) | {"inputs": describe(definition.inputs)})


@router.get("/functions")
async def list_functions(request: Request) -> Response:
    return reply(request, {"functions": [summarise(function) for function in engine_of(request).pool]})


@router.delete("/functions/{id}")
async def delete_function(request: Request) -> Response:
    engine = engine_of(request)
    engine.pool.remove(engine.find(request.path_params["id"]))
    return reply(request, {})


@router.get("/ops")
async def list_operators(request: Request) -> Response:
    entries = [
        {
            "name": name,
            "summary": operator.summary,
            "inputs": operator.inputs,
            "optional_inputs": operator.optional,
            "config": operator.config.model_json_schema(),
        }
        for name, operator in sorted(OPERATORS.items())
    ]
    return reply(request, {"ops": entries})


@router.get("/devices")
async def list_devices(request: Request) -> Response:
    return reply(request, {"devices": [asdict(device.info) for device in engine_of(request).devices]})


async def _define(engine: Engine, body: DefinitionBody) -> Definition:
    return await engine.aside(
        Definition.with_constants, body.op, body.config, decode_tensors(body.inputs, "inputs")
    )


async def run_and_reply(
    request: Request,
    function: Function,
    tensors: Mapping[str, WireTensor],
    watch: Stopwatch,
    *,
    cached: bool,
    profile: bool,
) -> Response:
    watch.lap("configure")
    result = await engine_of(request).run(function, tensors, profile=profile)
    watch.seconds |= {"queue": result.queue_seconds, "run": result.run_seconds}
    binary = reply_type(request) == MSGPACK
    outputs = {
        name: encode_tensor(info.to_wire(result.outputs[name]), binary=binary)
        for name, info in function.outputs.items()
    }
    info = {
        "device": result.device,
        "kernels": result.kernels,
        "cached": cached,
        "kernel_us": result.kernel_us,
    }
    if result.profile is not None:
        info["profile"] = [asdict(launch) for launch in result.profile]
    return reply(request, {"outputs": outputs, "info": info}, headers={"server-timing": watch.header()})


def describe(tensors: Mapping[str, TensorInfo]) -> dict[str, Any]:
    return {name: encode_tensor(info.to_wire()) for name, info in tensors.items()}


def summarise(function: Function) -> dict[str, Any]:
    return {
        "id": function.definition.id,
        "op": function.definition.operator.name,
        "inputs": describe(function.definition.inputs),
        "outputs": describe(function.outputs),
        "optimized": function.optimized,
        "device_bytes": function.device_bytes,
    }
