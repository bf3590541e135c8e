"""Searching for each layer's fastest variant. This runs in `convpool tune`, never in a request."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import wait
from dataclasses import dataclass, field, replace

import numpy as np

from convpool._tensor import Array

from ..graph.chains import chains
from ..graph.definition import Definition
from ..graph.graph import Graph
from ..graph.passes import optimise
from ..graph.steps import PipelineConfig
from ..kernels.separable import Unfused
from ..planning.plan import Plan
from ..planning.variants import AnyVariant, Chooser, LayerKey
from ..runtime.device import Device
from .trial import REFUSALS, ROUNDS, Trial, random_inputs
from .whole_models import savings_in_models

_POISON = 0xFF
_FINALISTS = 4
# Variants share programs, so one each would leave compilers idle. It is also more than the default and the
# last winner, so that each search tries something new.
_VARIANTS_PER_COMPILER = 3
_WORTHWHILE = 0.03  # Of the layer's time. A smaller gain is within the noise, and the default is kept.
_TOLERANCE = {"float32": 1e-5, "float16": 2e-3}  # Of the largest output: sums may be taken in another order.


@dataclass(frozen=True)
class Layer:
    """A choice to be made, and a small function that makes it."""

    key: LayerKey
    definition: Definition
    variants: list[AnyVariant]
    parts: tuple[str, ...] = ()  # Where the choice is whether to fuse: those of the two that have a choice.
    models: tuple[Definition, ...] = ()  # The pipelines that it is part of.

    @property
    def name(self) -> str:
        return self.key.name


@dataclass
class Finding:
    layer: LayerKey  # With the batch size at which it was timed.
    default: AnyVariant | None = None  # None, as is the winner, if the driver refused all that were tried.
    winner: AnyVariant | None = None
    default_us: float = math.nan
    winner_us: float = math.nan
    rejected: dict[AnyVariant, str] = field(default_factory=dict)
    untried: list[AnyVariant] = field(default_factory=list)


def _plan(device: Device, definition: Definition, choose: Chooser, batch: int = 1) -> Plan:
    return definition.fill(Plan(device.info, device.limits, choose), batch)


def _pieces(device: Device, definition: Definition) -> Iterator[Definition]:
    """A pipeline's nodes one by one, and then in the pairs that may be fused."""
    config = definition.config
    if not isinstance(config, PipelineConfig):
        yield definition
        return
    plan = Plan(device.info, device.limits)
    given = {name: plan.allocate(info) for name, info in definition.inputs.items()}
    graph = optimise(Graph(plan, config, {**given, **definition.constants}))
    constants = {name: tensor for name, tensor in graph.inputs.items() if name not in given}
    pairs = [pair for chain in chains(graph) for pair in itertools.pairwise(chain)]
    for nodes in [*([node] for node in graph), *pairs]:
        made = {name for node in nodes for name in node.outputs.values()}
        read = {name for node in nodes for name in node.inputs.values()} - made
        steps, outputs = [node.as_step() for node in nodes], list(nodes[-1].outputs.values())
        yield replace(
            definition,
            config=config.model_copy(update={"steps": steps, "outputs": outputs}),
            inputs={name: graph.infos[name] for name in read if name not in constants},
            constants={name: constants[name] for name in read if name in constants},
        )


def _layers_of(device: Device, piece: Definition, batch: int) -> list[Layer]:
    """A choice of fusing comes last, so that it is weighed against its parts at their best."""
    found: list[Layer] = []

    def note(key: LayerKey, offer: Iterator[AnyVariant]) -> AnyVariant:
        variants = list(offer)
        found.insert(0, Layer(key, piece, [variant for variant in variants if not variant.is_general]))
        return Unfused() if Unfused() in variants else variants[0]

    has_work = bool(_plan(device, piece, note, batch).launches)  # An empty batch gives nothing to time.
    layers = [layer for layer in found if has_work and len(layer.variants) > 1]
    if layers and Unfused() in layers[-1].variants:
        layers[-1] = replace(layers[-1], parts=tuple(part.name for part in layers[:-1]))
    return layers


def find_layers(device: Device, definitions: list[Definition], batch: int = 1) -> list[Layer]:
    """Each layer that has a choice at this batch size, once."""
    layers: dict[str, Layer] = {}
    for definition in definitions:
        own: dict[str, Layer] = {}
        for piece in _pieces(device, definition):
            for layer in _layers_of(device, piece, batch):
                own.setdefault(layer.name, layer)
        for name, layer in own.items():
            known = layers.setdefault(name, layer)
            if layer.definition is not definition:
                layers[name] = replace(known, models=(*known.models, definition))
    return list(layers.values())


def _agree(ours: Mapping[str, Array], reference: Mapping[str, Array]) -> bool:
    for name, expected in reference.items():
        if ours[name].tobytes() == expected.tobytes():  # Most are, and NumPy is slow on halves.
            continue
        peak = float(np.abs(expected[np.isfinite(expected)].astype(np.float32)).max(initial=0))
        allowed = _TOLERANCE.get(expected.dtype.name, 0) * peak
        if not np.allclose(ours[name], expected, rtol=0, atol=allowed, equal_nan=True):
            return False
    return True


def search(
    device: Device, layer: Layer, batch: int, advance: Callable[[], None], deadline: float = math.inf
) -> Finding:
    """Times each variant whose result agrees with the default's, and then the best few again, in turns.

    On a GPU, the last word is with the models that the layer is part of.
    Past `deadline`, by `time.monotonic`, it tries no more variants, and only weighs those that it has.
    """
    inputs = random_inputs(layer.definition, batch)

    def plan_with(variant: AnyVariant) -> Plan:
        def choose(key: LayerKey, offer: Iterator[AnyVariant]) -> AnyVariant:
            variants = list(offer)
            wanted = variant if key.name == layer.name else Unfused()
            return wanted if wanted in variants else device.choose(key, iter(variants))

        return _plan(device, layer.definition, choose, batch)

    # The stored winner goes second, so that a search that is cut short cannot lose it.
    stored = device.choose(layer.key, iter(layer.variants))
    finding = Finding(layer.key, untried=[*dict.fromkeys([layer.variants[0], stored, *layer.variants])])
    at_once = _VARIANTS_PER_COMPILER * device.programs.concurrency

    def working_trials() -> Iterator[tuple[AnyVariant, Trial]]:
        while finding.untried:
            plans = {variant: plan_with(variant) for variant in finding.untried[:at_once]}
            del finding.untried[:at_once]
            # They are compiled side by side, and none while a variant is being timed.
            wait([device.programs.get(launch) for plan in plans.values() for launch in plan.launches])
            for variant, plan in plans.items():
                try:
                    yield variant, Trial(device, plan, inputs, poison=_POISON)
                except REFUSALS as error:
                    finding.rejected[variant] = f"the driver refused it: {error}".splitlines()[0]
                advance()
            if time.monotonic() >= deadline:
                return

    working = working_trials()
    if (first := next(working, None)) is None:
        return finding
    default, reference = first  # As in a server, the first that builds.
    runs = reference.runs_in_turn()
    finalists: dict[AnyVariant, tuple[float, Trial]] = {}
    for variant, trial in working:
        if _agree(trial.outputs, reference.outputs):
            finalists[variant] = (min(trial.microseconds(runs) for _ in range(2)), trial)
            finalists = dict(sorted(finalists.items(), key=lambda entry: entry[1][0])[:_FINALISTS])
        else:
            finding.rejected[variant] = "its result differs from the default's"

    trials = {default: reference} | {variant: trial for variant, (_, trial) in finalists.items()}
    rounds = [{variant: trial.microseconds(runs) for variant, trial in trials.items()} for _ in range(ROUNDS)]
    times = {variant: statistics.median(turn[variant] for turn in rounds) for variant in trials}
    savings = {
        variant: times[default] - times[variant] for variant in times if times[variant] < times[default]
    }
    if not device.info.is_cpu:  # On a CPU, a whole model's time varies by more than one layer's gain.
        savings = savings_in_models(device, layer.models, batch, layer.name, default, [*savings]) or savings
    fastest = max(savings, key=savings.__getitem__, default=default)
    winner = fastest if savings.get(fastest, 0) > _WORTHWHILE * times[default] else default
    return replace(
        finding, default=default, winner=winner, default_us=times[default], winner_us=times[winner]
    )
