"""Builds what the planner would choose for other vendors' GPUs, with their compilers and no hardware.

python -m benchmarks.reliability.vendor_builds [--all] [MODEL...]
"""

import os
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from convpool_server.engine.cl import source_of
from convpool_server.engine.opencl.programs import build_options
from convpool_server.engine.planning.device_info import DeviceInfo
from convpool_server.engine.planning.limits import Limits
from convpool_server.engine.planning.plan import Launch, Plan
from convpool_server.models import define_model
from convpool_server.selftest.cases import all_cases
from convpool_server.selftest.checks import plan_checks

from .offline_compilers import AmdClang, Built, Compiler, Ocloc

_LONGEST_FAULT = 2000


def _gpu(name: str, compute_units: int, local_memory_bytes: int, max_group_size: int) -> DeviceInfo:
    return DeviceInfo(
        index=0,
        name=name,
        kind="gpu",
        vendor=name,
        platform=name,
        driver="",
        compute_units=compute_units,
        memory_bytes=2**32,
        max_buffer_bytes=2**30,
        local_memory_bytes=local_memory_bytes,
        max_group_size=max_group_size,
        float_lanes=1,
        few_registers=True,
    )


INTEL, AMD = Ocloc("tgllp"), AmdClang("gfx1030")
TARGETS = {
    _gpu("Intel", 96, 2**16, 512): [INTEL],
    _gpu("AMD", 40, 2**16, 256): [AMD],
    # Arm's compiler is not packaged. The others at least see the programs that its limits lead to.
    _gpu("Mali-like", 4, 2**15, 64): [INTEL, AMD],
}


class Program(NamedTuple):
    compiler: Compiler
    launch: Launch
    origin: str  # The first device and case or model that needs it.
    is_default: bool  # A request gets it with no tuning and no fallback.

    def build(self) -> Built:
        key = self.launch.program
        return self.compiler.build(source_of(key.kernel), build_options(key))


def _plans(
    device: DeviceInfo, models: Sequence[Path], every_variant: bool
) -> Iterator[tuple[str, Plan, bool]]:
    for path in models:
        yield path.name, define_model(path).fill(Plan(device, Limits())), True
    for case in [] if models else all_cases():
        for position, check in enumerate(plan_checks(device, case, None if every_variant else 1)):
            yield case.name, check.plan, position == 0


def planned_programs(models: Sequence[Path] = (), every_variant: bool = False) -> list[Program]:
    """Those of the models, or else of the self-test's cases. Each is there once for each compiler."""
    needed = [
        Program(compiler, launch, f"{device.name}: {name}", is_default)
        for device, compilers in TARGETS.items()
        for name, plan, is_default in _plans(device, models, every_variant)
        for launch in (*plan.preparation, *plan.launches)
        for compiler in compilers
    ]
    distinct = {}
    for program in sorted(needed, key=lambda program: not program.is_default):
        distinct.setdefault((program.compiler, program.launch.program), program)
    return list(distinct.values())


def sample_of(programs: Iterable[Program]) -> list[Program]:
    """Few programs, among which each compiler still meets every kernel with every value of every constant.

    A kernel's shape, such as its tile, also meets every type of input.
    """

    def features(program: Program) -> set[tuple[object, ...]]:
        kernel, constants = program.launch.program.kernel, program.launch.program.constants
        shape = (program.launch.name, dict(constants).get("SRC_TYPE"))
        return {(program.compiler, kernel, feature) for feature in (shape, *constants)}

    chosen, unseen = [], {index: (each, features(each)) for index, each in enumerate(programs)}
    while unseen:
        best, seen = max(unseen.values(), key=lambda entry: len(entry[1]))
        chosen.append(best)
        unseen = {index: (each, new - seen) for index, (each, new) in unseen.items() if new - seen}
    return chosen


def _describe(program: Program) -> str:
    kind = "default" if program.is_default else "other variant"
    return f"{program.compiler}: {program.launch.name} ({kind}; {program.origin})"


def _findings(program: Program, built: Built) -> Iterator[str]:
    if built.spilled_bytes:
        yield f"Spills {built.spilled_bytes} bytes a work-item with {_describe(program)}"
    if built.fault:
        key = program.launch.program
        details = f"{built.fault[:_LONGEST_FAULT]}\n{key.kernel}.cl {' '.join(build_options(key))}"
        yield f"FAILED with {_describe(program)}\n{textwrap.indent(details, '    ')}"


def _totals(outcomes: Sequence[tuple[Program, Built]]) -> Iterator[str]:
    for compiler in dict.fromkeys(program.compiler for program, _ in outcomes):
        own = [(program, built) for program, built in outcomes if program.compiler == compiler]
        spilling = [program for program, built in own if built.spilled_bytes]
        yield (
            f"{compiler}: {sum(not built.fault for _, built in own)} of {len(own)} programs built; "
            f"{len(spilling)} spill, of which {sum(program.is_default for program in spilling)} are defaults."
        )


def main(
    models: Annotated[
        list[Path] | None, typer.Argument(help="Build these models' programs, and not the self-test's.")
    ] = None,
    every_variant: Annotated[
        bool, typer.Option("--all", help="Every variant that is offered for every case, not a sample.")
    ] = False,
    only: Annotated[
        str, typer.Option(metavar="TEXT", help="Only the kernel files with this in their name.")
    ] = "",
) -> None:
    """Fails if a program does not build. Spills are reported, and are no failure."""
    for compiler in (INTEL, AMD):
        if not compiler.is_installed:
            raise SystemExit(f"{compiler} is missing. On Debian: apt install {compiler.packages}")
    programs = [
        each for each in planned_programs(models or (), every_variant) if only in each.launch.program.kernel
    ]
    if not programs:
        raise SystemExit(f"--only: no kernel has {only!r} in its name.")
    if not (models or every_variant):
        programs = sample_of(programs)
    print(f"Building {len(programs)} programs.", flush=True)
    outcomes = []
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for program, built in zip(programs, threads.map(Program.build, programs), strict=True):
            outcomes.append((program, built))
            for finding in _findings(program, built):
                print(finding, flush=True)
    print("\n".join(_totals(outcomes)))
    if any(built.fault for _, built in outcomes):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
