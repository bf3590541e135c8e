"""The device interface of runtime/interface.py, on OpenCL."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl

from convpool._tensor import Array

from ..planning.device_info import DeviceInfo
from ..planning.limits import Limits
from ..planning.plan import Launch, ceil_div
from ..planning.structs import pack_number
from ..planning.tensor import Buffer
from . import replay
from .programs import Program, open_programs

Memory: TypeAlias = cl.Buffer
Event: TypeAlias = cl.Event

_FLAGS = cl.mem_flags


class Kernel:
    def __init__(self, launch: Launch, program: Program) -> None:
        self.launch = launch
        self.program = program
        self.handle = cl.Kernel(program.built, launch.program.kernel)
        self.group_size = program.group_size_for(launch)
        self.groups = ceil_div(launch.items, self.group_size)
        self.sizes = (self.groups * self.group_size,), (self.group_size,)
        self.buffer_arguments: list[tuple[int, Buffer]] = []
        for position, argument in enumerate((pack_number(launch.items), *launch.arguments)):
            if isinstance(argument, Buffer):
                self.buffer_arguments.append((position, argument))
            else:
                self.handle.set_arg(position, argument)

    def set_buffer(self, position: int, memory: Memory) -> None:
        self.handle.set_arg(position, memory)


class Queue:
    reuses_events = False

    def __init__(self, context: cl.Context) -> None:
        self.handle = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def upload(self, target: Memory, source: Array, after: Sequence[Event] | None = None) -> Event:
        return cl.enqueue_copy(self.handle, target, source, is_blocking=False, wait_for=after)

    def download(self, target: Array, source: Memory) -> Event:
        return cl.enqueue_copy(self.handle, target, source, is_blocking=False)

    def copy(self, target: Memory, source: Memory, size: int, after: Sequence[Event]) -> Event:
        return cl.enqueue_copy(self.handle, target, source, byte_count=size, wait_for=after)

    def launch(self, kernels: Sequence[Kernel]) -> list[Event]:
        enqueue, queue = cl.enqueue_nd_range_kernel, self.handle
        return [enqueue(queue, kernel.handle, *kernel.sizes) for kernel in kernels]

    def record(self, kernels: Sequence[Kernel]) -> Callable[[], list[Event]]:
        return replay.record(self.handle, [(kernel.handle, *kernel.sizes) for kernel in kernels])

    def launch_slice(self, kernel: Kernel, first_group: int, groups: int) -> Event:
        size = kernel.group_size
        return cl.enqueue_nd_range_kernel(
            self.handle, kernel.handle, (groups * size,), (size,), (first_group * size,)
        )

    def elapsed_us(self, first: Event, last: Event) -> float:
        start: Any = first.get_profiling_info(cl.profiling_info.START)
        end: Any = last.get_profiling_info(cl.profiling_info.END)
        return float(end - start) / 1000

    def flush(self) -> None:
        self.handle.flush()

    def finish(self) -> None:
        self.handle.finish()

    def allocate_pinned(self, size: int) -> Array:
        memory = cl.Buffer(self.handle.context, _FLAGS.READ_WRITE | _FLAGS.ALLOC_HOST_PTR, size)
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        mapped: Array = cl.enqueue_map_buffer(self.handle, memory, access, 0, (size,), np.dtype(np.uint8))[0]
        return mapped


class Context:
    def __init__(self, info: DeviceInfo, limits: Limits, cache_dir: Path | None) -> None:
        self.programs = open_programs(info, limits, cache_dir)
        self.handle = self.programs.context
        # For `responds`. They are allocated now, since memory may be short when they are needed.
        self._probe_queue, self._probe_memory = self.new_queue(), self.allocate(4)
        self._probe_queue.upload(self._probe_memory, np.zeros(4, np.uint8)).wait()

    def new_queue(self) -> Queue:
        return Queue(self.handle)

    def new_kernel(self, launch: Launch, program: Program) -> Kernel:
        return Kernel(launch, program)

    def allocate(self, size: int) -> Memory:
        return cl.Buffer(self.handle, _FLAGS.READ_WRITE, size)

    def wrap(self, array: Array) -> Memory:
        return cl.Buffer(self.handle, _FLAGS.READ_WRITE | _FLAGS.USE_HOST_PTR, hostbuf=array)

    def responds(self) -> bool:
        try:
            self._probe_queue.download(np.empty(4, np.uint8), self._probe_memory).wait()
        except cl.Error:
            return False
        return True

    def close(self) -> None:
        self.programs.close()
