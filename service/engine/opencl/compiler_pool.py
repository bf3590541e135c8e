"""A device's compiler processes, which build side by side."""

import os
import queue
from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from . import intel, pocl
from .compiler_process import CompilerProcess

_NVIDIA_CONTEXT_BYTES = 2**29  # Of the GPU's memory, as measured on an H100.
_GPU_MEMORY_SHARE = 1 / 16
_EMPTY_SOURCE = "\n"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_processes(device: cl.Device, wanted: int) -> int:
    """Zero where the server's own process has to compile."""
    if device.platform.name == "Oclgrind":  # It has to see the source in the process that it simulates.
        return 0
    if device.platform.name != "NVIDIA CUDA":
        return wanted
    affordable = int(device.global_mem_size * _GPU_MEMORY_SHARE) // _NVIDIA_CONTEXT_BYTES
    return min(wanted, affordable) if affordable > 1 else 0


class CompilerPool:
    """Any thread may compile. A process starts only when all the running ones are busy."""

    def __init__(self, device: cl.Device, size: int) -> None:
        self.size = size
        self._is_intel = device.platform.name == intel.PLATFORM
        self._empty_program: bytes | None = None
        self._processes = [CompilerProcess(device, pocl.new_compiler_folder()) for _ in range(size)]
        self._idle: queue.LifoQueue[CompilerProcess] = queue.LifoQueue()  # The warmest is next.
        for process in self._processes:
            self._idle.put(process)

    def compile(self, source: str, options: list[str]) -> bytes:
        """Empty if a child cannot open the device, as when a GPU is full or admits only one process."""
        with self._idle_process() as process:
            binary = process.compile(source, options)
            if not (binary and self._is_intel):
                return binary
            self._empty_program = self._empty_program or process.compile(_EMPTY_SOURCE, [])
            return intel.with_bitcode_of(self._empty_program, binary)

    def warm_up(self) -> None:
        with self._idle_process() as process:
            self._empty_program = process.compile(_EMPTY_SOURCE, [])

    def close(self) -> None:
        for process in self._processes:
            process.close()

    @contextmanager
    def _idle_process(self) -> Iterator[CompilerProcess]:
        process = self._idle.get()
        try:
            yield process
        finally:
            self._idle.put(process)
