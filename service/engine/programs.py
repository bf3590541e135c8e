"""Compiling kernels: away from the worker, and once per key however many callers ask."""

import functools
import hashlib
import os
import re
import threading
import warnings
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from importlib.resources import files

import pyopencl as cl

from .binaries import BinaryCache
from .plan import Launch, ProgramKey, record
from .tensor import Buffer

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)

# Some compilers report their progress in the log of a successful build.
warnings.filterwarnings("ignore", category=cl.CompilerWarning)


@functools.cache
def source_of(kernel: str) -> str:
    """With each header inlined once, so that drivers need no include path and their caches see every edit."""
    seen: set[str] = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = files(f"{__package__}.cl").joinpath(name).read_text(encoding="utf-8")
        return _INCLUDE.sub(lambda match: expand(match[1]), text)

    return expand(f"{kernel}.cl")


def _built(program: cl.Program, options: list[str]) -> cl.Program:
    program.build(options)
    return program


@dataclass(frozen=True)
class Program:
    built: cl.Program
    kernel: str
    max_group_size: int  # A kernel that needs many registers may allow less than its device does.

    def new_kernel(self) -> cl.Kernel:
        return cl.Kernel(self.built, self.kernel)


class ProgramCache:
    """Least recently used out first. A function keeps its own programs alive."""

    def __init__(self, context: cl.Context, capacity: int, binaries: BinaryCache | None) -> None:
        self._context = context
        self._device = context.devices[0]
        self._capacity = capacity
        self._binaries = binaries
        self._programs: OrderedDict[ProgramKey, Future[Program]] = OrderedDict()
        self._lock = threading.Lock()
        # Half the cores, so that compiling leaves the others to serve.
        self._compilers = ThreadPoolExecutor(max(1, (os.cpu_count() or 2) // 2), "convpool-compile")
        self.compiles = 0

    def get(self, launch: Launch) -> Future[Program]:
        """The future is shared between callers, so do not cancel it."""
        with self._lock:
            future = self._programs.get(launch.program)
            if future is None or (future.done() and future.exception()):
                future = self._programs[launch.program] = self._compilers.submit(self._compile, launch)
                self.compiles += 1
            self._programs.move_to_end(launch.program)
            if len(self._programs) > self._capacity:
                self._programs.popitem(last=False)
            return future

    def close(self) -> None:
        self._compilers.shutdown(cancel_futures=True)

    def _compile(self, launch: Launch) -> Program:
        built = self._build(launch.program)
        kernel = cl.Kernel(built, launch.program.kernel)
        allowed = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        self._launch_idle(kernel, launch, min(launch.group, allowed))
        return Program(built, launch.program.kernel, allowed)

    def _build(self, key: ProgramKey) -> cl.Program:
        device, source = self._device, source_of(key.kernel)
        options = ["-cl-std=CL1.2", *(f"-D{name}={value}" for name, value in key.constants)]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        if self._binaries is None:
            return _built(cl.Program(self._context, source), options)

        identity = (device.platform.version, device.name, device.driver_version, options, source)
        name = hashlib.sha256(repr(identity).encode()).hexdigest()
        if binary := self._binaries.load(name):
            return _built(cl.Program(self._context, [device], [binary]), options)
        built = _built(cl.Program(self._context, source), options)
        self._binaries.store(name, built.binaries[0])
        return built

    def _launch_idle(self, kernel: cl.Kernel, launch: Launch, group: int) -> None:
        """Some drivers finish compiling at the first launch. With an item count of 0 it touches no memory."""
        unused = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, 4)
        for position, argument in enumerate((record(0), *launch.arguments)):
            kernel.set_arg(position, unused if isinstance(argument, Buffer) else argument)
        queue = cl.CommandQueue(self._context)
        cl.enqueue_nd_range_kernel(queue, kernel, (group,), (group,)).wait()
