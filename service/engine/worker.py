"""One thread per device, all taking jobs from one bounded queue."""

import asyncio
import contextlib
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from convpool._tensor import Array

from .caller import Caller
from .pool import Executables
from .refusals import too_late, unavailable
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
    profile: bool
    caller: Caller
    future: asyncio.Future[Result]
    queued_at: float = field(default_factory=time.perf_counter)

    def finish(self, outcome: Result | Exception) -> None:
        """For the worker's thread."""
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
            self.future.get_loop().call_soon_threadsafe(self._settle, outcome)

    def _settle(self, outcome: Result | Exception) -> None:
        if self.future.cancelled():
            return
        if isinstance(outcome, Exception):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


class Workers:
    def __init__(self, runners: Sequence[Runner], max_queue: int) -> None:
        self.runners = runners
        self._max_queue = max_queue
        self._jobs: deque[Job] = deque()
        self._changed = threading.Condition()
        self._closing = False
        self._in_use = [threading.Lock() for _ in runners]
        self._threads = [
            threading.Thread(target=self._serve, args=(index,), name=f"convpool-worker-{index}", daemon=True)
            for index in range(len(runners))
        ]
        for thread in self._threads:
            thread.start()

    @property
    def depth(self) -> int:
        return len(self._jobs)

    def check_room(self) -> None:
        if self._closing:
            raise unavailable("the service is shutting down")
        if len(self._jobs) >= self._max_queue:
            raise unavailable(f"the queue is full, at its limit of {self._max_queue} (max_queue)")

    async def run(
        self, executables: Executables, inputs: Mapping[str, Array], profile: bool, caller: Caller
    ) -> Result:
        """Cancelling this takes a job that has not begun out of the queue."""
        job = Job(executables, inputs, profile, caller, asyncio.get_running_loop().create_future())
        with self._changed:
            self.check_room()
            self._jobs.append(job)
            self._changed.notify()
        try:
            return await job.future
        except asyncio.CancelledError:
            with self._changed, contextlib.suppress(ValueError):
                self._jobs.remove(job)
            raise

    def release_scratch(self) -> None:
        """Waits for the jobs that are running."""
        for runner, in_use in zip(self.runners, self._in_use, strict=True):
            with in_use:
                runner.release_scratch()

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
        if time.monotonic() > job.caller.deadline:
            job.finish(too_late())
            return True
        job.caller.begun = True
        try:
            with self._in_use[index]:
                job.finish(self._run(index, job))
        except Exception as error:
            job.finish(error)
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
