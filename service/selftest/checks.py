"""Asking the planner for every way to compute a case, and running each."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from convpool._http.exchange import wire_inputs
from convpool._tensor import Array

from ..engine.graph.definition import Definition
from ..engine.opencl.faults import DRIVER_ERRORS
from ..engine.planning.device_info import DeviceInfo
from ..engine.planning.limits import Limits
from ..engine.planning.plan import Plan
from ..engine.planning.variants import AnyVariant, LayerKey
from ..engine.runtime.device import Device
from ..engine.runtime.executable import Executable
from ..engine.runtime.runner import Runner
from .case import Case
from .cases import all_cases as all_cases

_POISON = 0xFF  # A NaN as a float of either width, so an element that was never written is a mismatch.
_COMPILED_AHEAD = 32  # Checks: enough to keep every compiler busy, and well within the program cache.


@dataclass(frozen=True)
class Check:
    case: Case
    plan: Plan

    @property
    def kernels(self) -> str:
        return " + ".join(f"{launch.name} (group {launch.group})" for launch in self.plan.launches)


@dataclass(frozen=True)
class Verdict:
    check: Check
    fault: str | None
    digest: bytes = b""  # Of the results, if it ran.


def _spread(variants: list[AnyVariant], count: int | None) -> Iterator[AnyVariant]:
    """Of each family's variants the first, and others evenly spaced up to its last."""
    for family in dict.fromkeys(variant.family for variant in variants):
        own = [variant for variant in variants if variant.family == family]
        places = np.linspace(0, len(own) - 1, min(count or len(own), len(own)))
        yield from (own[round(place)] for place in places)


def plan_checks(device: DeviceInfo, case: Case, per_kernel: int | None) -> list[Check]:
    """The default plan, and then one for each other variant of each choice. None means every variant."""
    tensors = {
        name: tensor if name in case.constants else tensor._replace(data=None)
        for name, tensor in wire_inputs(case.op, case.inputs).items()
    }
    definition = Definition.with_constants(case.op, case.config, tensors)
    offers: dict[LayerKey, list[AnyVariant]] = {}

    def plan_with(forced: dict[LayerKey, AnyVariant]) -> Plan:
        def choose(layer: LayerKey, variants: Iterator[AnyVariant]) -> AnyVariant:
            offered = offers.setdefault(layer, list(variants))
            return forced.get(layer, offered[0])

        return definition.fill(Plan(device, Limits(), choose))

    plans = [plan_with({})]
    for layer, variants in list(offers.items()):
        plans += [plan_with({layer: variant}) for variant in _spread(variants, per_kernel)]
    distinct = {tuple((launch.program, launch.group) for launch in plan.launches): plan for plan in plans}
    return [Check(case, plan) for plan in distinct.values()]


def run_checks(device: Device, checks: Sequence[Check]) -> Iterator[Verdict]:
    runner, requested = Runner(device, poison=_POISON), 0
    for position, check in enumerate(checks):
        for ahead in checks[requested : position + _COMPILED_AHEAD]:
            for launch in ahead.plan.preparation + ahead.plan.launches:
                device.programs.get(launch)
            requested += 1
        yield _run(runner, check)


def _run(runner: Runner, check: Check) -> Verdict:
    case = check.case
    tensors = wire_inputs(case.op, case.inputs)
    arrays = {name: tensor.data for name, tensor in tensors.items() if tensor.data is not None}
    try:
        executable = Executable(runner.device, check.plan)
    except DRIVER_ERRORS as error:
        return Verdict(check, f"did not build: {error}")
    try:
        results = tuple(runner.run(executable, arrays).outputs.values())
    except DRIVER_ERRORS as error:
        return Verdict(check, f"did not run: {error}")
    return Verdict(check, case.mismatch(results), _digest_of(results))


def _digest_of(results: Iterable[Array]) -> bytes:
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).digest()


def digest_of_8_bit(verdicts: Iterable[Verdict]) -> str:
    """Equal results of a case count once, so devices that are offered different kernels still agree."""
    return _combined((each.check.case, each.digest) for each in verdicts)


def reference_digest(cases: Iterable[Case]) -> str:
    """What `digest_of_8_bit` is for these cases on every correct device."""
    return _combined((case, _digest_of(case.expected)) for case in cases)


def _combined(digests: Iterable[tuple[Case, bytes]]) -> str:
    distinct = {(case.name, digest) for case, digest in digests if case.is_8_bit}
    return hashlib.sha256(repr(sorted(distinct)).encode()).hexdigest()[:16]
