"""Pictures a second, from JPEG to five labels: python -m benchmarks.speed.throughput. It needs wrk."""

import io
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import typer
from PIL import Image

from convpool_server.app import choose_devices
from convpool_server.engine.opencl.compiler_pool import usable_cores
from convpool_server.settings import Settings
from tests.support.server import Server

from .load import Load, plain_server, rates
from .measure import require_agreement
from .network_suite import exported
from .networks import TOLERANCES

NETWORK, CLIENTS = "MobileNetV2", 16
_PLAIN = ("--factory", "benchmarks.speed.plain_classifier:create_app")


def _jpeg() -> bytes:
    """Smooth noise, which at ImageNet's usual size compresses about as a photograph does."""
    coarse = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize((500, 375), Image.Resampling.BICUBIC).save(file, "JPEG", quality=85)
    return file.getvalue()


def _reply(url: str, load: Load) -> dict:
    reply = httpx.post(url, content=load.body, headers={"Content-Type": load.content_type}, timeout=120)
    return reply.raise_for_status().json()


def run(rounds: int = 3) -> float:
    """How many times the rate of the plain server at its best setting."""
    on_gpu, load = not choose_devices(Settings())[0].is_cpu, Load(_jpeg(), "image/jpeg", CLIENTS, 4)
    dtype, cores = "float16" if on_gpu else "float32", usable_cores()
    peers = {"ONNX Runtime, a picture on each core": 1, "ONNX Runtime, each picture on all cores": cores}
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "network.onnx")
        shutil.copy(exported([NETWORK], on_gpu)[NETWORK], path)
        path.with_suffix(".toml").write_text(f'dtype = "{dtype}"\n')
        server = stack.enter_context(Server("--models", path.parent))
        urls = {"convpool": f"{server.url}/v1/models/network/run?top=5"}
        [[best]] = _reply(urls["convpool"], load)["top"].values()
        ours = np.array([entry["score"] for entry in best])
        for name, threads in ({"PyTorch in a CUDA graph": 1} if on_gpu else peers).items():
            model = NETWORK if on_gpu else str(path)
            plain = plain_server(*_PLAIN, PLAIN_SERVER_MODEL=model, PLAIN_SERVER_THREADS=str(threads))
            urls[name] = f"{stack.enter_context(plain)}/classify"
            require_agreement(ours, np.array([*_reply(urls[name], load).values()]), name, TOLERANCES[dtype])
        rate = rates(urls, load, rounds)
    print(f"| {NETWORK} in {dtype}, {CLIENTS} clients with JPEGs of 500×375 | Pictures a second |")
    print("| --- | ---: |", *(f"| {name} | {value:.0f} |" for name, value in rate.items()), "", sep="\n")
    return rate.pop("convpool") / max(rate.values())


if __name__ == "__main__":
    typer.run(run)
