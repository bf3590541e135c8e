"""Reading a request's body."""

import json
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import Annotated, Any

from fastapi import Request
from pydantic import WithJsonSchema

from convpool import Code, StatusError, _msgpack
from convpool._codec import WireTensor, decode_tensor

from ..engine.engine import Engine
from ..engine.refusals import Model, exhausted, parse, show
from ..engine.schema import Flag, Name, Schema
from .replies import JSON, MSGPACK, BadRequestError, media_type

# The codec checks tensors, so pydantic passes them through untouched.
Tensors = dict[Name, Annotated[Any, WithJsonSchema({"$ref": "#/components/schemas/Tensor"})]]


class CallBody(Schema):
    config: dict[Any, Any] = {}
    inputs: Tensors


class OperatorRunBody(CallBody):
    profile: Flag = False
    """Add the device time of each kernel to `info`."""


class ValidateBody(CallBody):
    outputs: Tensors = {}
    """Descriptions to check against those of the results."""


class DefinitionBody(CallBody):
    op: Name


class RunBody(Schema):
    inputs: Tensors = {}
    profile: Flag = False
    """Add the device time of each kernel to `info`."""


class FunctionRunBody(RunBody):
    definition: DefinitionBody | None = None
    """The body that made the function, for a server that no longer has it."""


def decode_tensors(tensors: Mapping[str, Any], field: str) -> dict[str, WireTensor]:
    return {
        name: decode_tensor(wire, f"{field}.{name}") for name, wire in tensors.items() if wire is not None
    }


async def read_body(request: Request, model: type[Model]) -> Model:
    engine: Engine = request.app.state.engine
    limit: int = request.app.state.settings.max_body_bytes
    declared = request.headers.get("content-type", "")
    if (kind := media_type(declared)) is None:
        raise BadRequestError(f"Content-Type must be {MSGPACK} or {JSON}, got {show(declared)}", 415)
    try:
        if kind == JSON:
            message = _parse_json(b"".join([chunk async for chunk in _chunks(request, limit)]))
        else:
            reader = _msgpack.Reader(engine.host.allocate, limit)
            async for chunk in _chunks(request, limit):
                reader.feed(chunk)
            message = reader.finish()
    except StatusError as error:
        if error.status.code is Code.INVALID_ARGUMENT:
            raise BadRequestError(error.status.message) from None
        raise
    return parse(model, message, "")


async def _chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    declared, received = int(request.headers.get("content-length", 0)), 0
    async for chunk in request.stream():
        received += len(chunk)
        if max(declared, received) > limit:
            raise exhausted(None, f"the body is past the limit of {limit} bytes (max_body_bytes)")
        yield chunk


def _parse_json(body: bytes) -> Any:
    try:
        return json.loads(body, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise BadRequestError(f"the body is not JSON: {error}") from None
    except RecursionError:
        raise exhausted(None, "the body nests too deeply") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadRequestError(f"the key {show(key)} appears twice in one object")
    return mapping
