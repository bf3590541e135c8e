"""Spending the tuner's time where the models spend theirs."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from ..graph.definition import Definition
from ..runtime.device import Device
from .search import Finding, Layer, search
from .trial import REFUSALS, Trial, random_inputs

_PROFILES = 3
_HEAD_START = 3  # A layer may take this many times its share, so that it is the quickest that go without.


def profile(device: Device, definitions: list[Definition], batch: int) -> dict[str, float]:
    """Each layer's microseconds, as a server would run it now, summed over all its uses."""
    costs: dict[str, float] = defaultdict(float)
    for definition in definitions:
        plan = definition.fill(device.new_plan(), batch)
        with suppress(*REFUSALS):  # The search says which variants the driver refuses.
            trial = Trial(device, plan, random_inputs(definition, batch))
            runs = [trial.profile() for _ in range(_PROFILES)]
            for launch, *times in zip(plan.launches, *runs, strict=True):
                if launch.choice:
                    costs[launch.choice.layer.name] += min(times)
    return costs


def slowest_first(layers: list[Layer], measured: Mapping[str, float]) -> list[tuple[Layer, float]]:
    """With their costs. A profile has either a fused pair or its parts, and each stands in for the other.

    Parts come before their pair, so that fusing is weighed against them at their best.
    """
    named = {layer.name: layer for layer in layers}
    costs = {name: measured.get(name, 0) for name in named}
    for pair in layers:
        costs[pair.name] = costs[pair.name] or sum(measured.get(part, 0) for part in pair.parts)
        for part in pair.parts:
            costs[part] = costs[part] or costs[pair.name] / len(pair.parts)
    ranked = sorted(layers, key=lambda layer: -costs[layer.name])
    order = dict.fromkeys(name for layer in ranked for name in (*layer.parts, layer.name))
    return [(named[name], costs[name]) for name in order]


def search_until(
    deadline: float,
    device: Device,
    ranked: list[tuple[Layer, float]],
    batch: int,
    advance: Callable[[], None],
) -> Iterator[Finding]:
    """`deadline` is by `time.monotonic`. A layer that was cut short goes on if all have had their turn."""
    waiting = deque(ranked)
    while waiting and (now := time.monotonic()) < deadline:
        total = sum(cost for _, cost in waiting)
        layer, cost = waiting.popleft()
        share = min(_HEAD_START * cost / total, 1) if total else 1
        until = deadline if math.isinf(deadline) else now + share * (deadline - now)
        finding = search(device, layer, batch, advance, until)
        yield finding
        if finding.untried:
            kept = [variant for variant in (finding.default, finding.winner) if variant]
            waiting.append((replace(layer, variants=[*dict.fromkeys(kept), *finding.untried]), cost))
