"""Taking turns with peers, and checking that they computed the same thing."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from convpool._tensor import Array

Timer = Callable[[int], float]
_TURN_US = 20_000
_MIN_RUNS, _MAX_RUNS = 3, 200
CPU_PAUSE = 0.2  # ONNX Runtime's threads spin for nearly a tenth of a second after their last work.


def interleaved(timers: Mapping[str, Timer], rounds: int, pause: float) -> dict[str, float]:
    """Each one's median in microseconds. The pause lets the last one's threads stop spinning."""
    runs = {
        name: int(np.clip(_TURN_US / min(timer(2), timer(2)), _MIN_RUNS, _MAX_RUNS))
        for name, timer in timers.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            time.sleep(pause)
            timer(max(runs[name] // 4, 1))  # Wakes its threads and refills the caches.
            samples[name].append(timer(runs[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def within_turn(runs: int) -> Iterator[int]:
    """As `range`, for runs that take far longer than the time that they report: it ends with the turn."""
    end = time.perf_counter() + _TURN_US / 1e6
    return itertools.takewhile(lambda run: run < _MIN_RUNS or time.perf_counter() < end, range(runs))


def require_agreement(ours: Array, theirs: Array, what: str, tolerance: float | None = None) -> None:
    """By the norm of the difference. The default allows a few roundings in the tensors' own type."""
    allowed = tolerance or {"float32": 1e-5, "float16": 3e-3}[ours.dtype.name]
    reference = theirs.astype(np.float32, copy=False).reshape(ours.shape)
    error = np.linalg.norm(np.subtract(ours, reference, dtype=np.float32)) / np.linalg.norm(reference)
    if not error <= allowed:
        raise AssertionError(f"{what}: results differ by {error:.2g} of their norm, past {allowed}")
