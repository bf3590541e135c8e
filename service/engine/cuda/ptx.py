"""Adapting the PTX that NVIDIA's OpenCL driver builds to a launch by CUDA. No arithmetic changes."""

import re

from ..opencl.faults import BuildError
from ..planning.plan import ProgramKey

_OFFSET = "convpool_global_offset"


def adapted(binary: bytes, key: ProgramKey) -> bytes:
    """The kernel gains a last parameter: the global id of its first work-item."""
    text = binary.rstrip(b"\0").decode().replace(", texmode_independent", "")
    # OpenCL's driver passes that, and a first group's id of 0, in registers which CUDA cannot set.
    text = re.sub(r"%envreg0\b", "0", text)
    text = re.sub(r"mov\.[bu]32\s+(%\w+), %envreg3;", rf"ld.param.u32 \1, [{_OFFSET}];", text)
    parameters = rf"(\.entry {key.kernel}\([^)]*?)\s*\)"
    text, entries = re.subn(parameters, rf"\1,\n\t.param .u32 {_OFFSET}\n)", text)
    if entries != 1 or "%envreg" in text:
        raise BuildError("its PTX has a form that cannot be launched through CUDA; set --no-cuda-graphs")
    if key.spends_registers:  # The assembler then need only fit one work-group on a compute unit.
        text = re.sub(r"\.reqntid.*", r"\g<0>\n.minnctapersm 1", text)
    return text.encode()
