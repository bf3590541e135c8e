"""Replies: their format, and the HTTP status of each Status."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from convpool import Code, Status, StatusError, _msgpack
from convpool._status import show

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
_OK = Status(Code.OK).to_wire()
_QUALITY = re.compile(r";\s*q=([01](?:\.\d*)?)")


class BadRequestError(StatusError):
    """INVALID_ARGUMENT for a request that could not be read at all, which HTTP has other numbers for."""

    def __init__(self, message: str, http_status: int = 400) -> None:
        super().__init__(Status(Code.INVALID_ARGUMENT, message))
        self.http_status = http_status


class PiecewiseResponse(Response):
    """Sends each piece as it is, so that a large tensor goes from its own memory to the socket."""

    def __init__(self, pieces: Sequence[_msgpack.Chunk], status: int, headers: Mapping[str, str]) -> None:
        super().__init__(
            status_code=status, headers={**headers, "content-length": str(sum(map(len, pieces)))}
        )
        self._pieces = pieces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for count, piece in enumerate(self._pieces, 1):
            await send({"type": "http.response.body", "body": piece, "more_body": count < len(self._pieces)})


def media_type(header: str) -> str | None:
    return MEDIA_TYPES.get(header.partition(";")[0].strip().lower())


def reply_type(request: Request) -> str:
    """The request's own format, unless Accept prefers the other."""
    own = media_type(request.headers.get("content-type", "")) or JSON
    best = (0.0, True, own)
    for offer in request.headers.get("accept", "").split(","):
        if offered := media_type(offer):
            quality = _QUALITY.search(offer)
            best = max(best, (float(quality[1]) if quality else 1.0, offered == own, offered))
    return best[2]


def reply(
    request: Request, body: dict[str, Any], http_status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    body, kind = {"status": _OK, **body}, reply_type(request)
    pieces = _msgpack.pack(body) if kind == MSGPACK else [json.dumps(body, separators=(",", ":")).encode()]
    return PiecewiseResponse(pieces, http_status, {"content-type": kind, **(headers or {})})


def refusal(request: Request, error: StatusError, headers: Mapping[str, str] | None = None) -> Response:
    status = error.status
    http_status = error.http_status if isinstance(error, BadRequestError) else HTTP_STATUS[status.code]
    retry = {"retry-after": "1"} if status.code is Code.UNAVAILABLE else {}
    return reply(request, {"status": status.to_wire()}, http_status, {**retry, **(headers or {})})


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(StatusError)
    async def refused(request: Request, error: StatusError) -> Response:
        return refusal(request, error)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path, headers = show(request.scope["path"]), error.headers or {}
        if error.status_code == 405:
            message = f"{path} takes {headers['Allow']}, not {request.method}"
            return refusal(request, BadRequestError(message, 405), headers)
        return refusal(request, StatusError(Status(Code.NOT_FOUND, f"there is no route {path}; see /docs")))

    @app.exception_handler(Exception)
    async def failed(request: Request, _error: Exception) -> Response:
        return refusal(
            request, StatusError(Status(Code.INTERNAL, "the server failed; its log has the detail"))
        )
