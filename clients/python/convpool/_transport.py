"""Getting a request's bytes to the socket, and the reply's from it, with as few copies as possible."""

import http.client
import socket
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx

from ._msgpack import Chunk

_SLICE = 1 << 18  # What is copied goes in slices that stay in the processor's cache.
_MAX_IDLE = 32


class Upload(httpx.SyncByteStream, httpx.AsyncByteStream):
    """A body that refers to the caller's arrays."""

    def __init__(self, pieces: list[Chunk]) -> None:
        self.pieces = pieces

    def __iter__(self) -> Iterator[bytes]:
        for piece in self.pieces:
            for start in range(0, len(piece), _SLICE):
                yield bytes(piece[start : start + _SLICE])

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self:
            yield piece


@contextmanager
def _raising(timeout: type[httpx.TransportError], failure: type[httpx.TransportError]) -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise timeout(str(error)) from error
    except http.client.HTTPException as error:
        raise httpx.RemoteProtocolError(str(error)) from error
    except OSError as error:
        raise failure(str(error)) from error


def _is_quiet(connection: socket.socket) -> bool:
    """Anything to read on an idle connection is the server's closing it."""
    connection.setblocking(False)
    try:
        connection.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class _Download(httpx.SyncByteStream):
    """Each chunk is a view of one buffer, and holds only until the next is asked for."""

    def __init__(
        self,
        transport: "DirectTransport",
        connection: http.client.HTTPConnection,
        reply: http.client.HTTPResponse,
    ) -> None:
        self._transport, self._connection, self._reply = transport, connection, reply
        self._is_complete = False

    def __iter__(self) -> Iterator[Any]:
        buffer = memoryview(bytearray(min(self._reply.length or _SLICE, _SLICE)))
        with _raising(httpx.ReadTimeout, httpx.ReadError):
            while count := self._reply.readinto(buffer):
                yield buffer[:count]
        if self._reply.length:
            raise httpx.RemoteProtocolError(f"the connection closed {self._reply.length} bytes too soon")
        self._is_complete = True

    def close(self) -> None:
        self._reply.close()
        if self._is_complete and self._connection.sock and len(self._transport.idle) < _MAX_IDLE:
            self._transport.idle.append(self._connection)
        else:
            self._connection.close()


class DirectTransport(httpx.BaseTransport):
    """Plain HTTP to one server, on the standard library's client, which sends from and reads into our memory.

    httpx's own transport copies a body three times in each direction. Safe to share between threads.
    """

    def __init__(self) -> None:
        self.idle: deque[http.client.HTTPConnection] = deque()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        connection = self._connect(request.url, request.extensions["timeout"]["read"])
        try:
            with _raising(httpx.WriteTimeout, httpx.WriteError):
                connection.putrequest(request.method, request.url.raw_path.decode(), True, True)
                for name, value in request.headers.raw:
                    connection.putheader(name, value)
                with suppress(ConnectionError):  # A server that refuses early has still sent its reason.
                    connection.endheaders()
                    for piece in request.stream.pieces if isinstance(request.stream, Upload) else ():
                        connection.send(piece)
            with _raising(httpx.ReadTimeout, httpx.ReadError):
                reply = connection.getresponse()
        except BaseException:
            connection.close()
            raise
        # Given text, httpx would take only ASCII.
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in reply.getheaders()]
        return httpx.Response(reply.status, headers=headers, stream=_Download(self, connection, reply))

    def close(self) -> None:
        while self.idle:
            self.idle.pop().close()

    def _connect(self, url: httpx.URL, timeout: float | None) -> http.client.HTTPConnection:
        with suppress(IndexError):
            while not _is_quiet((connection := self.idle.pop()).sock):
                connection.close()
            connection.sock.settimeout(timeout)
            return connection
        connection = http.client.HTTPConnection(url.host, url.port or 80, timeout)
        with _raising(httpx.ConnectTimeout, httpx.ConnectError):
            connection.connect()
        return connection
