"""The threads on which models are read and pictures decoded: apart, so that neither delays the other."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from .decoders import Decoders

P = ParamSpec("P")
T = TypeVar("T")
_MOST_DECODING_THREADS = 8


class Pool:
    def __init__(self, size: int, name: str) -> None:
        self.turn = asyncio.Semaphore(size)  # For work that reserves memory only when its thread is free.
        self._executor = ThreadPoolExecutor(size, f"convpool-{name}")

    async def run(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Cancelling this drops the work, unless it has begun."""
        return await asyncio.wrap_future(self._executor.submit(work, *args, **kwargs))

    async def run_to_the_end(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Cancelling this takes effect once the work has ended, so what was reserved for it stays so."""
        running = asyncio.wrap_future(self._executor.submit(work, *args, **kwargs))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.gather(running, return_exceptions=True)
            raise

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


class Threads:
    def __init__(self, max_decoders: int) -> None:
        # Importing is mostly Python, so more threads would only take the interpreter from requests.
        self.loading = Pool(1, "load")
        self.importing = Pool(1, "import")
        self.decoding = Pool(min(_MOST_DECODING_THREADS, os.cpu_count() or 1), "decode")
        self.decoders = Decoders(max_decoders)

    def close(self) -> None:
        for pool in (self.loading, self.importing, self.decoding):
            pool.close()
        self.decoders.close()
