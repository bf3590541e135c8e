"""Runs the self-test's cases on Oclgrind's simulated device: `oclgrind python -m support.simulate SHAPE`."""

import argparse
import sys
from dataclasses import replace

from convpool_server.engine.opencl import programs
from convpool_server.engine.opencl.discovery import select_device
from convpool_server.engine.runtime.device import Device
from convpool_server.selftest.checks import all_cases, plan_checks, run_checks

from .ptx.translate import with_loads_alone

# Each narrows the simulated device, whose own limits come from Oclgrind's flags.
SHAPES = {"cpu": {"kind": "cpu", "float_lanes": 8}, "gpu": {}, "tensor cores": {"matrix_instructions": True}}
# Oclgrind 21.10 gets these wrong for an integer vector with a scalar bound, which OpenCL says to widen.
WIDENED_BOUNDS = """
#define min(x, bound) min(x, (__typeof__(x))(bound))
#define max(x, bound) max(x, (__typeof__(x))(bound))
#define clamp(x, low, high) clamp(x, (__typeof__(x))(low), (__typeof__(x))(high))
"""


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--per-kernel", type=int, help="variants of each kernel; by default all")
    parser.add_argument("--only", default="")
    parser.add_argument("--plant", nargs=2, metavar=("OLD", "NEW"), help="an edit to every kernel's source")
    arguments = parser.parse_args()
    sound_source, edit = programs.source_of, arguments.plant or ("", "")
    programs.source_of = lambda kernel: WIDENED_BOUNDS + with_loads_alone(sound_source(kernel).replace(*edit))

    device = Device(select_device("oclgrind"))
    info = replace(device.info, **SHAPES[arguments.shape])
    cases = [case for case in all_cases() if arguments.only in case.name]
    checks = [check for case in cases for check in plan_checks(info, case, arguments.per_kernel)]
    failed = False
    for check in checks:
        # Building ends with a launch, and Oclgrind aborts if two threads launch at once.
        for launch in check.plan.preparation + check.plan.launches:
            device.programs.get(launch).result()
        (verdict,) = run_checks(device, [check])
        # With its assembly left out, a kernel that ran has shown only where it reads and writes.
        fault = None if info.matrix_instructions and verdict.digest else verdict.fault
        failed |= fault is not None
        print(f"{check.case.name}: {check.kernels}: {fault or 'ok'}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
