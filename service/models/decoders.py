"""Processes that decode pictures while many arrive at once.

Pillow lets go of Python's lock, but takes it back a dozen times for each picture. So threads spend their time
handing it to each other and to the event loop, and eight are no faster than four.
"""

import asyncio
import logging
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from convpool._pictures import Fitted, Recipe

from ..engine.opencl.compiler_pool import usable_cores
from ..engine.runtime.shared_work import start_task

log = logging.getLogger(__name__)
_SCRIPT = Path(__file__).with_name("decoder_script.py")
_CROWD = 4  # With so many pictures waiting for threads or on them, the processes start.
_LEAST_CORES = 4  # Fewer are kept busy by threads too.
_IDLE_SECONDS = 60
_LARGEST_FILE = 2**23  # Sending a file copies it on the event loop.
_READ_AHEAD = 2**22


class _Decoder:
    def __init__(
        self, process: subprocess.Popen[bytes], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._process, self._reader, self._writer = process, reader, writer

    @classmethod
    async def start(cls) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_connection(sock=ours, limit=_READ_AHEAD)
            try:
                # Ctrl-C is for the server, which has to drain. NumPy would start a thread for each core.
                process = subprocess.Popen(
                    [sys.executable, "-P", _SCRIPT],
                    stdin=theirs.fileno(),
                    env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                    process_group=0,
                )
            except OSError:
                writer.close()
                raise
        return cls(process, reader, writer)

    async def receive(self) -> bytes:
        return await self._reader.readexactly(int.from_bytes(await self._reader.readexactly(8)))

    async def fit(self, recipe: Recipe, data: bytes) -> Fitted | None:
        if self._writer.is_closing():
            raise EOFError
        request = pickle.dumps((recipe, data))
        self._writer.write(len(request).to_bytes(8) + request)
        fitted: Fitted | None = pickle.loads(await self.receive())
        return fitted

    def close(self) -> None:
        self._writer.close()
        self._process.kill()
        self._process.wait()


class Decoders:
    """They only ever save time: whatever they do not decode is left to a thread. For one event loop."""

    def __init__(self, most: int) -> None:
        self._size = min(most, usable_cores())  # Fewer than there are threads would slow large pictures.
        self._may_start = most > 0 and usable_cores() >= _LEAST_CORES and os.name == "posix"
        self._running: list[_Decoder] = []
        self._idle: asyncio.Queue[_Decoder | None] | None = None  # While they serve.
        self._keeper: asyncio.Future[None] | None = None
        self._on_threads = self._served = 0

    async def fit(self, recipe: Recipe, data: bytes) -> Fitted | None:
        if (idle := self._idle) is None or len(data) > _LARGEST_FILE:
            return None
        self._served += 1
        if (decoder := await idle.get()) is None:
            idle.put_nowait(None)  # For the next in line.
            return None
        # A caller who leaves must not leave a reply unread.
        return await asyncio.shield(start_task(self._take_turn(idle, decoder, recipe, data)))

    @contextmanager
    def left_to_a_thread(self) -> Iterator[None]:
        self._on_threads += 1
        if self._on_threads >= _CROWD and self._may_start and not self._keeper:
            self._keeper = start_task(self._keep())
        try:
            yield
        finally:
            self._on_threads -= 1

    def close(self) -> None:
        self._may_start = False
        self._stop()

    async def _take_turn(
        self, idle: asyncio.Queue[_Decoder | None], decoder: _Decoder, recipe: Recipe, data: bytes
    ) -> Fitted | None:
        try:
            fitted = await decoder.fit(recipe, data)
        except (OSError, EOFError):
            if idle is self._idle:
                log.warning("A process that decodes pictures has ended, so threads take over")
                self._stop()
            return None
        idle.put_nowait(decoder)
        return fitted

    async def _keep(self) -> None:
        """Starts them, and ends them once no picture has come for a while."""
        idle: asyncio.Queue[_Decoder | None] = asyncio.Queue()
        try:
            for _ in range(self._size):
                self._running.append(await _Decoder.start())
            for decoder in self._running:
                await decoder.receive()
                idle.put_nowait(decoder)
        except (OSError, EOFError) as error:
            log.warning("Pictures stay on threads, since no process would start for them: %r", error)
            self.close()
            return
        self._idle, served = idle, -1
        while served != self._served:
            served = self._served
            await asyncio.sleep(_IDLE_SECONDS)
        self._stop()

    def _stop(self) -> None:
        if self._keeper:
            self._keeper.cancel()
        if self._idle:
            self._idle.put_nowait(None)
        for decoder in self._running:
            decoder.close()
        self._running, self._idle, self._keeper = [], None, None
