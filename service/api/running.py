"""Running a function for a request, and describing one."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from fastapi import Request, Response

from convpool._codec import WireTensor, encode_tensor

from ..engine.job import Result
from ..engine.pool import Function
from ..engine.tensor import TensorInfo
from .calls import call_of, engine_of
from .replies import JSON, reply, reply_type


async def run_for(
    request: Request,
    function: Function,
    tensors: Mapping[str, WireTensor],
    *,
    as_json: bool,
    profile: bool = False,
) -> Result:
    """Runs within the request's deadline and the limits on its reply, and notes each stage's time."""
    call = call_of(request)
    call.op, call.json_reply = function.definition.operator.name, as_json
    call.lap("configure")
    result = await engine_of(request).run(function, tensors, profile=profile, caller=call)
    call.lap("queue")
    call.seconds["queue"], call.seconds["run"] = result.queue_seconds, result.run_seconds
    return result


async def run_and_reply(
    request: Request, function: Function, tensors: Mapping[str, WireTensor], *, cached: bool, profile: bool
) -> Response:
    as_json = reply_type(request) == JSON
    result = await run_for(request, function, tensors, as_json=as_json, profile=profile)
    info = {
        "device": result.device,
        "kernels": result.kernels,
        "cached": cached,
        "kernel_us": result.kernel_us,
    }
    if result.profile is not None:
        info["profile"] = [asdict(launch) for launch in result.profile]
    outputs = {
        name: encode_tensor(output.to_wire(result.outputs[name]), binary=not as_json)
        for name, output in function.outputs.items()
    }
    response, call = reply(request, {"outputs": outputs, "info": info}), call_of(request)
    call.lap("encode")
    response.raw_headers.append((b"server-timing", call.server_timing().encode()))
    return response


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
