"""Launches OpenCL kernels' PTX through CUDA's driver, since Nsight Compute sees no OpenCL."""

import ctypes
import pickle
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convpool._tensor import Array
from convpool_server.engine.planning.plan import ceil_div


class Replay(NamedTuple):
    ptx: bytes  # As the server adapts it.
    kernel: str
    items: int
    group: int
    arguments: list[bytes | Array]  # A value, or a buffer's content.


def replay(launches: list[Replay]) -> None:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if error := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {error}")

    def upload(array: Array) -> ctypes.c_uint64:
        address, size = ctypes.c_uint64(), ctypes.c_size_t(array.nbytes)
        call("cuMemAlloc_v2", ctypes.byref(address), size)
        call("cuMemcpyHtoD_v2", address, np.ascontiguousarray(array).ctypes, size)
        return address

    context, module, function = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    for launch in launches:
        call("cuModuleLoadData", ctypes.byref(module), launch.ptx)
        call("cuModuleGetFunction", ctypes.byref(function), module, launch.kernel.encode())
        values = [ctypes.c_uint32(launch.items)] + [
            ctypes.create_string_buffer(value) if isinstance(value, bytes) else upload(value)
            for value in launch.arguments
        ]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        grid, group = (ceil_div(launch.items, launch.group), 1, 1), (launch.group, 1, 1)
        call("cuLaunchKernel", function, *grid, *group, 0, None, pointers, None)
        call("cuCtxSynchronize")


if __name__ == "__main__":
    replay(pickle.loads(Path(sys.argv[1]).read_bytes()))
