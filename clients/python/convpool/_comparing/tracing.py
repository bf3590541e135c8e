"""Comparing every tensor, and telling each layer's own error from what it inherited."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from .._http.exchange import Exchange, aside
from .._importers import Network
from .._importers.graph import CODES
from .._status import invalid, show
from .._tensor import Array
from .comparison import AGREEING, Comparison, Difference, Layer, Verdict
from .cutting import Cuts
from .layouts import Aligned, align, widened_bytes
from .measures import Tolerances, distances, measure
from .others import Against, other_tensors
from .roundings import explain, unrounded_codes
from .side import Named, Side

_TIE_WIDTH = 2**-10  # In codes. A float32 sum of thousands of terms strays by about a tenth of this.
_NAMES_QUOTED = 3


def _with_their_ties(alone: Array, theirs: Array, unrounded: Array) -> Array:
    """Takes the other side's code wherever the element lies halfway between it and ours."""
    halfway = (alone.astype(np.float64) + theirs) / 2
    is_tie = (distances(alone, theirs) == 1) & (np.abs(unrounded - halfway) < _TIE_WIDTH)
    return np.where(is_tie, theirs, alone).astype(alone.dtype)


@dataclass
class _Findings:
    network: Network
    tolerances: Tolerances
    ours: Named
    given: Named
    aligned: dict[str, Aligned] = field(default_factory=dict)
    theirs: Named = field(default_factory=dict)  # Those that have our shapes.
    total: dict[str, Difference] = field(default_factory=dict)
    own: dict[str, Difference] = field(default_factory=dict)
    ties: set[str] = field(default_factory=set)

    def measured(self, results: Named) -> dict[str, Difference]:
        return {
            name: measure(values, self.theirs[name], self.tolerances, self.network.tensors[name].zero_point)
            for name, values in results.items()
            if name in self.theirs
        }

    def line_up(self) -> None:
        widened = widened_bytes(self.ours, self.given)
        for name, ours in self.ours.items():
            if name in self.given:
                theirs, spec = self.given[name], self.network.tensors[name]
                found = align(name, ours, theirs, spec, self.tolerances, is_bytes=name in widened)
                self.aligned[name] = found
                if found.values is not None:
                    self.theirs[name] = found.values
        self.total = self.measured(self.ours)

    def _verdict(self, name: str, after: set[str]) -> Verdict:
        """`after` is what came before this tensor: "noise" within the tolerance, a "tie", a "difference"."""
        if name not in self.total:
            return "differs"
        if not self.total[name].differing:
            return "agrees"
        if name not in self.own or (self.own[name].differing and name not in self.ties):
            return "differs"
        if "difference" in after:
            return "inherited"
        if name in self.ties or (
            "noise" in after and "tie" not in after and self.ours[name].dtype.kind != "f"
        ):
            return "tie"
        return "agrees" if "tie" in after else "inherited"

    def layers(self) -> Iterator[Layer]:
        makers = {name: operation for operation in self.network.operations for name in operation.outputs}
        history: dict[str | None, set[str]] = {}
        unseen: dict[str | None, set[str]] = {}  # Each tensor that they lack, with those that lead up to it.
        for name in self.network.tensors:
            maker = None if name in self.network.inputs else makers[name]
            reads = maker.inputs if maker else ()
            after = history[name] = {event for read in reads for event in history.get(read, ())}
            spanned = {earlier for read in reads for earlier in unseen.get(read, ())}
            if maker and name not in self.theirs:
                unseen[name] = spanned | {name}
            if name not in self.aligned:
                continue
            ours = self.ours[name]
            verdict, total, own = self._verdict(name, after), self.total.get(name), self.own.get(name)
            with_our_ties = None
            if "tie" in after and "difference" not in after and own:
                with_our_ties, total = total, own  # Neither code is wrong, so we go on from theirs.
            after.discard("noise")
            if verdict == "agrees":
                after.discard("difference")  # It has died out, so it accounts for nothing later.
            if verdict != "agrees":
                after.add("tie" if verdict == "tie" else "difference")
            elif ours.dtype.kind == "f" and total and total.largest:
                after.add("noise")
            _, order, reading = self.aligned[name]
            yield Layer(
                name,
                maker.kind if maker else "input",
                ours.dtype.name,
                list(ours.shape),
                "transposed" if order and verdict in AGREEING else verdict,
                total,
                own if total and total.differing else None,
                list(self.given[name].shape),
                order,
                reading,
                len(spanned),
                with_our_ties,
            )


def _run_alone(side: Side, cuts: Cuts, findings: _Findings, names: list[str]) -> Exchange[None]:
    """Runs these layers on the other side's inputs, and notes their own errors and their ties."""
    alone = yield from side.outputs((yield from aside(lambda: cuts.part(names))), cuts.arrays)
    own = findings.own = yield from aside(lambda: findings.measured(alone))
    if rounded := [name for name in names if cuts.can_tie(name) and own[name].differing]:
        for name, unrounded in (yield from unrounded_codes(side, cuts, rounded)).items():
            settled = _with_their_ties(alone[name], findings.theirs[name], unrounded)
            rest = findings.measured({name: settled})[name]
            if rest.differing:  # What is worth explaining is the first element that is no tie.
                own[name] = replace(own[name], first_index=rest.first_index, first_values=rest.first_values)
            else:
                findings.ties.add(name)


def compare(
    side: Side, inputs: Named, against: Against | Side, tolerances: Tolerances
) -> Exchange[Comparison]:
    network, computed = side.network, (yield from aside(lambda: side.computed))
    label, given = yield from other_tensors(against, side, inputs)
    if not (matched := [name for name in computed if name in given]):
        names = f"it has {show(list(given)[:_NAMES_QUOTED])}, and the model {show(computed[:_NAMES_QUOTED])}"
        raise invalid("against", f"no name in {label} is of a tensor that the model computes: {names}")
    findings = _Findings(network, tolerances, (yield from side.tensors(inputs, matched)), given)
    yield from aside(findings.line_up)

    arithmetic = None
    differing = [name for name in matched if name in findings.total and findings.total[name].differing]
    if differing:
        cuts = yield from aside(lambda: Cuts(network, inputs, findings.theirs))
        yield from _run_alone(side, cuts, findings, differing)
        culprits = [
            item for item in findings.layers() if item.dtype in CODES and item.own and item.own.differing
        ]
        if first := min(culprits, key=lambda layer: layer.name in findings.ties, default=None):
            own = findings.own[first.name]
            arithmetic = yield from explain(side, cuts, first.name, own, findings.theirs, tolerances)

    named = {*network.file.inputs, *network.file.constants}
    named.update(name for operation in network.operations for name in operation.outputs)
    return Comparison(
        str(network.path),
        side.label,
        label,
        list(findings.layers()),
        arithmetic,
        unmatched=[name for name in given if name not in named],
        missing=[name for name in computed if name not in given],
        skipped=[name for name in given if name in named and name not in findings.ours],
    )
