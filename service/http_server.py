"""uvicorn, with bounds on the parts of a connection's life that an application cannot see."""

import asyncio
import functools
import gc
import socket
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .api.bodies import PROGRESS_BYTES
from .api.gate import Gate
from .settings import Settings

_OBJECTS_PER_COLLECTION = 20_000
_MAX_HEAD_BYTES = 2**19  # More than one read can bring, so the end of a body never counts as a long head.
_ACCEPTS_PER_TURN = 16


class _Corked:
    """A transport that sends a reply's head with the start of its body, which saves a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self._is_first = True

    def write(self, data: bytes) -> None:
        if self._is_first and data.startswith(b"HTTP/1.1 200"):  # Its body follows at once.
            self._head = data
        else:
            self._transport.writelines((self._head, data))
            self._head = b""
        self._is_first = False

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def close(self) -> None:
        self._transport.close()


class _Connection(HttpToolsProtocol):
    """uvicorn alone waits for ever for a request's head, of any size, and for a reply to be read."""

    def __init__(self, *args: Any, stall_seconds: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._stall_seconds = stall_seconds
        self._head_bytes = self._progress_due = 0
        self._reading: asyncio.TimerHandle | None = None
        self._writing: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._reading = self.loop.call_later(self.timeout_keep_alive, transport.close)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle and not self.cycle.response_complete:
            self._stop_timing_reads()
            self._head_bytes = self._progress_due = 0
            return
        # This is part of a head, or the rest of a body that has been refused. A trickle wins no more time.
        self._progress_due -= len(data)
        if self._progress_due <= 0:
            self._stop_timing_reads()
            self._reading = self.loop.call_later(self._stall_seconds, self.transport.close)
            self._progress_due = PROGRESS_BYTES
        if not self.cycle or self.cycle.scope is not self.scope:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self.send_400_response("The request's headers are too long.")

    def _stop_timing_reads(self) -> None:
        if self._reading:
            self._reading.cancel()
            self._reading = None

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if self.scope["method"] == "POST" and self.cycle and self.cycle.scope is self.scope:
            self.cycle.transport = _Corked(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        if not self.cycle.body:  # Added to empty bytes, a chunk is passed on; a bytearray copies it twice.
            self.cycle.body = b""  # type: ignore[assignment]
        super().on_body(body)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._writing = self.loop.call_later(self._stall_seconds, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._writing:
            self._writing.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        for timer in (self._reading, self._writing):
            if timer:
                timer.cancel()


class HttpServer(uvicorn.Server):
    """Stops by itself once a device is lost, so that a supervisor can start a fresh process."""

    def __init__(self, app: FastAPI) -> None:
        settings: Settings = app.state.settings
        connection: Any = functools.partial(_Connection, stall_seconds=settings.stall_seconds)
        app.state.sends_views = True
        config = uvicorn.Config(
            Gate.of(app),
            host=settings.http_host,
            port=settings.http_port,
            http=connection,
            ws="none",
            lifespan="on",
            timeout_keep_alive=settings.keep_alive_seconds,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        super().__init__(config)
        self._state = app.state
        self._connection = connection
        self.lost_device = False

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """uvloop accepts one connection for each listener in a turn of the loop, so this adds listeners.

        Turns are long under overload. With one listener, new callers and health checks would wait in the
        kernel's backlog for seconds while those already connected were answered.
        """
        await super().startup(sockets)
        loop = asyncio.get_running_loop()
        if isinstance(loop, asyncio.BaseEventLoop):  # The standard loop takes all that wait.
            return
        connect = functools.partial(self._connection, self.config, self.server_state, self.lifespan.state)
        for listener in [listener for server in self.servers for listener in server.sockets]:
            for _ in range(_ACCEPTS_PER_TURN - 1):
                twin = socket.fromfd(listener.fileno(), listener.family, listener.type)
                self.servers.append(await loop.create_server(connect, sock=twin, backlog=self.config.backlog))

    async def main_loop(self) -> None:
        # What exists by now stays for good. Without this, collections take a tenth of the time under load.
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        await super().main_loop()

    async def on_tick(self, counter: int) -> bool:
        self.lost_device = self._state.engine.failure is not None
        return await super().on_tick(counter) or self.lost_device
