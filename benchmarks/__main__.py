"""Every speed measurement for one machine: python -m benchmarks."""

import io
import json
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from convpool_server.app import open_device
from convpool_server.engine.runtime.device import Device
from convpool_server.engine.tuning.cache import TuningCache
from convpool_server.settings import Settings

from .speed import layers, networks, pictures, report, scaling, starting, throughput, wire

_ROUNDS = 7


class _Echoed(io.StringIO):
    """A part takes minutes, so its rows are shown as they come."""

    def write(self, text: str) -> int:
        typer.echo(text, nl=False, err=True)
        return super().write(text)


def _parts(device: Device, rounds: int) -> dict[str, Callable[[], Iterable[report.Score]]]:
    """By their headings. Each prints its tables."""
    on_cpu = device.info.is_cpu
    network_scores = report.cpu_network_scores if on_cpu else report.gpu_network_scores
    layer_scores = report.cpu_layer_scores if on_cpu else report.gpu_layer_scores
    return {
        "networks": lambda: network_scores(networks.run(device.info, rounds=rounds)),
        "layers": lambda: layer_scores(layers.run(device, rounds=rounds)),
        **({"filters": lambda: report.filter_scores(pictures.run(device, rounds))} if on_cpu else {}),
        "requests": lambda: report.service_scores(wire.run(rounds), scaling.run(rounds)),
        "throughput": lambda: report.throughput_scores(throughput.run()),
        "starting": lambda: report.starting_scores(starting.run(rounds)),
    }


def _write_page(device: Device, folder: Path, measured: dict[str, dict]) -> None:
    page, picture = (folder / f"{device.info.kind}.{suffix}" for suffix in ("md", "png"))
    scores = [report.Score(*score) for part in measured.values() for score in part["scores"]]
    folder.mkdir(parents=True, exist_ok=True)
    report.plot(scores, str(device.info), picture)
    tuned = len(TuningCache(Settings().cache_dir, device.info).winners)
    origin = f"Written by `python -m benchmarks`, with {tuned or 'no'} layers in the tuning cache."
    paragraphs = [
        f"# Results: {device.info.name}",
        f"{origin} See the [method](../performance.md#method).",
        report.table(scores),
        f"![Each measure against its target]({picture.name})",
        *(f"## {name.capitalize()}\n\n{part['text'].strip()}" for name, part in measured.items()),
    ]
    page.write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")
    typer.echo(f"Wrote {page}")


def main(
    parts: Annotated[
        list[str] | None, typer.Argument(help="Only these. The page keeps the latest run of the others.")
    ] = None,
    folder: Annotated[Path, typer.Option(help="Where gpu.md and gpu.png, or cpu.md and cpu.png, go.")] = Path(
        "docs/results"
    ),
    rounds: int = _ROUNDS,
) -> None:
    """Takes 10 to 15 minutes. CONVPOOL_DEVICE chooses the device."""
    settings = Settings(cuda_graphs=False)
    device = open_device(settings)
    known = _parts(device, rounds)
    if unknown := set(parts or ()) - known.keys():
        raise typer.BadParameter(f"{', '.join(sorted(unknown))}: the parts here are {', '.join(known)}")
    records = {name: settings.cache_dir / "benchmarks" / f"{device.info.index}-{name}.json" for name in known}
    for name in parts or known:
        typer.echo(f"Measuring {name} on {device.info}")
        with redirect_stdout(_Echoed()) as text:
            if rounds != _ROUNDS and name != "throughput":
                print(f"Measured with `--rounds {rounds}`.\n")
            scores = list(known[name]())
        records[name].parent.mkdir(parents=True, exist_ok=True)
        record = {"device": str(device.info), "text": text.getvalue(), "scores": scores}
        records[name].write_text(json.dumps(record))
        typer.echo(report.table(scores))
    measured = {name: json.loads(path.read_text()) for name, path in records.items() if path.exists()}
    # Machines may share a cache folder, and a device's index may pass to another.
    foreign = {name for name, part in measured.items() if part["device"] != str(device.info)}
    if missing := [name for name in known if name in foreign or name not in measured]:
        typer.echo(f"The page is written once these are measured too: {' '.join(missing)}")
    else:
        _write_page(device, folder, measured)


if __name__ == "__main__":
    typer.run(main)
