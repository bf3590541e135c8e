"""The few calls of CUDA's driver API that are needed, as cuda.h declares them."""

import contextlib
import ctypes
import functools
import queue
import threading
import weakref
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from ..opencl.faults import DriverError

_LIBRARY = "libcuda.so.1"
_OUT_OF_MEMORY = 2
_PCI_BUS_ID = 33


class CudaError(DriverError):
    pass


_Handle, _Address, _Out = c_void_p, c_uint64, c_void_p
# These return within microseconds, so they keep Python's lock: winning it back could take far longer.
_QUICK: dict[str, tuple[Any, ...]] = {
    "cuCtxSetCurrent": (_Handle,),
    "cuEventCreate": (_Out, c_uint),
    "cuEventElapsedTime": (POINTER(c_float), _Handle, _Handle),
    "cuEventRecordWithFlags": (_Handle, _Handle, c_uint),
    "cuStreamWaitEvent": (_Handle, _Handle, c_uint),
}
_MAY_WAIT: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorName": (c_int, POINTER(c_char_p)),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuDevicePrimaryCtxRetain": (_Out, c_int),
    "cuLibraryLoadData": (_Out, c_char_p, *[c_void_p, c_void_p, c_uint] * 2),
    "cuLibraryGetModule": (_Out, _Handle),
    "cuLibraryUnload": (_Handle,),
    "cuModuleGetFunction": (_Out, _Handle, c_char_p),
    "cuMemAlloc_v2": (_Out, c_size_t),
    "cuMemFree_v2": (_Address,),
    "cuMemHostAlloc": (_Out, c_size_t, c_uint),
    "cuMemFreeHost": (c_void_p,),
    "cuMemcpyAsync": (_Address, _Address, c_size_t, _Handle),
    "cuStreamCreate": (_Out, c_uint),
    "cuStreamDestroy_v2": (_Handle,),
    "cuStreamSynchronize": (_Handle,),
    "cuStreamBeginCapture_v2": (_Handle, c_int),
    "cuStreamEndCapture": (_Handle, _Out),
    "cuEventDestroy_v2": (_Handle,),
    "cuLaunchKernel": (_Handle, *[c_uint] * 7, _Handle, c_void_p, c_void_p),
    "cuGraphInstantiateWithFlags": (_Out, _Handle, c_uint64),
    "cuGraphLaunch": (_Handle, _Handle),
    "cuGraphDestroy": (_Handle,),
    "cuGraphExecDestroy": (_Handle,),
}


@functools.cache
def _functions() -> dict[str, Callable[..., int]]:
    functions: dict[str, Callable[..., int]] = {}
    for loader, signatures in ((ctypes.PyDLL, _QUICK), (ctypes.CDLL, _MAY_WAIT)):
        try:
            library = loader(_LIBRARY)
            for name, parameters in signatures.items():
                functions[name] = function = library[name]
                function.argtypes = parameters
        except (OSError, AttributeError) as error:
            raise CudaError(str(error)) from None
    return functions


def _call(name: str, *arguments: object) -> None:
    if code := _functions()[name](*arguments):
        text = c_char_p(b"an unknown error")
        _functions()["cuGetErrorName"](code, byref(text))
        message = f"{name} failed with {(text.value or b'an unknown error').decode()}"
        raise MemoryError(message) if code == _OUT_OF_MEMORY else CudaError(message)


class Owned:
    """Something that the driver made, and takes back once this is collected."""

    def __init__(self, value: int) -> None:
        self.value = value


class Driver:
    """One GPU's context. Any thread may call it."""

    def __init__(self, ordinal: int, pci_bus: int) -> None:
        device, bus, self._context = c_int(), c_int(), c_void_p()
        _call("cuInit", 0)
        _call("cuDeviceGet", byref(device), ordinal)
        _call("cuDeviceGetAttribute", byref(bus), _PCI_BUS_ID, device)
        if bus.value != pci_bus:
            raise CudaError(f"its GPU {ordinal} is on PCI bus {bus.value}, and OpenCL's on bus {pci_bus}")
        _call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        # Freeing waits for the device, and a finaliser may run on the event loop.
        self._unwanted: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._freeing = threading.Thread(target=self._free_unwanted, name="convpool-free", daemon=True)
        self._freeing.start()

    def call(self, name: str, *arguments: object) -> None:
        _call("cuCtxSetCurrent", self._context)
        _call(name, *arguments)

    def make(self, name: str, *arguments: object, undo: str) -> Owned:
        """For a call that gives its result through its first parameter."""
        result = c_uint64()
        self.call(name, byref(result), *arguments)
        return self.own(result.value, undo)

    def own(self, value: int, undo: str) -> Owned:
        owned = Owned(value)
        weakref.finalize(owned, self._unwanted.put, functools.partial(self.call, undo, value)).atexit = False
        return owned

    def await_freeing(self) -> None:
        """Returns once all that has been collected so far is given back."""
        if self._freeing.is_alive():
            done = threading.Event()
            self._unwanted.put(done.set)
            done.wait()

    def close(self) -> None:
        self._unwanted.put(None)
        self._freeing.join()

    def _free_unwanted(self) -> None:
        while free := self._unwanted.get():
            with contextlib.suppress(CudaError, MemoryError):  # Allocations wait for this thread.
                free()
