"""Replies: their format, and the HTTP status of each Status."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic_core import PydanticSerializationError, to_json
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from convpool import Code, Status, StatusError, _msgpack
from convpool._status import show

from .calls import call_of

JSON, MSGPACK = "application/json", _msgpack.MEDIA_TYPE
MEDIA_TYPES = {
    JSON: JSON,
    MSGPACK: MSGPACK,
    "application/x-msgpack": MSGPACK,
    "application/vnd.msgpack": MSGPACK,
}
HTTP_STATUS = {
    Code.OK: 200,
    Code.INVALID_ARGUMENT: 422,
    Code.UNIMPLEMENTED: 422,
    Code.UNAUTHENTICATED: 401,
    Code.NOT_FOUND: 404,
    Code.RESOURCE_EXHAUSTED: 413,
    Code.UNAVAILABLE: 503,
    Code.DEADLINE_EXCEEDED: 504,
    Code.INTERNAL: 500,
}
_REFUSAL_HEADERS = {
    Code.UNAVAILABLE: {"retry-after": "1"},
    Code.UNAUTHENTICATED: {"www-authenticate": "Bearer"},
}
_OK = Status(Code.OK).to_wire()
_METHODS = ("GET", "HEAD", "POST", "DELETE")
_LONGEST_HEADER = 1024
_QUALITY = re.compile(r";\s*q=([01](?:\.\d*)?)")


class BadRequestError(StatusError):
    """INVALID_ARGUMENT for a request that could not be read at all, which HTTP has other numbers for."""

    def __init__(self, message: str, http_status: int = 400) -> None:
        super().__init__(Status(Code.INVALID_ARGUMENT, message))
        self.http_status = http_status


class PiecewiseResponse(Response):
    """Sends each piece as it is, so that a large tensor goes from its own memory to the socket."""

    def __init__(self, pieces: Sequence[_msgpack.Chunk], status: int, headers: Mapping[str, str]) -> None:
        self.status_code, self.background = status, None
        self.raw_headers = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
        self.raw_headers.append((b"content-length", b"%d" % sum(map(len, pieces))))
        self._pieces = pieces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for count, piece in enumerate(self._pieces, 1):
            await send({"type": "http.response.body", "body": piece, "more_body": count < len(self._pieces)})


def media_type(header: str) -> str | None:
    return MEDIA_TYPES.get(header.partition(";")[0].strip().lower())


def reply_type(request: Request) -> str:
    """The request's own format, unless Accept prefers the other."""
    headers = call_of(request).headers
    own = b"" if request.scope["method"] == "GET" else headers.get(b"content-type", b"")
    return _negotiate(own[:_LONGEST_HEADER], headers.get(b"accept", b"")[:_LONGEST_HEADER])


@functools.lru_cache(64)
def _negotiate(content_type: bytes, accept: bytes) -> str:
    own = media_type(content_type.decode("latin-1")) or JSON
    best = (0.0, True, own)
    for offer in accept.decode("latin-1").split(","):
        if offered := media_type(offer):
            quality = _QUALITY.search(offer)
            best = max(best, (float(quality[1]) if quality else 1.0, offered == own, offered))
    return best[2]


def reply(
    request: Request, body: dict[str, Any], http_status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    body, kind = {"status": _OK, **body}, reply_type(request)
    pieces = _msgpack.pack(body) if kind == MSGPACK else [json_bytes(body)]
    return PiecewiseResponse(pieces, http_status, {"content-type": kind, **(headers or {})})


def json_bytes(body: Mapping[str, Any]) -> bytes:
    try:
        return to_json(body)  # Ten times the standard library's speed on floats.
    except PydanticSerializationError:  # A name that a caller sent may hold half a surrogate pair.
        return json.dumps(body, separators=(",", ":")).encode()


def own_path(scope: Scope) -> str:
    """The path within this application, wherever it is mounted."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", "").rstrip("/"))


def refusal(request: Request, error: StatusError, headers: Mapping[str, str] | None = None) -> Response:
    call, path = call_of(request), own_path(request.scope)
    status = call.status = error.status
    http_status = error.http_status if isinstance(error, BadRequestError) else HTTP_STATUS[status.code]
    headers = _REFUSAL_HEADERS.get(status.code, {}) | dict(headers or {})
    if path == "/v2" or path.startswith("/v2/"):  # The Open Inference Protocol has its own form, and no 422.
        body, headers = json_bytes({"error": str(status)}), headers | {"content-type": JSON}
        return PiecewiseResponse([body], 400 if http_status == 422 else http_status, headers)
    return reply(request, {"status": status.to_wire()}, http_status, headers)


def handle_unrouted(app: FastAPI) -> None:
    """Gives the framework's own 404 and 405 a Status."""
    app.add_exception_handler(HTTPException, _unrouted)


async def _unrouted(request: Request, _error: Exception) -> Response:
    path = show(request.scope["path"])
    # The framework's Allow header speaks for only the first route with this path.
    allowed = ", ".join(
        method
        for method in _METHODS
        for route in request.app.routes
        if route.matches({**request.scope, "method": method})[0] is Match.FULL
    )
    if not allowed:
        return refusal(request, StatusError(Status(Code.NOT_FOUND, f"there is no route {path}; see /docs")))
    message = f"{path} takes {allowed}, not {request.method}"
    return refusal(request, BadRequestError(message, 405), {"allow": allowed})
