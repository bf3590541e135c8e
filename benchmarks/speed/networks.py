"""Whole networks beside their peers: python -m benchmarks.speed.networks"""

import functools
import statistics
import time
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import typer
from PIL import Image, ImageDraw

from convpool import Client, Function, Model
from convpool._tensor import Array
from convpool_server.app import choose_devices
from convpool_server.engine.planning.device_info import DeviceInfo
from convpool_server.settings import Settings
from tests.support.server import Server

from .measure import CPU_PAUSE, Timer, interleaved, require_agreement, within_turn
from .network_suite import Case, prepare_cases
from .peers import Peer, by_the_clock, one_by_one
from .socket_floor import bare_exchange

PEER_MODULES = {
    "PyTorch in a CUDA graph": "pytorch_network",
    "ONNX Runtime": "onnx_runtime_network",
    "LiteRT with XNNPACK": "litert_network",
    "OpenVINO": "openvino_network",
}
# Of the norm of the first output. Every layer rounds, and XNNPACK requantises in floats.
TOLERANCES = {"float32": 1e-4, "float16": 2e-2, "int8": 5e-2}


@dataclass(frozen=True)
class Row:
    case: Case
    launches: int
    device_us: float  # From the first kernel's start to the last one's end, in requests through the SDK.
    caller_us: float  # The clock around the SDK's call, over loopback.
    floor_us: float
    peer: str
    peer_us: float
    openvino_us: float | None  # On a CPU, if it runs the file and agrees.

    @property
    def ratio(self) -> float:
        """How many times faster our device time is than the peer's."""
        return self.peer_us / self.device_us

    @property
    def openvino_ratio(self) -> float | None:
        return self.openvino_us / self.device_us if self.openvino_us else None

    @property
    def share_of_allowance(self) -> float:
        """The caller's time, as a share of the device's, half a millisecond, and 1.5 socket floors."""
        return self.caller_us / (self.device_us + 500 + 1.5 * self.floor_us)


@functools.cache
def peer_named(name: str) -> Peer:
    return Peer(PEER_MODULES[name])


def _peer_call(case: Case, x: Array, on_gpu: bool) -> tuple[str, tuple[Any, ...]]:
    if on_gpu:
        return "PyTorch in a CUDA graph", (case.network, x)
    return "ONNX Runtime" if case.path.suffix == ".onnx" else "LiteRT with XNNPACK", (case.path, x)


def _input_for(case: Case, shape: list[int]) -> Array:
    """Noise, but for a detector of text, whose result on noise is only rounding errors around zero."""
    if case.network.endswith("det_infer"):
        page = Image.new("L", (shape[3], shape[2]), 255)
        ImageDraw.Draw(page).text((40, 40), "Whole networks\nbeside their peers", 0, font_size=48)
        return np.broadcast_to(np.asarray(page) / 127.5 - 1, shape)
    rng = np.random.default_rng(0)
    return rng.integers(-128, 128, shape) if case.dtype == "int8" else rng.standard_normal(shape)


def device_timer(model: Model[Any] | Function[Any], x: Array) -> Timer:
    return lambda runs: statistics.median((model(x), model.info["kernel_us"])[1] for _ in within_turn(runs))


def _overhead_timer(model: Model[Any], x: Array) -> Timer:
    """Each call's time less its own device time, which on a CPU varies by more than this whole difference."""

    def overhead_us() -> float:
        started = time.perf_counter()
        model(x)
        return (time.perf_counter() - started) * 1e6 - model.info["kernel_us"]

    return lambda runs: statistics.median(overhead_us() for _ in range(runs))


def _openvino_timer(case: Case, x: Array, ours: Array) -> dict[str, Timer]:
    """No target rests on it, so a file that it refuses or gets wrong is only left out."""
    try:
        theirs = peer_named("OpenVINO").prepare("network", case.path, x)
        require_agreement(ours, theirs, f"{case}, OpenVINO", TOLERANCES[case.dtype])
    except (RuntimeError, AssertionError, ValueError) as error:
        typer.echo(error, err=True)
        return {}
    return {"openvino": peer_named("OpenVINO").microseconds}


def measure(client: Client, case: Case, rounds: int, on_gpu: bool) -> Row:
    model = client.load_model(case.path, dtype=None if case.dtype == "int8" else case.dtype)
    [spec] = model.inputs.values()
    x = _input_for(case, case.input_shape(spec.shape)).astype(spec.dtype)
    outputs = [np.asarray(output) for output in model(x)]
    peer, arguments = _peer_call(case, x, on_gpu)
    theirs = peer_named(peer).prepare("network", *arguments)
    require_agreement(outputs[0], theirs, f"{case}, {peer}", TOLERANCES[case.dtype])

    with bare_exchange(x.nbytes, sum(output.nbytes for output in outputs)) as exchange:
        timers = {
            "device": device_timer(model, x),
            "peer": peer_named(peer).microseconds,
            "overhead": _overhead_timer(model, x),
            "floor": one_by_one(by_the_clock(exchange)),
            **({} if on_gpu else _openvino_timer(case, x, outputs[0])),
        }
        times = interleaved(timers, rounds, pause=0 if on_gpu else CPU_PAUSE)
    launches, caller = len(model.info["kernels"]), times["device"] + times["overhead"]
    return Row(
        case,
        launches,
        times["device"],
        caller,
        times["floor"],
        peer,
        times["peer"],
        times.get("openvino"),
    )


def run(device: DeviceInfo, only: str = "", rounds: int = 7) -> list[Row]:
    print(f"{device}, driver {device.driver}.\n")
    titles = ["Kernels", "Device, ms", "Peer", "Peer, ms", "× the peer", "Caller, ms", "Socket floor, ms"]
    titles += ["× OpenVINO"] * device.is_cpu
    print(f"| Network | {' | '.join(titles)} |")
    print("| --- |" + "".join(" --- |" if title == "Peer" else " ---: |" for title in titles))
    rows = []
    with Server("--device", device.index) as server, Client(server.url) as client:
        for case in prepare_cases(only, not device.is_cpu):
            rows.append(row := measure(client, case, rounds, not device.is_cpu))
            ours, theirs, caller, floor = (
                f"{time / 1000:.2f}" for time in (row.device_us, row.peer_us, row.caller_us, row.floor_us)
            )
            cells = [case, row.launches, ours, row.peer, theirs, f"{row.ratio:.2f}", caller, floor]
            cells += [f"{row.openvino_ratio:.2f}" if row.openvino_ratio else ""] * device.is_cpu
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print()
    for dtype in sorted({row.case.dtype for row in rows if row.openvino_ratio}):
        ratios = [row.openvino_ratio for row in rows if row.openvino_ratio and row.case.dtype == dtype]
        print(f"Beside OpenVINO, {len(ratios)} in {dtype}: {statistics.geometric_mean(ratios):.2f}×.\n")
    return rows


def main(
    only: Annotated[str, typer.Option(help="Only the rows with this in their title.")] = "", rounds: int = 7
) -> None:
    """Prints a Markdown table. CONVPOOL_DEVICE chooses the device."""
    run(choose_devices(Settings())[0], only, rounds)


if __name__ == "__main__":
    typer.run(main)
