"""The `convpool` command: one module for each subcommand."""

import typer

from .devices import devices
from .run import run
from .selftest import selftest
from .serve import serve
from .tune import tune

app = typer.Typer(
    help="Convolution and pooling over HTTP, on any OpenCL device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (serve, devices, selftest, tune, run):
    app.command()(command)
