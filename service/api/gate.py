"""The one middleware. Every request passes through it, so it is plain ASGI and does little."""

import asyncio
import hmac
import logging
import time
from collections.abc import Sequence
from typing import Any

from fastapi import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from convpool import Code, Status, StatusError

from ..engine.refusals import show, unavailable
from ..settings import Settings
from .calls import SCOPE_KEY, Call, CallerGoneError
from .replies import BadRequestError, own_path, refusal

log = logging.getLogger("convpool.requests")

_HEALTH_PATHS = frozenset({"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"})
_SLICE = 1 << 20  # A transport may copy what it cannot send at once, and a slice bounds that.
_LONGEST_LOGGED = 300
_GONE = "CANCELLED"  # For logs and metrics alone, since no reply carries it.


class Gate:
    """Checks the key, starts the deadline, turns each failure into a Status, and counts and logs."""

    def __init__(self, app: ASGIApp, settings: Settings, key: str | None, routes: Sequence[Route]) -> None:
        self._app = app
        self._posts = [route for route in routes if "POST" in (route.methods or ())]
        self._key = key.encode() if key else None
        self._logs_all = settings.log_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        state = scope["app"].state
        call: Call = state.calls.open(dict(scope["headers"]), receive)
        scope[SCOPE_KEY] = call

        async def answer(message: Message) -> None:
            if not call.replying:
                call.replying = True
                message["headers"] = [*message["headers"], (b"x-request-id", call.id)]
            elif type(body := message.get("body", b"")) is not bytes or len(body) > _SLICE:
                return await _send_in_slices(send, message, as_views=state.sends_views)
            return await send(message)

        path, code = own_path(scope), _GONE
        try:
            await self._serve(call, path, scope, answer)
            code = call.status.code
        except CallerGoneError:
            pass
        finally:
            state.calls.close(call)
            if path not in _HEALTH_PATHS and path != "/metrics":
                state.metrics.count(call, code)
            if code is not Code.OK or self._logs_all:
                log.info("request", extra={"fields": _described(call, scope, code)})
        return None

    async def _serve(self, call: Call, path: str, scope: Scope, send: Send) -> None:
        try:
            try:
                if self._key and path not in _HEALTH_PATHS:
                    _check_key(call, self._key)
                _start_deadline(call)
                return await self._dispatch(path, scope, call.receive, send)
            except asyncio.CancelledError:
                if call.interruption is None or (call.task and call.task.uncancel()):
                    raise  # The server's own doing.
                raise call.interruption from None
        except CallerGoneError:
            raise
        except Exception as error:
            response = refusal(Request(scope), _explained(error, call))
            if call.replying:
                raise
        await response(scope, call.receive, send)
        return None

    async def _dispatch(self, path: str, scope: Scope, receive: Receive, send: Send) -> None:
        """Calls a POST's endpoint itself: the framework's layers in between only catch what the gate does."""
        for route in self._posts if scope["method"] == "POST" else ():
            if found := route.path_regex.match(path):
                scope["path_params"] = found.groupdict()
                response = await route.endpoint(Request(scope, receive))
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)


def _check_key(call: Call, key: bytes) -> None:
    scheme, _, token = call.headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer":
        raise StatusError(Status(Code.UNAUTHENTICATED, "send the key as Authorization: Bearer <key>"))
    if not hmac.compare_digest(token.strip(), key):
        raise StatusError(Status(Code.UNAUTHENTICATED, "the key is wrong"))


def _start_deadline(call: Call) -> None:
    if (text := call.headers.get(b"x-timeout-ms")) is None:
        return
    if not (text.isdigit() and len(text) < 20):
        given = show(text.decode("latin-1"))
        raise BadRequestError(f"X-Timeout-Ms must be a whole number of milliseconds, got {given}")
    call.deadline = call.started + int(text) / 1000


def _explained(error: Exception, call: Call) -> StatusError:
    if isinstance(error, StatusError):
        return error
    if isinstance(error, MemoryError):
        return unavailable("memory is short")
    log.error("A request failed", exc_info=error, extra={"fields": {"request_id": call.id.decode()}})
    message = f"the server failed; its log has the detail, under request {call.id.decode()}"
    return StatusError(Status(Code.INTERNAL, message))


async def _send_in_slices(send: Send, message: Message, *, as_views: bool) -> None:
    body = memoryview(message["body"])
    for start in range(0, len(body) or 1, _SLICE):
        piece = body[start : start + _SLICE]
        more = start + _SLICE < len(body) or message.get("more_body", False)
        await send({"type": message["type"], "body": piece if as_views else bytes(piece), "more_body": more})


def _described(call: Call, scope: Scope, code: str) -> dict[str, Any]:
    fields = {
        "request_id": call.id.decode(),
        "client": (scope.get("client") or [None])[0],
        "method": scope["method"],
        "path": scope["path"][:_LONGEST_LOGGED],
        "op": call.op,
        "code": str(code),
        "ms": round((time.monotonic() - call.started) * 1000, 3),
    }
    details = {"field": call.status.field, "message": call.status.message}
    return fields | {name: text[:_LONGEST_LOGGED] for name, text in details.items() if text}
