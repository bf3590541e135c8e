"""convpool compare."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from convpool import Comparison, StatusError
from convpool._comparing import Against, Side, Tolerances
from convpool._comparing import compare as compare_sides
from convpool._comparing.others import own_runtime

from ..engine.opencl.discovery import NoDeviceError
from ..engine.planning.refusals import invalid
from ..models import ModelSource
from ..settings import Settings
from .computing import drive, local_side
from .inputs import InputPaths, ModelPath, Pixels, RoundingFlag, read_inputs
from .options import fail, with_settings

_DIFFERENT, _TROUBLE = 1, 2  # As for cmp and diff.


@with_settings("cache_dir", "max_picture_pixels", exit_code=_TROUBLE)
def compare(
    settings: Settings,
    model: ModelPath,
    inputs: InputPaths,
    against: Annotated[
        str | None,
        typer.Option(
            help="litert (its reference kernels), xnnpack (LiteRT as it runs by default), onnxruntime, or a "
            ".npz file of tensors by name. Default: the second --device, else float32 if --dtype is float16, "
            "else the file's own runtime."
        ),
    ] = None,
    device: Annotated[
        list[str] | None, typer.Option(help="The device to run on. Give it twice to compare two devices.")
    ] = None,
    dtype: Annotated[
        Literal["float32", "float16"] | None, typer.Option(help="The width of every float tensor here.")
    ] = None,
    rounding: RoundingFlag = None,
    pixels: Pixels = None,
    atol: Annotated[
        float | None, typer.Option(help="How far floats may be apart. Default: 1e-6, or 1e-4 in float16.")
    ] = None,
    rtol: Annotated[
        float | None,
        typer.Option(help="And this share of the tensor's largest value. Default: 1e-4, or 0.01 in float16."),
    ] = None,
    steps: Annotated[int, typer.Option(help="How far 8-bit codes and other integers may be apart.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a report with a plot to this file.")] = None,
) -> None:
    """Compare every tensor of a model with another runtime's, and find the first that differs.

    Exits with 0 if every tensor agrees, 1 if not, and 2 if it could not compare them.
    """
    try:
        tolerances = Tolerances(atol, rtol, steps)
        overrides = {"picture": {"pixels": pixels} if pixels else None, "rounding": rounding}
        source = ModelSource(model, overrides, max_pixels=settings.max_picture_pixels)
        comparison = _compare(
            settings, source, inputs, against, device or [settings.device], dtype, tolerances
        )
    except StatusError as error:
        fail(error.status.message, _TROUBLE)
    except NoDeviceError as error:
        fail(str(error), _TROUBLE)
    typer.echo(json.dumps(comparison.to_dict(), indent=2, allow_nan=False) if as_json else str(comparison))
    if html:
        try:
            html.write_text(comparison.to_html(), "utf-8")
        except OSError as error:
            fail(f"{html} cannot be written: {error.strerror}", _TROUBLE)
    if comparison.first_difference is not None:
        raise typer.Exit(_DIFFERENT)


def _compare(
    settings: Settings,
    source: ModelSource,
    paths: list[Path],
    against: str | None,
    devices: list[str],
    dtype: str | None,
    tolerances: Tolerances,
) -> Comparison:
    if len(devices) > (1 if against else 2):
        raise invalid("device", "a comparison has two sides: give --device twice, or --against, but not both")
    feed = read_inputs(source, paths)
    network = source.network.part(dtype=dtype) if dtype else source.network
    with ExitStack() as stack:
        side, *seconds = (
            stack.enter_context(local_side(settings.model_copy(update={"device": name}), network))
            for name in devices
        )
        other: Against | Side
        if seconds:
            other = seconds[0]
        elif against is None and dtype == "float16":
            other = side._replace(network=network.part(dtype="float32"), label="float32")
        else:
            other = own_runtime(side) if against is None else against
        if dtype:
            side = side._replace(label=f"{side.label} in {dtype}")
        inputs = drive(side._replace(network=source.network).inputs(source.pictures, feed))
        return drive(compare_sides(side, inputs, other, tolerances))
