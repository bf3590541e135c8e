"""Single layers beside their peers: python -m benchmarks.speed.layers"""

import functools
import statistics
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import typer

from convpool._tensor import Array
from convpool_server.app import open_device
from convpool_server.engine.cuda import interface as cuda
from convpool_server.engine.runtime.device import Device
from convpool_server.settings import Settings

from .measure import CPU_PAUSE, interleaved, require_agreement
from .ours import copy_bandwidth, copy_microseconds, launch_microseconds, trial_of
from .peers import Peer
from .suite import (
    DENSE,
    DEPTHWISE,
    GROUPED,
    LARGE_WINDOWS,
    POOLING,
    RAGGED,
    SEPARABLE,
    Layer,
    request,
    varied,
)

PEER_MODULES = {"PyTorch": "pytorch", "ONNX Runtime": "onnx_runtime", "LiteRT": "litert"}
_SAME_COPY = "a copy of its size"  # Stands in where there is no peer.


@dataclass(frozen=True)
class Row:
    layer: Layer
    ours_us: float
    peers_us: dict[str, float]
    of_copy: float  # Input and output bytes per second, as a share of the copy kernel's.
    in_graph_us: float | None  # Ours as the server launches it, with many runs in one CUDA graph.

    def ratio(self, peer: str | None = None) -> float:
        """How many times faster we are than a peer, or than the fastest one."""
        return (self.peers_us[peer] if peer else min(self.peers_us.values())) / self.ours_us


def groups_for(device: Device) -> dict[str, list[Layer]]:
    if device.info.is_cpu:
        families = {"depthwise": DEPTHWISE, "pooling": POOLING, "ragged depthwise": RAGGED}
        groups = {
            f"{name} float32": varied(layers, batch=1) + varied(layers, batch=8)
            for name, layers in families.items()
        }
        groups["large windows float32"] = varied(LARGE_WINDOWS, batch=8)
        return groups | {"depthwise float32 NCHW": varied(DEPTHWISE, batch=8, layout="NCHW")}
    families = {
        "depthwise": DEPTHWISE,
        "pooling": POOLING,
        "separable": SEPARABLE,
        "dense": DENSE,
        "grouped": GROUPED,
        "ragged depthwise": RAGGED,
        "large windows": LARGE_WINDOWS,
    }
    groups = {}
    for dtype in ("float32", "float16"):
        groups |= {f"{name} {dtype}": varied(layers, dtype=dtype) for name, layers in families.items()}
        groups[f"depthwise {dtype} NCHW"] = varied(DEPTHWISE, dtype=dtype, layout="NCHW")
    return groups | {
        "depthwise int8": varied(DEPTHWISE, dtype="int8"),
        "pooling int8": varied(POOLING, dtype="int8"),
    }


@functools.cache
def peer_named(name: str) -> Peer:
    return Peer(PEER_MODULES[name])


def _check_int8(device: Device, layer: Layer, output: Array) -> None:
    """No peer has these kernels, so the first image is checked against the same layer in float32."""
    op, config, inputs = request(replace(layer, batch=1))
    scales = {name: tensor.scale for name, tensor in inputs.items() if name != "bias"}
    real = {name: inputs[name].data * np.float32(scale) for name, scale in scales.items()}
    if "bias" in inputs:
        real["bias"] = (request(layer)[2]["bias"] * scales["input"] * scales["weights"]).astype(np.float32)
        real["weights"] = request(layer)[2]["weights"].data * np.float32(scales["weights"])
    scale, zero_point = config.pop("output_scale", scales["input"]), config.pop("output_zero_point", 0)
    expected = trial_of(device, op, config, real).outputs["output"] / scale + zero_point
    if np.abs(output[:1] - expected).max() > 1:
        raise AssertionError(f"{layer}: int8 is more than one code from float32")


def measure(device: Device, with_graphs: Device | None, layer: Layer, bandwidth: float, rounds: int) -> Row:
    op, config, inputs = request(layer)
    trial = trial_of(device, op, config, inputs)
    output = trial.outputs["output"]
    names = list(PEER_MODULES) if device.info.is_cpu and layer.layout == "NHWC" else ["PyTorch"]
    if layer.dtype == "int8":
        names = []
        _check_int8(device, layer, output)
    for name in names:
        theirs = peer_named(name).prepare("layer", layer, not device.info.is_cpu)
        require_agreement(
            output if layer.layout == "NHWC" else output.transpose(0, 2, 3, 1), theirs, f"{layer}, {name}"
        )
    timers = {"ours": trial.microseconds} | {name: peer_named(name).microseconds for name in names}
    if with_graphs and layer.dtype == "float16" and layer.family in ("dense", "separable"):
        replayed = trial_of(with_graphs, op, config, inputs)
        require_agreement(replayed.outputs["output"], output, f"{layer}, in a graph")
        timers["in a graph"] = replayed.microseconds_in_a_row
    times = interleaved(timers, rounds, pause=CPU_PAUSE if device.info.is_cpu else 0)
    ours, in_graph = times.pop("ours"), times.pop("in a graph", None)
    moved = output.nbytes + layer.batch * layer.side**2 * layer.channels * output.itemsize
    if not names:
        times[_SAME_COPY] = copy_microseconds(device, moved)
    return Row(layer, ours, times, moved / ours / bandwidth, in_graph)


def table(title: str, rows: list[Row]) -> str:
    peers = list(rows[0].peers_us)
    columns = [*peers, None] if len(peers) > 1 else peers
    lines = [[title, "convpool, µs", *(f"× {peer or 'the fastest'}" for peer in columns), "of copy"]]
    lines.append(["---", *["---:"] * (len(lines[0]) - 1)])
    for row in rows:
        ratios = [f"{row.ratio(peer):.2f}" for peer in columns]
        lines.append([str(row.layer), f"{row.ours_us:.0f}", *ratios, f"{row.of_copy:.0%}"])
    means = [f"**{statistics.geometric_mean(row.ratio(peer) for row in rows):.2f}**" for peer in columns]
    lines.append(
        ["geometric mean", "", *means, f"{statistics.geometric_mean(row.of_copy for row in rows):.0%}"]
    )
    if in_graphs := [row.peers_us["PyTorch"] / row.in_graph_us for row in rows if row.in_graph_us]:
        cells = [*(f"{ratio:.2f}" for ratio in in_graphs), f"{statistics.geometric_mean(in_graphs):.2f}"]
        for line, cell in zip(lines, ["× PyTorch, ours in a graph too", "---:", *cells], strict=True):
            line.append(cell)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def run(device: Device, only: str = "", rounds: int = 7) -> dict[str, list[Row]]:
    bandwidth = copy_bandwidth(device)
    print(f"{device.info}, driver {device.info.driver}.")
    launch = launch_microseconds(device)
    print(f"Copy kernel: {bandwidth / 1000:.0f} GB/s. A layer of one element: {launch:.1f} µs.\n")
    with_graphs = open_device(Settings(cuda_graphs=True), device.info) if device.info.inline_ptx else None
    if with_graphs and not isinstance(with_graphs.context, cuda.Context):
        raise RuntimeError("CUDA's driver is not usable, and the peer needs it too")
    results = {}
    for title, layers in groups_for(device).items():
        if only in title:
            results[title] = [measure(device, with_graphs, layer, bandwidth, rounds) for layer in layers]
            print(table(title, results[title]), end="\n\n", flush=True)
    if with_graphs:
        with_graphs.close()
    return results


def main(
    only: Annotated[str, typer.Option(help="Only the tables with this in their title.")] = "", rounds: int = 7
) -> None:
    """Prints Markdown tables. CONVPOOL_DEVICE chooses the device."""
    run(open_device(Settings(cuda_graphs=False)), only, rounds)


if __name__ == "__main__":
    typer.run(main)
