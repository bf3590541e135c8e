"""What ten times the batch or the pixels costs, on Linux: python -m benchmarks.speed.scaling."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import typer

from convpool import Client
from tests.support.scrape import scrape
from tests.support.server import Server

from ..reliability.memory import megabytes_of
from .measure import Timer, interleaved
from .networks import device_timer
from .peers import by_the_clock, one_by_one
from .suite import Layer
from .wire import depthwise_function

# The smallest is already beyond a CPU's cache, which would otherwise flatter it.
BASE = Layer("depthwise", 2, 250, 32)
GROWN = {"batch": Layer("depthwise", 20, 250, 32), "pixels": Layer("depthwise", 2, 790, 32)}


class _Served(NamedTuple):
    timers: dict[str, Timer]
    megabytes: Callable[[], float]  # The most that it has needed so far.


def _serve(stack: ExitStack, layer: Layer) -> _Served:
    """Each size has a server of its own, so that its memory can be told apart."""
    server = stack.enter_context(Server())
    function, x = depthwise_function(stack.enter_context(Client(server.url)), layer)
    pid = server.process.pid
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # Forgets the compiler's peak.
    idle = megabytes_of(pid, "VmRSS")
    timers = {
        "round trip": one_by_one(by_the_clock(lambda: function(x))),
        "device time": device_timer(function, x),
    }
    return _Served(
        timers,
        lambda: megabytes_of(pid, "VmHWM") - idle + scrape(server.url)["device_bytes", "scratch"] / 1e6,
    )


def run(rounds: int = 7) -> float:
    """The largest growth of any cost."""
    with ExitStack() as stack:
        sizes = {name: _serve(stack, layer) for name, layer in {"base": BASE, **GROWN}.items()}
        costs = {
            kind: interleaved({name: size.timers[kind] for name, size in sizes.items()}, rounds, 0)
            for kind in sizes["base"].timers
        }
        costs["host and device memory"] = {name: size.megabytes() for name, size in sizes.items()}
    growths = {name: [cost[name] / cost["base"] for cost in costs.values()] for name in GROWN}
    print(f"| ten times the | {' | '.join(costs)} |\n| --- |{' ---: |' * len(costs)}")
    for name, ratios in growths.items():
        print(f"| {name} | {' | '.join(f'{ratio:.1f}×' for ratio in ratios)} |")
    print()
    return max(map(max, growths.values()))


if __name__ == "__main__":
    typer.run(run)
