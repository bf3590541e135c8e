"""NVIDIA's kernels on Intel's CPU runtime, with their assembly rewritten as OpenCL C.

A warp is a sub-group of 32. This shows that a kernel computes the right thing from what the PTX ISA promises,
but not that NVIDIA's compiler accepts it.
"""

import shutil
from dataclasses import replace

import pytest

from convpool_server.app import choose_devices
from convpool_server.engine.opencl import intel
from convpool_server.engine.runtime.device import Device
from convpool_server.settings import Settings

from ..kernels import NVIDIA_FACTS, Kernels
from .translate import PREPROCESSOR, translated

_H100 = {"local_memory_bytes": 48 * 1024, "max_group_size": 1024, "float_lanes": 1}


class EmulatedNvidia(Kernels):
    """Its "gpu" work shape has tensor cores. `edit` changes each kernel's source first, to plant a fault."""

    def __init__(self, edit=lambda source: source):
        info = choose_devices(Settings())[0]
        if info.platform != intel.PLATFORM or not shutil.which(PREPROCESSOR):
            pytest.skip(f"emulating NVIDIA's kernels takes Intel's CPU runtime and {PREPROCESSOR}")
        super().__init__(Device(info, Settings()))  # With no disk cache, whose keys would miss the rewriting.
        compilers = self.device.programs._compilers
        compile_unchanged = compilers.compile

        def compile_translated(source, options):
            text = translated(edit(source), options) if "-DPTX=1" in options else source
            return compile_unchanged(text, options)

        compilers.compile = compile_translated

    def device_as(self, shape):
        own = super().device_as(shape)
        return replace(own, **_H100, **dict.fromkeys(NVIDIA_FACTS, True)) if shape == "gpu" else own

    def close(self):
        self.device.close()
