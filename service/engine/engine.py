"""The way of a request: validate, find or configure the function, queue, run."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from convpool._codec import WireTensor

from .definition import Definition
from .device import Device
from .executable import Executable
from .host_memory import HostMemory
from .limits import Limits
from .plan import Plan
from .pool import Executables, Function, FunctionPool
from .refusals import not_found, show, unavailable
from .runner import Runner
from .worker import Job, Result, Workers

P = ParamSpec("P")
T = TypeVar("T")

_BATCH_SIZES_KEPT = 8


class Engine:
    """Its methods belong to one event loop, on which they neither compute nor wait for OpenCL.

    A function is configured on every device, so that whichever worker is free can run it.
    """

    def __init__(self, devices: Sequence[Device], limits: Limits) -> None:
        self.devices = devices
        self.host = HostMemory(next((device.context for device in devices if not device.info.is_cpu), None))
        smallest = min(device.info.memory_bytes for device in devices)
        self.pool = FunctionPool(
            limits.max_functions, int(limits.pool_memory_share * smallest) * len(devices)
        )
        self.workers = Workers([Runner(device, self.host) for device in devices], limits.max_queue)
        # These threads never wait for a compile, so a function that needs none is not held up by one.
        self._helpers = ThreadPoolExecutor(4, "convpool-configure")
        self._configuring: dict[str, asyncio.Future[Function]] = {}

    def close(self) -> None:
        self.workers.close()
        self._helpers.shutdown()
        for device in self.devices:
            device.close()
        self.host.close()

    async def aside(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs `work` off the event loop."""
        return await asyncio.wrap_future(self._helpers.submit(work, *args, **kwargs))

    async def validate(self, definition: Definition, batch: int = 1) -> list[Plan]:
        """A plan for each device, or the refusal that a run would meet."""
        return await self.aside(
            lambda: [definition.fill(device.new_plan(), batch) for device in self.devices]
        )

    def find(self, id: str) -> Function:
        if function := self.pool.get(id):
            return function
        raise not_found("id", f"no function {show(id)} is in the pool; send its definition with the run")

    async def obtain(self, definition: Definition) -> tuple[Function, bool]:
        """The function, and whether the pool had it. One that the pool has no room for can still be run."""
        if function := self.pool.get(definition.id):
            return function, True
        if definition.id not in self._configuring:
            task = self._configuring[definition.id] = _shared(self._configure(definition))
            task.add_done_callback(lambda _: self._configuring.pop(definition.id))
        return await asyncio.shield(self._configuring[definition.id]), False

    async def create(self, definition: Definition) -> Function:
        """Like `obtain`, for a caller who will come back with only the id."""
        function, _ = await self.obtain(definition)
        if not self.pool.get(definition.id) and not self.pool.add(function):
            raise unavailable(
                "the pool is full of functions that are in use (max_functions, pool_memory_share)"
            )
        return function

    async def run(
        self, function: Function, tensors: Mapping[str, WireTensor], *, profile: bool = False
    ) -> Result:
        arrays, batch = function.definition.match(tensors)
        function.users += 1
        try:
            executables = function.base if batch == 1 else await self._for_batch(function, batch)
            return await asyncio.wrap_future(self.workers.submit(Job(executables, arrays, profile)))
        finally:
            function.users -= 1

    async def _configure(self, definition: Definition) -> Function:
        executables = await self._prepare(definition, 1)
        holdings = {
            (index, digest): size
            for index, executable in enumerate(executables)
            for digest, size in executable.memory.constant_bytes.items()
        }
        optimized = all(executable.plan.optimized for executable in executables)
        function = Function(definition, executables[0].plan.outputs, optimized, holdings, executables)
        self.pool.add(function)
        return function

    async def _for_batch(self, function: Function, batch: int) -> Executables:
        """Another batch size is planned anew, and shares the programs and the constants."""
        batches = function.batches
        if batch not in batches:
            batches[batch] = _shared(self._prepare(function.definition, batch))
        batches.move_to_end(batch)
        preparing = batches[batch]
        if len(batches) > _BATCH_SIZES_KEPT:
            batches.popitem(last=False)
        try:
            return await asyncio.shield(preparing)
        except Exception:
            batches.pop(batch, None)
            raise

    async def _prepare(self, definition: Definition, batch: int) -> Executables:
        planned = list(zip(self.devices, await self.validate(definition, batch), strict=True))
        compiling = {
            device.programs.get(launch)
            for device, plan in planned
            for launch in (*plan.preparation, *plan.launches)
        }
        for program in compiling:
            await asyncio.shield(asyncio.wrap_future(program))
        return await self.aside(lambda: tuple(Executable(device, plan) for device, plan in planned))


def _shared(work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    """A task that several requests may wait for, and whose failure is no news if they have all gone."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task
