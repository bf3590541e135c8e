"""What bounds each layer on an NVIDIA GPU. It needs Nsight Compute's ncu.

python -m benchmarks.speed.counters
"""

import csv
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyopencl as cl
import typer

from convpool._tensor import Array
from convpool_server.app import open_device
from convpool_server.engine.cuda.ptx import adapted
from convpool_server.engine.planning.structs import pack_number
from convpool_server.engine.planning.tensor import Buffer
from convpool_server.engine.runtime.device import Device
from convpool_server.engine.runtime.executable import Executable
from convpool_server.engine.runtime.runner import Runner
from convpool_server.settings import Settings

from .cuda_replay import Replay
from .ours import plan_of
from .suite import DEPTHWISE, POOLING, SEPARABLE, Layer, request, varied

LAYERS = varied(DEPTHWISE + SEPARABLE, dtype="float16") + varied(DEPTHWISE + POOLING, dtype="int8")
_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
# Each column's counter, and how it is shown.
COLUMNS = {
    "µs": ("gpu__time_duration.sum", "{:.0f}", 1e-3),
    "memory": (f"gpu__dram_throughput{_OF_PEAK}", "{:.0f}%", 1),
    "L2": (f"lts__throughput{_OF_PEAK}", "{:.0f}%", 1),
    "L2, MB": ("lts__t_bytes.sum", "{:.0f}", 1e-6),
    "issue": (f"smsp__issue_active{_OF_PEAK}", "{:.0f}%", 1),
    "tensor cores": (f"sm__pipe_tensor_cycles_active{_OF_PEAK}", "{:.0f}%", 1),
    "occupancy": ("sm__warps_active.avg.pct_of_peak_sustained_active", "{:.0f}%", 1),
    "registers": ("launch__registers_per_thread", "{:.0f}", 1),
}


def _replays(device: Device, layer: Layer) -> Iterator[tuple[str, Replay]]:
    """Of each of a layer's kernels, with its inputs and outputs as a real run leaves them."""
    plan, inputs = plan_of(device, *request(layer))
    executable, runner = Executable(device, plan), Runner(device)
    memory = {buffer: resident.memory for buffer, resident in executable.constants.items()}
    memory |= runner.run(executable, inputs).bound

    def content(buffer: Buffer) -> Array:
        if buffer not in memory:  # An intermediate. The input's values stand in for its own.
            return np.resize(inputs["input"].reshape(-1).view(np.uint8), buffer.nbytes)
        array = np.empty(buffer.nbytes, np.uint8)
        cl.enqueue_copy(runner.queue.handle, array, memory[buffer])
        return array

    for launch in plan.launches:
        ptx = adapted(device.programs.get(launch).result().built.binaries[0], launch.program)
        arguments = [value if isinstance(value, bytes) else content(value) for value in launch.arguments]
        kernel, global_offset = launch.program.kernel, pack_number(0)
        yield (
            f"{layer} {layer.dtype}" + f", `{kernel}`" * (len(plan.launches) > 1),
            Replay(ptx, kernel, launch.items, launch.group, [*arguments, global_offset]),
        )


def _counted(replays: list[Replay]) -> list[dict[str, str]]:
    metrics = ",".join(counter for counter, _, _ in COLUMNS.values())
    profiler = ["ncu", "--clock-control", "none", "--csv", "--page", "raw", "--print-units", "base"]
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(replays))
        command = [
            *profiler,
            "--metrics",
            metrics,
            sys.executable,
            "-m",
            f"{__package__}.cuda_replay",
            file.name,
        ]
        report = subprocess.check_output(command, text=True)
    _units, *rows = csv.DictReader(line for line in report.splitlines() if line.startswith('"'))
    return rows


def main() -> None:
    """Prints a Markdown table. Shares are of each unit's peak."""
    device = open_device(Settings(cuda_graphs=False))
    names, replays = zip(*(named for layer in LAYERS for named in _replays(device, layer)), strict=True)
    print(f"# Hardware counters: {device.info.name}\n")
    print("Written by `python -m benchmarks.speed.counters`. See the [method](../performance.md#method).\n")
    print(f"| Layer | {' | '.join(COLUMNS)} |\n| --- |{' ---: |' * len(COLUMNS)}")
    for name, row in zip(names, _counted(list(replays)), strict=True):
        cells = [
            form.format(float(row[key].replace(",", "")) * scale) for key, form, scale in COLUMNS.values()
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    typer.run(main)
