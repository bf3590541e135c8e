"""Other runtimes, each in a process of its own, since spinning thread pools steal each other's cores."""

import importlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple
from unittest.mock import patch

from convpool._tensor import Array


class Prepared(NamedTuple):
    """What a peer's module makes of a case."""

    output: Array  # NHWC, with bias and activation, to compare with ours.
    microseconds: Callable[[int], float]  # The time of one of so many runs.


def by_the_clock(run: Callable[[], object]) -> Callable[[int], float]:
    def microseconds(runs: int) -> float:
        started = time.perf_counter()
        for _ in range(runs):
            run()
        return (time.perf_counter() - started) / runs * 1e6

    return microseconds


def one_by_one(timer: Callable[[int], float]) -> Callable[[int], float]:
    """The median of single runs. A mean would count a busy host's stalls, which a median leaves out."""
    return lambda runs: statistics.median(timer(1) for _ in range(runs))


_current: list[Prepared] = []


def _prepare(module: str, function: str, arguments: tuple[Any, ...]) -> Array:
    _current.clear()
    _current.append(getattr(importlib.import_module(f"{__name__}.{module}"), function)(*arguments))
    return _current[0].output


def _microseconds(runs: int) -> float:
    return _current[0].microseconds(runs)


class Peer:
    """Holds one prepared case at a time."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        # Otherwise glibc returns each large result to the system, and the peer pays its page faults again.
        with patch.dict(os.environ, MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**33)):
            self._process.submit(os.getpid).result()  # Starts the process.

    def prepare(self, function: str, *arguments: Any) -> Array:
        return self._process.submit(_prepare, self._module, function, arguments).result()

    def microseconds(self, runs: int) -> float:
        return self._process.submit(_microseconds, runs).result()
