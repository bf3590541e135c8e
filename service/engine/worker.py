"""One thread per device, all taking jobs from one bounded queue."""

import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from convpool._tensor import Array

from .pool import Executables
from .refusals import unavailable
from .runner import Runner, elapsed_us


@dataclass(frozen=True)
class LaunchTime:
    step: str
    kernel: str
    kernel_us: float


@dataclass(frozen=True)
class Result:
    outputs: Mapping[str, Array]
    device: str
    kernels: list[str]
    kernel_us: float
    queue_seconds: float
    run_seconds: float
    profile: list[LaunchTime] | None


@dataclass(eq=False)
class Job:
    executables: Executables
    inputs: Mapping[str, Array]
    profile: bool = False
    future: Future[Result] = field(default_factory=Future)
    queued_at: float = field(default_factory=time.perf_counter)


class Workers:
    def __init__(self, runners: Sequence[Runner], max_queue: int) -> None:
        self.runners = runners
        self._max_queue = max_queue
        self._jobs: deque[Job] = deque()
        self._changed = threading.Condition()
        self._closing = False
        self._threads = [
            threading.Thread(target=self._serve, args=(index,), name=f"convpool-worker-{index}", daemon=True)
            for index in range(len(runners))
        ]
        for thread in self._threads:
            thread.start()

    @property
    def depth(self) -> int:
        return len(self._jobs)

    def submit(self, job: Job) -> Future[Result]:
        """Cancelling the future drops a job that has not begun."""
        with self._changed:
            if self._closing:
                raise unavailable("the service is shutting down")
            if len(self._jobs) >= self._max_queue:
                raise unavailable(f"the queue is full, at its limit of {self._max_queue} (max_queue)")
            self._jobs.append(job)
            self._changed.notify()
        return job.future

    def close(self) -> None:
        """Finishes what was accepted."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _serve(self, index: int) -> None:
        # No job is named here, or its tensors would stay in memory while the worker idles.
        while self._serve_one(index):
            pass

    def _serve_one(self, index: int) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._closing)
            if not self._jobs:
                return False
            job = self._jobs.popleft()
        if job.future.set_running_or_notify_cancel():
            try:
                job.future.set_result(self._run(index, job))
            except Exception as error:
                job.future.set_exception(error)
        return True

    def _run(self, index: int, job: Job) -> Result:
        runner, executable, started = self.runners[index], job.executables[index], time.perf_counter()
        outcome = runner.run(executable, job.inputs)
        profile = None
        if job.profile:
            launches = zip(executable.plan.launches, outcome.events, strict=True)
            profile = [
                LaunchTime(launch.step, launch.name, elapsed_us(event, event)) for launch, event in launches
            ]
        return Result(
            outputs=outcome.outputs,
            device=runner.device.info.name,
            kernels=executable.kernel_names,
            kernel_us=outcome.kernel_us,
            queue_seconds=started - job.queued_at,
            run_seconds=time.perf_counter() - started,
            profile=profile,
        )
