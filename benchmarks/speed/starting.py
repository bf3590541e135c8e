"""The first answer from an empty cache, and what tuning gives: python -m benchmarks.speed.starting"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer

from convpool import Client
from convpool_server.app import choose_devices
from convpool_server.settings import Settings
from tests.compatibility.history import RELEASES, commit_of, unpack
from tests.support.server import Server

from .measure import CPU_PAUSE, interleaved, require_agreement
from .network_suite import exported
from .networks import TOLERANCES, device_timer

FIRST, TUNED = "EfficientNet-B0", "MobileNetV2"
_IMAGE = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
# Each release runs it with its own SDK.
_FIRST_CALL = """
import sys, time
import numpy as np
from convpool import Client

url, model, image, scores = sys.argv[1:]
x, started = np.load(image), time.perf_counter()
[y] = Client(url, timeout=600).load_model(model)(x)
print(time.perf_counter() - started)
np.save(scores, y)
"""


class Starting(NamedTuple):
    first_answer_share: float  # Of the time that the first release takes.
    tune_seconds: float
    tune_gain: float


def _empty_caches(folder: Path) -> dict[str, str]:
    """Ours, and those that drivers keep for themselves."""
    names = ("CONVPOOL_CACHE_DIR", "XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")
    return {name: tempfile.mkdtemp(dir=folder) for name in names}


def first_answer(model: Path, folder: Path, rounds: int) -> float:
    commit = commit_of(RELEASES[0])
    sides = {"today": {}, "release": {"PYTHONPATH": str(unpack(commit, folder / "release"))}}
    np.save(image := folder / "image.npy", _IMAGE)
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, packages in sides.items():
            with Server(env=packages | _empty_caches(folder)) as server:
                command = [sys.executable, "-c", _FIRST_CALL, server.url, model, image, folder / name]
                samples[name].append(float(subprocess.check_output(command, env=os.environ | packages)))
    require_agreement(*(np.load(folder / f"{name}.npy") for name in sides), FIRST, TOLERANCES["float32"])
    today, release = map(statistics.median, samples.values())
    print(
        f"| First answer of {FIRST}, empty cache | {today:.1f} s | {release:.1f} s in release {commit[:7]} |"
    )
    return today / release


def tuning(model: Path, folder: Path, on_gpu: bool, rounds: int) -> tuple[float, float]:
    dtype, caches = "float16" if on_gpu else "float32", _empty_caches(folder)
    command = [sys.executable, "-m", "convpool_server", "tune", model, *["--float16"] * on_gpu]
    started = time.perf_counter()
    subprocess.run(command, env=os.environ | caches, stdout=subprocess.DEVNULL, check=True)
    seconds = time.perf_counter() - started
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(env=env)) for env in (_empty_caches(folder), caches)]
        models = [stack.enter_context(Client(each.url)).load_model(model, dtype=dtype) for each in servers]
        x = _IMAGE.astype(dtype)
        require_agreement(*(np.asarray(each(x)[0]) for each in models), f"tuned {TUNED}", TOLERANCES[dtype])
        timers = {"before": device_timer(models[0], x), "after": device_timer(models[1], x)}
        before, after = interleaved(timers, rounds, 0 if on_gpu else CPU_PAUSE).values()
    print(f"| `tune` of {TUNED} in {dtype}, empty cache | {seconds:.0f} s | |")
    print(f"| Its device time afterwards | {after / 1000:.3f} ms | {before / 1000:.3f} ms untuned |\n")
    return seconds, before / after


def run(rounds: int = 7) -> Starting:
    """It needs the repository's history, for the first release."""
    on_gpu = not choose_devices(Settings())[0].is_cpu
    paths = exported([FIRST, TUNED], on_gpu)
    with tempfile.TemporaryDirectory() as folder:
        print("| What | convpool | Beside |\n| --- | ---: | --- |")
        share = first_answer(paths[FIRST], Path(folder), min(rounds, 3))
        return Starting(share, *tuning(paths[TUNED], Path(folder), on_gpu, rounds))


if __name__ == "__main__":
    typer.run(run)
