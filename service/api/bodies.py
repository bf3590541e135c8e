"""Reading a request's body."""

import json
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import Annotated, Any

from fastapi import Request
from pydantic import WithJsonSchema

from convpool import Code, StatusError, _msgpack
from convpool._codec import WireTensor, decode_tensor
from convpool._tensor import Array

from ..engine.refusals import Model, exhausted, parse, show
from ..engine.schema import Flag, Name, Schema
from ..settings import Settings
from .calls import BYTES_PER_VALUE, Call, CallerGoneError, call_of, engine_of
from .replies import JSON, MSGPACK, BadRequestError, media_type

PROGRESS_BYTES = 1 << 16  # An upload that brings less than this in stall_seconds has stalled.
_VALUES_ON_THE_LOOP = 1 << 12  # More are looked through on another thread.
_CONTAINERS = frozenset({dict, list})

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


async def read_tensors(request: Request, tensors: Mapping[str, Any], field: str) -> dict[str, WireTensor]:
    if call_of(request).values > _VALUES_ON_THE_LOOP:
        return await engine_of(request).aside(decode_tensors, tensors, field)
    return decode_tensors(tensors, field)


async def read_body(request: Request, model: type[Model]) -> Model:
    declared = call_of(request).header(b"content-type")
    if (kind := media_type(declared)) is None:
        raise BadRequestError(f"Content-Type must be {MSGPACK} or {JSON}, got {show(declared)}", 415)
    refuse_compression(request)
    return parse(model, await (read_json(request) if kind == JSON else _read_msgpack(request)), "")


def refuse_compression(request: Request) -> None:
    if (encoding := call_of(request).header(b"content-encoding")) and encoding.lower() != "identity":
        raise BadRequestError(f"send the body uncompressed; got Content-Encoding {show(encoding)}", 415)


async def body_chunks(request: Request) -> AsyncIterator[bytes]:
    """The only way to a body. Its size is checked and counted before the first byte is asked for."""
    call, declared = call_of(request), declared_size(request)
    call.hold_body(declared or 0)
    if declared is None or declared >= _msgpack.LARGE:
        engine_of(request).workers.check_room()  # Spares the caller an upload that would be in vain.
    received = progress_at = 0
    while not call.has_body:
        if received >= progress_at:
            call.stalls_at = time.monotonic() + call.calls.settings.stall_seconds
            progress_at = received + PROGRESS_BYTES
        message = await call.receive()
        if message["type"] == "http.disconnect":
            raise CallerGoneError
        chunk = message.get("body", b"")
        received += len(chunk)
        call.hold_body(received)
        if not message.get("more_body"):
            call.has_body, call.stalls_at = True, math.inf
        yield chunk


def declared_size(request: Request) -> int | None:
    text = call_of(request).headers.get(b"content-length", b"")
    # HTTP allows any number of leading zeros, and `int` does not.
    return int(text.lstrip(b"0") or b"0") if text.isdigit() else None


async def _read_msgpack(request: Request) -> Any:
    call, claimed = call_of(request), 0
    settings = call.calls.settings

    def allocate(size: int) -> Array:
        nonlocal claimed
        claimed += size
        call.hold_body(claimed)
        return engine_of(request).host.allocate(size)

    reader = _msgpack.Reader(allocate, declared_size(request), settings.max_values)
    try:
        async for chunk in body_chunks(request):
            reader.feed(chunk)
        if reader.values > _VALUES_ON_THE_LOOP:
            call.values = reader.values
            call.hold(reader.values * BYTES_PER_VALUE)
        message = reader.finish()
    except StatusError as error:
        if error.status.code is Code.INVALID_ARGUMENT:
            raise BadRequestError(error.status.message) from None
        raise
    return await _within_nesting(request, call, message)


async def read_json(request: Request) -> Any:
    settings, text = call_of(request).calls.settings, bytearray()
    call_of(request).hold_body(declared := declared_size(request) or 0)
    json_size_check(settings, declared)
    async for chunk in body_chunks(request):
        json_size_check(settings, len(text) + len(chunk))
        text += chunk
    return await parse_json(request, text)


def json_size_check(settings: Settings, size: int) -> None:
    if size > (limit := settings.max_json_bytes):
        rule = f"the limit of {limit} bytes (max_json_bytes); send tensor data as binary"
        raise exhausted(None, f"the JSON is past {rule}")


async def parse_json(request: Request, text: bytes | bytearray) -> Any:
    """Python's objects take many times the bytes of their text, so they are counted before they are made."""
    call = call_of(request)
    settings = call.calls.settings
    json_size_check(settings, len(text))
    call.values = 1 + sum(text.count(mark) for mark in b",:[{")  # One of these comes before each other value.
    if call.values > settings.max_values:
        raise _msgpack.too_many_values(settings.max_values)
    call.hold(len(text) + call.values * BYTES_PER_VALUE)
    try:
        message = json.loads(text, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise BadRequestError(f"the body is not JSON: {error}") from None
    except RecursionError:
        raise _too_deep(settings.max_nesting) from None
    return await _within_nesting(request, call, message)


async def _within_nesting(request: Request, call: Call, message: Any) -> Any:
    limit = call.calls.settings.max_nesting
    if call.values > _VALUES_ON_THE_LOOP:
        await engine_of(request).aside(_check_nesting, message, limit)
    else:
        _check_nesting(message, limit)
    return message


def _check_nesting(message: Any, limit: int) -> None:
    level: list[Any] = [[message]]
    for _ in range(limit + 1):
        level = [
            value
            for container in level
            for value in (container.values() if isinstance(container, dict) else container)
            if type(value) in _CONTAINERS
        ]
        if not level:
            return
    raise _too_deep(limit)


def _too_deep(limit: int) -> StatusError:
    return exhausted(None, f"the body nests past the limit of {limit} levels (max_nesting)")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadRequestError(f"the key {show(key)} appears twice in one object")
    return mapping
