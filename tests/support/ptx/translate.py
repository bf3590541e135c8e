"""Rewriting a kernel's `__asm__` statements as calls of the functions in instructions.h."""

import re
import subprocess
from pathlib import Path

PREPROCESSOR = "clang-19"
_INSTRUCTIONS = Path(__file__).with_name("instructions.h")
_TYPES = {"r": "uint", "n": "uint", "f": "float", "l": "ulong"}
_ASM = re.compile(r'__asm__(?: volatile)?\(((?:"[^"]*"|[^";])*)\);')
_HELPER = re.compile(r"static inline __attribute__\(\(always_inline\)\)([\w\s*]+?)(\w+)\((void\))?")
_KERNEL = re.compile(r"\bkernel\b[^{]*\{")
_LOCAL_ARRAY = re.compile(r"\blocal \w+ (\w+)\[[^;]*;")


def _operands(text):
    """Each one's constraint and expression."""
    return re.findall(r'"([=+]?\w)"\s*(\(.*?\))\s*(?:,\s*(?="[=+]?\w")|$)', text.strip(), re.DOTALL)


def _statement(instruction):
    opcode, *rest = instruction.split(None, 1)
    arguments = re.findall(r"%?\w+", rest[0]) if rest else []
    if opcode == ".reg":
        return f"uint {arguments[-1]};"
    return f"{opcode.replace('.', '_')}({', '.join(arguments).replace('%', 'operand_')});"


def _block(asm):
    text, outputs, inputs, *_ = [*re.split(r':(?=\s*[":])', asm[1]), "", ""]
    operands = list(enumerate(_operands(outputs) + _operands(inputs)))
    instructions = [each.strip("{} ") for each in "".join(re.findall(r'"([^"]*)"', text)).split(";")]
    lines = [
        f"{_TYPES[kind[-1]]} operand_{at}" + f" = ({_TYPES[kind[-1]]}){value}" * (kind[0] != "=") + ";"
        for at, (kind, value) in operands
    ]
    lines += map(_statement, filter(None, instructions))
    lines += [f"{value} = operand_{at};" for at, (kind, value) in operands if kind[0] in "=+"]
    return f"{{ {' '.join(lines)} }}"


def _given_thread(helper):
    """OpenCL C has no variables that are a work-item's own, so every function is handed them."""
    result, name, takes_nothing = helper.groups()
    call = f"{name}() {name}(thread)" if takes_nothing else f"{name}(...) {name}(thread, __VA_ARGS__)"
    return f"\n#define {call}\nstatic inline {result} ({name})(Thread *thread{')' if takes_nothing else ', '}"


def translated(source, options):
    definitions = [option for option in options if option.startswith("-D")]
    command = [PREPROCESSOR, "-E", "-P", "-w", "-undef", "-x", "c", *definitions, "-"]
    text = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    text = re.sub("#pragma unroll.*", "#pragma nounroll", text)  # Or a build takes many seconds.
    text = _HELPER.sub(_given_thread, _ASM.sub(_block, text))
    text = _LOCAL_ARRAY.sub(r"\g<0> thread->shared = (local uchar *)\1;", text)
    text = _KERNEL.sub(
        r"IN_WARPS \g<0> Thread thread[1]; thread->issued = thread->landed = thread->batch = 0;", text
    )
    return _INSTRUCTIONS.read_text() + text


def with_loads_alone(source):
    """For a simulator. Of the assembly, only the reads of global memory remain."""
    return _ASM.sub(lambda asm: "volatile uint4 read = *from;" if "cp.async.cg" in asm[1] else ";", source)
