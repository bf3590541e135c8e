"""The child of compiler_process.py. It imports nothing of convpool, so that it starts quickly.

Requests and replies are pickled, on its standard input and output. A reply is a binary, or an error's text.
The binary is empty if the device cannot be opened here.
"""

import functools
import os
import pickle
import queue
import sys
import threading
import warnings
from typing import NoReturn

import pyopencl as cl

_IDLE_SECONDS = 60
_NICENESS = 5  # Compilers may fill every core. Warm requests go first, and still leave them a quarter.


@functools.cache
def _context_of(platform_name: str, device_name: str, number: int) -> cl.Context | None:
    """`number` tells devices of one name apart."""
    try:
        platforms = [platform for platform in cl.get_platforms() if platform.name == platform_name]
        devices = [device for platform in platforms for device in platform.get_devices()]
        return cl.Context([[device for device in devices if device.name == device_name][number]])
    except (cl.Error, IndexError):
        return None


def _build(device: tuple[str, str, int], source: str, options: list[str]) -> bytes | str:
    if (context := _context_of(*device)) is None:
        return b""
    try:
        program = cl.Program(context, source)
        program.build(options)
    except cl.Error as error:
        return str(error)
    return bytes(program.binaries[0])


def _serve() -> NoReturn:
    if sys.platform != "win32":
        os.nice(_NICENESS)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a driver prints must not get among the replies.
    warnings.simplefilter("ignore", cl.CompilerWarning)  # Some report their progress in the log.
    requests: queue.SimpleQueue[tuple[tuple[str, str, int], str, list[str], float]] = queue.SimpleQueue()

    def read_requests() -> NoReturn:
        """On a thread of its own, so that the process ends with its parent even during a build."""
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    def reply(answer: bytes | str) -> None:
        replies.write(pickle.dumps(answer))
        replies.flush()

    def give_up(seconds: float) -> NoReturn:
        reply(f"the compiler did not finish within {seconds:g} seconds")
        os._exit(1)

    threading.Thread(target=read_requests, daemon=True).start()
    while True:
        try:
            device, source, options, seconds = requests.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            os._exit(0)
        timer = threading.Timer(seconds, give_up, [seconds])
        timer.daemon = True
        timer.start()
        answer = _build(device, source, options)
        timer.cancel()
        reply(answer)


if __name__ == "__main__":
    _serve()
