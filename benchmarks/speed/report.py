"""Holding the measurements against the project's targets, as a table and a plot."""

import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from . import layers, networks, pictures, starting

Tables = dict[str, list[layers.Row]]
_LONGEST_BAR = 3  # Or the others would be too short for their labels.
# By type and batch: the least geometric mean, and the least for any one network.
_GPU_NETWORK_TARGETS = {
    ("float16", 1): (1.25, 0.7),
    ("float16", 32): (1.7, 1.1),
    ("float32", 1): (1.2, None),
    ("float32", 32): (1.5, None),
}


class Score(NamedTuple):
    what: str
    reached: float
    target: float
    form: str = "{:.2f}×"
    is_ceiling: bool = False

    @property
    def margin(self) -> float:
        """1 or more where the target is met."""
        return self.target / self.reached if self.is_ceiling else self.reached / self.target


def _mean_ratio(rows: Iterable[layers.Row], peer: str | None = "PyTorch") -> float:
    return statistics.geometric_mean(row.ratio(peer) for row in rows)


def _network_scores(what: str, rows: list[networks.Row], mean: float, worst: float | None) -> Iterator[Score]:
    if ratios := [row.ratio for row in rows]:
        yield Score(what, statistics.geometric_mean(ratios), mean)
        if worst:
            yield Score(f"{what.partition(', of')[0]}, worst case", min(ratios), worst)


def _caller_score(nets: list[networks.Row]) -> Score:
    worst = max(row.share_of_allowance for row in nets)
    return Score("caller's time, of its allowance, worst case", worst, 1, is_ceiling=True)


def gpu_network_scores(nets: list[networks.Row]) -> Iterator[Score]:
    for kind, targets in _GPU_NETWORK_TARGETS.items():
        rows = [row for row in nets if (row.case.dtype, row.case.batch) == kind]
        yield from _network_scores("networks {} batch {}, of a CUDA graph".format(*kind), rows, *targets)
    yield _caller_score(nets)


def gpu_layer_scores(tables: Tables) -> Iterator[Score]:
    for dtype, dense in (("float32", 1.1), ("float16", 0.75)):
        yield Score(f"dense {dtype}, of bare cuDNN", _mean_ratio(tables[f"dense {dtype}"]), dense)
        yield Score(f"large windows {dtype}, of bare cuDNN", _mean_ratio(tables[f"large windows {dtype}"]), 2)
    for dtype, depthwise, separable in (("float32", 1.55, 1.2), ("float16", 1.35, 1.5)):
        rows = tables[f"depthwise {dtype}"]
        yield Score(f"depthwise {dtype}, of bare cuDNN", _mean_ratio(rows), depthwise)
        yield Score(f"depthwise {dtype}, worst case", min(row.ratio() for row in rows), 0.9)
        yield Score(
            f"depthwise {dtype} NCHW, of PyTorch's", _mean_ratio(tables[f"depthwise {dtype} NCHW"]), 2
        )
        maxima = [row for row in tables[f"pooling {dtype}"] if row.layer.family == "max"]
        yield Score(f"max pooling {dtype}, of PyTorch", _mean_ratio(maxima), 1.8)
        yield Score(
            f"separable {dtype}, of the cuDNN pair", _mean_ratio(tables[f"separable {dtype}"]), separable
        )
    for dtype in ("float32", "float16", "int8"):
        small = [row for row in tables[f"depthwise {dtype}"] if row.layer.size == 3]
        for name, rows in (("3×3 depthwise", small), ("pooling", tables[f"pooling {dtype}"])):
            share = statistics.geometric_mean(row.of_copy for row in rows)
            yield Score(f"{name} {dtype}, of copy bandwidth", share, 0.85, "{:.1%}")


def cpu_network_scores(nets: list[networks.Row]) -> Iterator[Score]:
    floats, codes = ([row for row in nets if row.case.dtype == dtype] for dtype in ("float32", "int8"))
    yield from _network_scores("float networks, of their own runtime", floats, 1, 0.6)
    yield from _network_scores("int8 networks, of LiteRT with XNNPACK", codes, 0.7, None)
    yield _caller_score(nets)


def filter_scores(filters: dict[str, list[pictures.Row]]) -> Iterator[Score]:
    ratios = [row.ratio for rows in filters.values() for row in rows]
    yield Score("picture filters, of OpenCV", statistics.geometric_mean(ratios), 0.7)


def cpu_layer_scores(tables: Tables) -> Iterator[Score]:
    for family in ("depthwise", "pooling"):
        rows = tables[f"{family} float32"]
        yield Score(f"{family}, of PyTorch", _mean_ratio(rows), 1.3)
        yield Score(f"{family}, of the fastest peer", _mean_ratio(rows, None), 1)


def service_scores(wire: dict[str, float], growth: float) -> Iterator[Score]:
    for size in ("1.6 MB", "32 MB"):
        yield Score(f"round trip {size}, of a plain server", wire[size], 2)
    yield Score("1 KB requests, of an echo's rate", wire["rate"], 0.7, "{:.0%}")
    yield Score("worst cost of ten times the input", growth, 11, "{:.1f}×", is_ceiling=True)


def throughput_scores(rate: float) -> Iterator[Score]:
    yield Score("pictures a second, of a plain server", rate, 1.5)


def starting_scores(start: starting.Starting) -> Iterator[Score]:
    yield Score("first answer, of the first release's time", start.first_answer_share, 0.5, is_ceiling=True)
    yield Score("time to tune MobileNetV2", start.tune_seconds, 300, "{:.0f} s", is_ceiling=True)
    yield Score("tuned MobileNetV2, of untuned", start.tune_gain, 1)


def table(scores: list[Score]) -> str:
    lines = ["| Measure | Reached | Target | Met |", "| --- | ---: | ---: | --- |"]
    for score in scores:
        reached, target = map(score.form.format, (score.reached, score.target))
        met = "yes" if score.margin >= 1 else "**no**"
        lines.append(f"| {score.what} | {reached} | {'at most ' * score.is_ceiling}{target} | {met} |")
    return "\n".join(lines)


def plot(scores: list[Score], title: str, path: Path) -> None:
    figure = Figure((9, 1.2 + 0.28 * len(scores)), layout="constrained")
    axes = figure.subplots()
    colours = ["#3b7dd8" if score.margin >= 1 else "#e08a2e" for score in scores]
    lengths = [min(score.margin, _LONGEST_BAR) for score in scores]
    bars = axes.barh([score.what for score in scores], lengths, color=colours)
    axes.bar_label(
        bars, [score.form.format(score.reached) for score in scores], label_type="center", color="white"
    )
    axes.axvline(1, color="black", linewidth=1)
    axes.set(
        xlabel=f"share of the target: 1 meets it, and bars end at {_LONGEST_BAR}",
        ylim=(len(scores) - 0.4, -0.6),
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    figure.savefig(path, dpi=100)
