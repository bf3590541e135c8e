"""Compiling in a child process, which hands back a binary.

A driver's compiler may crash, hang or leak, and PoCL's holds a lock that every launch in its process needs.
None of that reaches the server from a child. Loading the finished binary takes milliseconds.
"""

import contextlib
import os
import pickle
import shutil
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import pyopencl as cl

from .faults import BuildError

_SCRIPT = Path(__file__).with_name("compiler_script.py")
_BUILDS_PER_PROCESS = 64  # A driver's memory grows with each build, and so does PoCL's folder.
_LONGEST_BUILD_SECONDS = 300  # Far beyond any honest build, even on a small and busy machine.


class CompilerProcess:
    """It starts when it is needed, and ends when it is idle, or with this process.

    One thread at a time may compile, and any may close it.
    """

    def __init__(self, device: cl.Device, pocl_folder: Path | None) -> None:
        """`pocl_folder` may be emptied. Without one, PoCL chooses its own."""
        twins = [other for other in device.platform.get_devices() if other.name == device.name]
        self._device = device.platform.name, device.name, twins.index(device)
        self._pocl_folder = pocl_folder
        self._process: subprocess.Popen[bytes] | None = None
        self._builds = 0
        self._closed = False
        self._lock = threading.Lock()

    def compile(self, source: str, options: list[str]) -> bytes:
        reply = None
        if self._process and self._builds < _BUILDS_PER_PROCESS:
            reply = self._ask(self._process, source, options)
        if reply is None:  # A process that was already there may have just ended, idle.
            process = self._restart()
            if (reply := self._ask(process, source, options)) is None:
                raise BuildError(f"the compiler crashed (status {process.returncode})")
        if isinstance(reply, str):
            raise BuildError(reply)
        return reply

    def close(self) -> None:
        """A build that is under way fails."""
        with self._lock:
            self._closed = True
            self._stop()

    def _ask(self, process: subprocess.Popen[bytes], source: str, options: list[str]) -> bytes | str | None:
        """A binary, or the reason why there is none, or None if the process ended without an answer."""
        assert process.stdin
        assert process.stdout
        self._builds += 1
        try:
            pickle.dump((self._device, source, options, _LONGEST_BUILD_SECONDS), process.stdin)
            process.stdin.flush()
            reply: bytes | str = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            _end(process)
            return None
        return reply

    def _restart(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise RuntimeError("the device was closed")
            self._stop()
            variables = {"OPENBLAS_NUM_THREADS": "1"}  # NumPy would start a thread for each core.
            variables |= {"POCL_CACHE_DIR": str(self._pocl_folder)} if self._pocl_folder else {}
            self._process = subprocess.Popen(
                [sys.executable, "-P", _SCRIPT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | variables,
                # Ctrl-C is for the server, which may still need a compile to drain. A session of its own
                # would do that too, but Linux weighs niceness only within one.
                process_group=0,
            )
            self._end_process = weakref.finalize(self, _end, self._process)
            return self._process

    def _stop(self) -> None:
        if self._process:
            self._end_process()
        if self._pocl_folder:
            shutil.rmtree(self._pocl_folder, ignore_errors=True)
        self._process, self._builds = None, 0


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError), process:
        process.kill()
    process.wait()
