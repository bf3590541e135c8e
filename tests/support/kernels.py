"""Running chosen kernel variants on a real device, without a server in between."""

import os
from dataclasses import replace

from convpool import QTensor
from convpool._http.exchange import wire_inputs
from convpool_server.app import open_device
from convpool_server.engine.graph.definition import Definition
from convpool_server.engine.planning.plan import Plan
from convpool_server.engine.runtime.executable import Executable
from convpool_server.engine.runtime.runner import Runner
from convpool_server.selftest.checks import run_checks
from convpool_server.settings import Settings

# Any device can run the work shapes of any other, so each is tested wherever the tests run.
NVIDIA_FACTS = ("inline_ptx", "matrix_instructions", "byte_dot_product", "prefetch_pays")
PORTABLE = dict.fromkeys(NVIDIA_FACTS, False)
WORK_SHAPES = {
    "cpu": {"kind": "cpu", "float_lanes": 8, **PORTABLE},
    "gpu": {"kind": "gpu", "compute_units": 2},
    "small gpu": {
        "kind": "gpu",
        "max_group_size": 16,
        "local_memory_bytes": 1024,
        "few_registers": True,
        **PORTABLE,
    },
    "wide cpu": {"kind": "cpu", "float_lanes": 16, **PORTABLE},
    "narrow cpu": {"kind": "cpu", "float_lanes": 4, **PORTABLE},
}
# A runtime that compiles slowly can be spared the work shapes that it never runs in service.
CHECKED_SHAPES = os.environ.get("CONVPOOL_TEST_WORK_SHAPES", "cpu,gpu,small gpu").split(",")
# A NaN as a float of either width, and so never a right answer for finite operands.
POISON = 0xFF
GENERAL = "whichever variant is the general one"


def preferring(variant):
    def choose(_layer, variants):
        offered = list(variants)
        wanted = (one for one in offered if one == variant or (variant is GENERAL and one.is_general))
        return next(wanted, offered[0])

    return choose


def first_of_each_kernel(variants):
    firsts = {}
    for variant in variants:
        firsts.setdefault(variant and variant.family, variant)
    return list(firsts.values())


class Kernels:
    def __init__(self, device=None):
        self.device = device or open_device(Settings())
        self._runner = Runner(self.device, poison=POISON)

    def device_as(self, shape):
        return replace(self.device.info, **WORK_SHAPES[shape])

    def plan(self, op, config, inputs, shape, choose):
        definition = Definition.of_call(op, config, wire_inputs(op, inputs))
        return definition.fill(Plan(self.device_as(shape), self.device.limits, choose))

    def offers(self, op, config, inputs, shape):
        """The variants of each choice that the default plan makes, the default first."""
        offers = []

        def note(_layer, variants):
            offers.append(list(variants))
            return offers[-1][0]

        self.plan(op, config, inputs, shape, note)
        return offers

    def variants(self, op, config, inputs, shape):
        """Those of the first layer that has a choice, the default first."""
        return self.offers(op, config, inputs, shape)[0]

    def run(self, op, config, inputs, shape, variant=None):
        """As the SDK's `run`. `variant` is used wherever it is offered, and elsewhere the default."""
        plan = self.plan(op, config, inputs, shape, preferring(variant))
        arrays = {name: tensor.data for name, tensor in wire_inputs(op, inputs).items()}
        outputs = self._runner.run(Executable(self.device, plan), arrays).outputs
        first, *others = (
            outputs[name] if info.scale is None else QTensor(outputs[name], info.scale, info.zero_point)
            for name, info in plan.outputs.items()
        )
        return (first, *others) if others else first

    def run_each(self, op, config, inputs, shapes=("cpu", "gpu")):
        """Yields a label and a result for the first variant of every kernel that a work shape offers."""
        done = set()
        for shape in shapes:
            for variants in self.offers(op, config, inputs, shape) or [[None]]:
                for variant in first_of_each_kernel(variants):
                    plan = self.plan(op, config, inputs, shape, preferring(variant))
                    work = tuple((launch.program, launch.items, launch.group) for launch in plan.launches)
                    if work not in done:
                        done.add(work)
                        yield f"{shape}: {variant}", self.run(op, config, inputs, shape, variant)

    def check_each(self, call, shapes=CHECKED_SHAPES):
        """Compares each result of `run_each` with the oracle's."""
        expected = call.expected()
        for label, result in self.run_each(*call, shapes):
            call.check(result, label, expected)

    def check(self, call, shape=None, variant=None):
        """Compares one result with the oracle's: by default, that of the device's own kernels."""
        shape = shape or self.device.info.kind
        call.check(self.run(*call, shape, variant), f"{shape}: {variant}")

    def faults_in(self, checks):
        """Runs checks that the self-test planned, and describes those that fail."""
        failed = (each for each in run_checks(self.device, checks) if each.fault)
        return [f"{each.check.case.name}, {each.check.kernels}: {each.fault}" for each in failed]
