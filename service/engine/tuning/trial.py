"""Timing a plan on its device, for the tuner and the benchmarks."""

import itertools
import statistics
import time
from collections.abc import Mapping

import numpy as np

from convpool import StatusError
from convpool._tensor import Array

from ..graph.definition import Definition
from ..opencl.faults import DRIVER_ERRORS
from ..planning.plan import Plan
from ..planning.tensor import FLOATS, TensorInfo
from ..runtime.device import Device
from ..runtime.executable import Executable
from ..runtime.runner import Runner

REFUSALS = (*DRIVER_ERRORS, StatusError)  # Of a plan that does not build, or does not fit in memory.
ROUNDS = 5
_TURN_US = 3000
_BEYOND_GPU_CACHE = 2**28
_MAX_COPIES = 16


def _random(rng: np.random.Generator, info: TensorInfo) -> Array:
    if info.dtype in FLOATS:
        return (rng.random(info.shape, np.float32) * 2 - 1).astype(info.dtype)
    return rng.integers(-128, 128, info.shape).astype(info.dtype)


def random_inputs(definition: Definition, batch: int) -> dict[str, Array]:
    rng = np.random.default_rng(0)
    return {name: _random(rng, info.with_batch(batch)) for name, info in definition.inputs.items()}


class Trial:
    """Runs the plan once for `outputs`, and then launches it as often as asked, with no transfers.

    With `cold`, a GPU's launches take turns on enough copies of the tensors that none stays in its cache.
    """

    def __init__(
        self,
        device: Device,
        plan: Plan,
        inputs: Mapping[str, Array],
        *,
        cold: bool = False,
        poison: int | None = None,
    ) -> None:
        self._is_cpu, self._inputs = device.info.is_cpu, inputs
        first, runner = Executable(device, plan), Runner(device, poison=poison)
        self._copies = [(runner, first)]
        if cold and not self._is_cpu:
            extra = min(_BEYOND_GPU_CACHE // first.memory.total_bytes + 1, _MAX_COPIES)
            self._copies += [
                (Runner(device, queue=runner.queue), Executable(device, plan)) for _ in range(extra)
            ]
        self._outcomes = [runner.run(executable, inputs) for runner, executable in self._copies]
        self.outputs = self._outcomes[0].outputs

    def profile(self) -> list[float]:
        """Runs it again, for each launch's own microseconds."""
        runner, executable = self._copies[0]
        self._outcomes[0] = runner.run(executable, self._inputs, profile=True)
        return self._outcomes[0].launch_us

    def runs_in_turn(self) -> int:
        """How many to time at once, where trials take turns."""
        return int(np.clip(_TURN_US / max(self.microseconds(2), 1), 3, 50))

    def microseconds_in_a_row(self, runs: int) -> float:
        """One run, on a GPU, where all the copies are replayed together and so share the cost of a launch."""
        queue, times = self._copies[0][0].queue, []
        replay = queue.record([kernel for _, each in self._copies for kernel in each.kernels])
        for _ in range(max(runs // len(self._copies), 3)):
            events = replay()
            queue.finish()
            times.append(queue.elapsed_us(events[0], events[-1]))
        return statistics.median(times) / len(self._copies)

    def microseconds(self, runs: int) -> float:
        """One run: on a GPU the median by events, on a CPU the mean by the clock, with a wait for each."""
        started, queue = time.perf_counter(), self._copies[0][0].queue
        turns = itertools.islice(itertools.cycle(self._copies), runs)
        at_once, times = 1 if self._is_cpu or queue.reuses_events else runs, []
        while launched := [runner.launch(each) for runner, each in itertools.islice(turns, at_once)]:
            queue.finish()
            if not self._is_cpu:
                times += [queue.elapsed_us(events[0], events[-1]) for events in launched]
        return (time.perf_counter() - started) / runs * 1e6 if self._is_cpu else statistics.median(times)
