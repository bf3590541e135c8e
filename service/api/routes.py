"""The /v1 routes. They read their own bodies, and openapi.py describes them."""

from collections.abc import Mapping
from dataclasses import asdict

from fastapi import APIRouter, Request, Response

from convpool import _msgpack

from ..engine.definition import Definition, check_outputs
from ..engine.operators import OPERATORS, find_operator
from ..engine.refusals import invalid, renamed_fields, show
from ..engine.tensor import TensorInfo
from .bodies import DefinitionBody, FunctionRunBody, OperatorRunBody, ValidateBody, read_body, read_tensors
from .calls import call_of, check_body_size, check_memory, engine_of, reply_bytes
from .replies import JSON, media_type, reply, reply_type
from .running import describe, run_and_reply, summarise

router = APIRouter(prefix="/v1")
_DEFINITION_FIELDS = {name: f"definition.{name}" for name in DefinitionBody.model_fields}


@router.post("/functions/{id}/run")
async def run_function(request: Request) -> Response:
    engine, id = engine_of(request), request.path_params["id"]
    body = await read_body(request, FunctionRunBody)
    tensors = await read_tensors(request, body.inputs, "inputs")
    call_of(request).lap("decode")
    if body.definition is None:
        function, cached = engine.find(id), True
    else:
        with renamed_fields(_DEFINITION_FIELDS):
            definition = await _define(request, body.definition)
            if definition.id != id:
                raise invalid("definition", f"this definition has the id {definition.id}, not {show(id)}")
            function, cached = await engine.obtain(definition)
    return await run_and_reply(request, function, tensors, cached=cached, profile=body.profile)


@router.post("/ops/{op}")
async def run_operator(request: Request) -> Response:
    op = _operator_named(request, request.path_params["op"])
    body = await read_body(request, OperatorRunBody)
    tensors = await read_tensors(request, body.inputs, "inputs")
    call_of(request).lap("decode")
    for name, tensor in tensors.items():
        if tensor.data is None:
            raise invalid(f"inputs.{name}.data", "data is required for a run")
    engine = engine_of(request)
    is_small = call_of(request).held_bytes < _msgpack.LARGE  # Which bounds what is remembered.
    define = engine.recent_calls.define if is_small else Definition.of_call
    function, cached = await engine.obtain(define(op, body.config, tensors))
    return await run_and_reply(request, function, tensors, cached=cached, profile=body.profile)


@router.post("/ops/{op}/validate")
async def validate_operator(request: Request) -> Response:
    op = _operator_named(request, request.path_params["op"])
    body = await read_body(request, ValidateBody)
    definition = Definition.of_call(op, body.config, await read_tensors(request, body.inputs, "inputs"))
    plans = await engine_of(request).validate(definition)
    outputs, tables = plans[0].outputs, plans[0].requantisation
    _check_transfer(request, definition.inputs, outputs)
    check_outputs(await read_tensors(request, body.outputs, "outputs"), outputs)
    answer = {"outputs": describe(outputs), "optimized": all(plan.optimized for plan in plans)}
    requantisation = {
        name: {column: values.tolist() for column, values in tables[tensor.buffer].items()}
        for name, tensor in outputs.items()
        if tensor.buffer in tables
    }
    return reply(request, answer | ({"requantisation": requantisation} if requantisation else {}))


@router.post("/functions")
async def create_function(request: Request) -> Response:
    definition = await _define(request, await read_body(request, DefinitionBody))
    function = await engine_of(request).create(definition)
    # The order of the inputs is this caller's, who may pass them by position.
    return reply(request, summarise(function) | {"inputs": describe(definition.inputs)})


@router.get("/functions")
async def list_functions(request: Request) -> Response:
    return reply(request, {"functions": [summarise(function) for function in engine_of(request).pool]})


@router.delete("/functions/{id}")
async def delete_function(request: Request) -> Response:
    engine = engine_of(request)
    function = engine.find(request.path_params["id"])
    if function.pinned:
        raise invalid("id", f"{function.definition.id} is a model that was loaded at start, and it stays")
    engine.pool.remove(function)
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


def _operator_named(request: Request, name: str) -> str:
    op = call_of(request).op = find_operator(name).name
    return op


async def _define(request: Request, body: DefinitionBody) -> Definition:
    tensors = await read_tensors(request, body.inputs, "inputs")
    op = _operator_named(request, body.op)
    return await engine_of(request).aside(Definition.with_constants, op, body.config, tensors)


def _check_transfer(
    request: Request, inputs: Mapping[str, TensorInfo], outputs: Mapping[str, TensorInfo]
) -> None:
    """Refuses tensors whose data alone would take a run, in this request's formats, past a limit."""
    call = call_of(request)
    settings, size = call.calls.settings, sum(info.nbytes for info in inputs.values())
    if media_type(call.header(b"content-type")) != JSON:
        check_body_size(settings, size)
    elif sum(info.size for info in inputs.values()) > settings.max_values:
        raise _msgpack.too_many_values(settings.max_values)
    check_memory(
        settings, size + reply_bytes(settings, outputs.values(), as_json=reply_type(request) == JSON)
    )
