"""convpool tune."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from convpool import StatusError

from ..api.bodies import decode_tensors
from ..api.v1.schemas import DefinitionBody
from ..app import choose_devices
from ..engine.graph.definition import Definition
from ..engine.planning.device_info import DeviceInfo
from ..engine.planning.refusals import parse
from ..engine.runtime.device import Device
from ..engine.tuning.budget import profile, search_until, slowest_first
from ..engine.tuning.cache import TuningCache
from ..engine.tuning.search import Finding, find_layers
from ..models import define_model, find_models
from ..settings import Settings
from .options import fail, with_settings

_SECONDS_PER_FILE = 240


@with_settings("device", "cache_dir", "cuda_graphs", "models")
def tune(
    settings: Settings,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="ONNX or TFLite models, or JSON bodies of POST /v1/functions.", show_default=False
        ),
    ] = None,
    batch: Annotated[int, typer.Option(min=1, help="The batch size to be fastest at, where it is free.")] = 1,
    float16: Annotated[bool, typer.Option("--float16", help="Tune models as loaded in float16.")] = False,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="The time to spend on each device, slowest layers first. With inf, every variant is tried.",
            show_default=f"{_SECONDS_PER_FILE} for each file",
        ),
    ] = None,
) -> None:
    """Find the fastest kernel for each layer, for the server to use from its next start."""
    paths = [*(files or []), *(find_models(settings.models) if settings.models else [])]
    if not paths:
        fail("Nothing to tune. Name model files, function definitions in JSON, or a folder with --models.")
    if budget is not None and not budget > 0:
        fail(f"--budget must be more than 0 seconds, not {budget:g}.")
    definitions = {path: _define(path, "float16" if float16 else None, settings.models) for path in paths}
    for info in choose_devices(settings):
        _tune_device(settings, info, definitions, batch, budget or _SECONDS_PER_FILE * len(paths))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Says which of several files was refused."""
    try:
        yield
    except StatusError as error:
        fail(f"{path}: {error}")


def _define(path: Path, dtype: str | None, repository: Path | None) -> Definition:
    if path.suffix.lower() != ".json":
        return define_model(path, dtype, repository)
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        fail(f"{path} cannot be read as JSON: {error}")
    with _naming(path):
        body = parse(DefinitionBody, content, "")
        return Definition.with_constants(body.op, body.config, decode_tensors(body.inputs, "inputs"))


def _report(finding: Finding) -> str:
    outcome = "none of the variants that were tried runs here"
    if finding.winner:
        outcome = f"{finding.default_us:.0f} to {finding.winner_us:.0f} µs, {finding.winner}"
    lines = [
        f"{finding.layer.name}: {outcome}" + f" ({len(finding.untried)} untried)" * bool(finding.untried)
    ]
    lines += [f"  {variant} was rejected: {reason}" for variant, reason in finding.rejected.items()]
    return "\n".join(lines)


def _store(cache: TuningCache, finding: Finding) -> None:
    """After each layer, so that an interrupted search keeps what it found."""
    if finding.winner:
        cache.record(finding.layer, finding.winner)
    try:
        cache.save()
    except OSError as error:
        fail(f"{cache.path} cannot be written: {error.strerror}. Choose another --cache-dir.")


def _tune_device(
    settings: Settings, info: DeviceInfo, definitions: dict[Path, Definition], batch: int, seconds: float
) -> None:
    deadline, cache = time.monotonic() + seconds, TuningCache(settings.cache_dir, info)
    latest: dict[str, Finding] = {}
    with (
        closing(
            Device(info, settings, settings.cache_dir, cache.choose, cuda_graphs=settings.cuda_graphs)
        ) as device,
        Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress,
    ):
        for path, definition in definitions.items():
            with _naming(path):  # What the server would refuse at this batch size, before any time is spent.
                definition.fill(device.new_plan(), batch)
        layers = find_layers(device, list(definitions.values()), batch)
        task = progress.add_task("Tuning", total=sum(len(layer.variants) for layer in layers))
        ranked = slowest_first(layers, profile(device, list(definitions.values()), batch))
        for finding in search_until(deadline, device, ranked, batch, lambda: progress.advance(task)):
            latest[finding.layer.name] = finding
            _store(cache, finding)
            progress.stop()
            typer.echo(_report(finding))
            progress.start()
    typer.echo(f"Tuned {len(latest)} layers on {info}." + (f" Saved in {cache.path}" if latest else ""))
    if unfinished := len(layers) - sum(not finding.untried for finding in latest.values()):
        typer.echo(f"The time ran out with variants of {unfinished} layers untried. --budget gives more.")
