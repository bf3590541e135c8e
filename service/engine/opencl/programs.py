"""Compiling kernels: away from the worker, and once for each key however many callers ask."""

import contextlib
import functools
import hashlib
import logging
import threading
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import pyopencl as cl
from pyopencl import invoker

from ..cl import source_of
from ..planning.device_info import DeviceInfo
from ..planning.limits import Limits
from ..planning.plan import Launch, ProgramKey
from ..planning.structs import pack_number
from ..planning.tensor import Buffer
from . import pocl
from .binaries import BinaryCache
from .compiler_pool import CompilerPool, count_processes, usable_cores
from .discovery import discover
from .faults import BuildError, is_out_of_memory

# Some compilers report their progress in the log of a successful build.
warnings.filterwarnings("ignore", category=cl.CompilerWarning)
logging.getLogger("pyopencl").setLevel(logging.WARNING)

# For every kernel object pyopencl writes a Python module, whose source then stays in `linecache` for good.
# One for each kernel's signature is enough.
invoker._generate_enqueue_and_set_args_module = functools.cache(invoker._generate_enqueue_and_set_args_module)


def build_options(key: ProgramKey) -> list[str]:
    return ["-cl-std=CL1.2", "-w", *(f"-D{name}={value}" for name, value in key.constants)]


# For a driver other than OpenCL that is to launch the programs. It is given a binary and its key.
Loader: TypeAlias = Callable[[bytes, ProgramKey], object]


@dataclass(frozen=True)
class Program:
    built: cl.Program
    max_group_size: int  # A kernel that needs many registers may allow less than its device does.
    fixes_group_size: bool  # By reqd_work_group_size.
    loaded: Any = None  # What the cache's Loader made of it.

    def group_size_for(self, launch: Launch) -> int:
        """A smaller group than was planned, if the kernel allows no more and can do with it."""
        if launch.group > self.max_group_size and self.fixes_group_size:
            allowed = f"the driver allows it {self.max_group_size}"
            raise BuildError(f"it needs work-groups of {launch.group}, and {allowed}")
        return min(launch.group, self.max_group_size)


@dataclass
class _Pending:
    future: Future[Program]
    requests: int = 0


class ProgramCache:
    """Least recently used out first, though a program is found for as long as anyone holds it."""

    def __init__(
        self, context: cl.Context, limits: Limits, binaries: BinaryCache | None, load: Loader | None = None
    ) -> None:
        self._load = load
        self.context = context
        self._device = device = context.devices[0]
        self._capacity = limits.max_programs
        self._binaries = binaries
        self._pending: dict[ProgramKey, _Pending] = {}
        self._recent: OrderedDict[ProgramKey, Program] = OrderedDict()
        self._alive: weakref.WeakValueDictionary[ProgramKey, Program] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()
        self._is_pocl = device.platform.name == pocl.PLATFORM
        self.compiles = 0  # From source, not from the disk.

        self.concurrency = min(usable_cores(), limits.max_compilers)
        self._threads = ThreadPoolExecutor(self.concurrency, "convpool-compile")
        processes = count_processes(device, self.concurrency)
        self._compilers = CompilerPool(device, processes) if processes else None

    def expect_first_compiles(self) -> None:
        """With nothing compiled on disk, the compilers start now, while the first model is being read."""
        if self._compilers and self._binaries and self._binaries.is_empty():
            for _ in range(self._compilers.size):
                self._threads.submit(self._compilers.warm_up)

    def find(self, launch: Launch) -> Program | None:
        """Its program, if that needs no compile."""
        with self._lock:
            return self._find(launch.program)

    def get(self, launch: Launch) -> Future[Program]:
        """Compiles begin in the order asked. The future is shared: `withdraw` it, and do not cancel it."""
        key = launch.program
        with self._lock:
            if program := self._find(key):
                found: Future[Program] = Future()
                found.set_result(program)
                return found
            if key not in self._pending:
                self._pending[key] = _Pending(self._threads.submit(self._compile_and_keep, launch))
            self._pending[key].requests += 1
            return self._pending[key].future

    def withdraw(self, launch: Launch, future: Future[Program]) -> None:
        """Takes back one `get`. A compile that has not begun is dropped once nobody wants it."""
        with self._lock:
            pending = self._pending.get(launch.program)
            if pending and pending.future is future:
                pending.requests -= 1
                if not pending.requests and future.cancel():
                    del self._pending[launch.program]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        if self._compilers:
            self._compilers.close()
        self._threads.shutdown()

    def _find(self, key: ProgramKey) -> Program | None:
        if program := self._alive.get(key):
            self._keep(key, program)
        return program

    def _keep(self, key: ProgramKey, program: Program) -> None:
        self._alive[key] = self._recent[key] = program
        self._recent.move_to_end(key)
        if len(self._recent) > self._capacity:
            self._recent.popitem(last=False)

    def _compile_and_keep(self, launch: Launch) -> Program:
        try:
            program = self._compile(launch)
            with self._lock:
                self._keep(launch.program, program)
            return program
        except cl.Error as error:
            if isinstance(error, BuildError) or is_out_of_memory(error):
                raise
            raise BuildError(str(error)) from None
        finally:
            with self._lock:
                del self._pending[launch.program]

    def _compile(self, launch: Launch) -> Program:
        program = self._build(launch.program)
        group = program.group_size_for(launch)  # It has to refuse now, while another variant can be chosen.
        if self._load:
            return replace(program, loaded=self._load(program.built.binaries[0], launch.program))
        self._launch_idle(program, launch, group)
        return program

    def _build(self, key: ProgramKey) -> Program:
        device, source, options = self._device, source_of(key.kernel), build_options(key)
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        identity = (device.platform.version, device.name, device.driver_version, options, source)
        name = hashlib.sha256(repr(identity).encode()).hexdigest()
        saved = self._binaries.load(name) if self._binaries else None
        if program := self._from_binary(saved, key.kernel, options):
            return program
        with self._lock:
            self.compiles += 1
        binary = self._compilers.compile(source, options) if self._compilers else None
        if not (program := self._from_binary(binary, key.kernel, options)):
            program, binary = self._open(source, key.kernel, options), None
        if self._binaries:
            self._binaries.store(name, binary or program.built.binaries[0])
        return program

    def _from_binary(self, binary: bytes | None, name: str, options: list[str]) -> Program | None:
        if binary:
            with contextlib.suppress(cl.Error):  # A driver may refuse a binary that it made itself.
                return self._open(binary, name, options)
        return None

    def _open(self, code: str | bytes, name: str, options: list[str]) -> Program:
        """Builds a source, or loads a binary, in this process."""
        context, device, queries = self.context, self._device, cl.kernel_work_group_info
        with pocl.building() if self._is_pocl else contextlib.nullcontext():
            built = (
                cl.Program(context, code) if isinstance(code, str) else cl.Program(context, [device], [code])
            )
            built.build(options)
            kernel = cl.Kernel(built, name)
            allowed = kernel.get_work_group_info(queries.WORK_GROUP_SIZE, device)
            required = kernel.get_work_group_info(queries.COMPILE_WORK_GROUP_SIZE, device)
            program = Program(built, allowed, any(required))
            if self._is_pocl:
                pocl.keep_while(program, built)
        return program

    def _launch_idle(self, program: Program, launch: Launch, group: int) -> None:
        """Some drivers finish compiling at the first launch. With an item count of 0 it touches no memory."""
        kernel = cl.Kernel(program.built, launch.program.kernel)
        unused = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, 4)
        for position, argument in enumerate((pack_number(0), *launch.arguments)):
            kernel.set_arg(position, unused if isinstance(argument, Buffer) else argument)
        cl.enqueue_nd_range_kernel(cl.CommandQueue(self.context), kernel, (group,), (group,)).wait()


def open_programs(
    info: DeviceInfo, limits: Limits, cache_dir: Path | None, load: Loader | None = None
) -> ProgramCache:
    binaries = BinaryCache(cache_dir / "programs", limits.max_cache_bytes) if cache_dir else None
    return ProgramCache(cl.Context([discover()[info]]), limits, binaries, load)
