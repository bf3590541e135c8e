"""Timing a layer's variants within the models that use it.

Alone on a GPU, a small layer's time is mostly its launch, and its weights and code never leave the caches.
So the variant that is fastest alone may slow its model down.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import wait

from ..graph.definition import Definition
from ..planning.plan import Plan
from ..planning.variants import AnyVariant, LayerKey
from ..runtime.device import Device
from .trial import REFUSALS, ROUNDS, Trial, random_inputs


def _plan_with(device: Device, model: Definition, batch: int, layer: str, variant: AnyVariant) -> Plan:
    def choose(key: LayerKey, offer: Iterator[AnyVariant]) -> AnyVariant:
        variants = list(offer)
        return variant if key.name == layer and variant in variants else device.choose(key, iter(variants))

    return model.fill(Plan(device.info, device.limits, choose), batch)


def _work(plan: Plan) -> list[object]:
    return [(launch.program, launch.items, launch.group) for launch in plan.launches]


def _saving(reference: Trial, trial: Trial) -> float:
    """The least of several turns, so that noise does not pass for a gain."""
    runs = reference.runs_in_turn()
    trial.microseconds(runs)
    return min(reference.microseconds(runs) - trial.microseconds(runs) for _ in range(ROUNDS))


def savings_in_models(
    device: Device,
    models: Sequence[Definition],
    batch: int,
    layer: str,
    default: AnyVariant,
    rivals: Sequence[AnyVariant],
) -> dict[AnyVariant, float]:
    """The microseconds that each rival saves in one run of every model. Empty if none of them can tell."""
    savings: dict[AnyVariant, float] = {}
    for model in models if rivals else ():
        usual = _plan_with(device, model, batch, layer, default)
        plans = {rival: _plan_with(device, model, batch, layer, rival) for rival in rivals}
        plans = {rival: plan for rival, plan in plans.items() if _work(plan) != _work(usual)}
        if not plans:
            continue
        wait([device.programs.get(launch) for plan in (usual, *plans.values()) for launch in plan.launches])
        inputs = random_inputs(model, batch)
        try:
            reference = Trial(device, usual, inputs)
        except REFUSALS:  # Perhaps for another layer, which says nothing of this one.
            continue
        for rival, plan in plans.items():
            try:
                saving = _saving(reference, Trial(device, plan, inputs))
            except REFUSALS:
                saving = -math.inf
            savings[rival] = savings.get(rival, 0) + saving
    return savings
