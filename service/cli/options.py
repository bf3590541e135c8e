"""What the subcommands share: flags made from Settings, and a way to stop with a message."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, NoReturn

import typer
from pydantic import ValidationError

from convpool import StatusError

from ..engine.opencl.discovery import NoDeviceError
from ..settings import Settings

Command = Callable[..., None]
_FLAG_TYPES: dict[Any, Any] = {bool: bool, tuple[str, ...]: list[str]}  # Any other is one text.


def fail(message: str, exit_code: int = 1) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(exit_code)


def flag_of(setting: str) -> str:
    return "--" + setting.removeprefix("http_").replace("_", "-")


def variable_of(setting: str) -> str:
    return f"CONVPOOL_{setting.upper()}"


def _parameter(setting: str) -> inspect.Parameter:
    field = Settings.model_fields[setting]
    is_unset = field.default_factory or field.default in (None, False, ())
    default = "" if is_unset else f" Default: {field.default}."
    flag = flag_of(setting)
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if field.default is True else flag,
        help=f"{field.description}{default} Variable: {variable_of(setting)}.",
        metavar=None if field.annotation is bool else "VALUE",
        show_default=False,
    )
    # Values stay text here, so that pydantic reads a flag exactly as it reads the variable.
    annotation = Annotated[_FLAG_TYPES.get(field.annotation, str) | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(setting, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def with_settings(*names: str, exit_code: int = 1) -> Callable[[Command], Command]:
    """Gives a command a flag for each named setting, and passes it Settings as its first argument."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            flags = {name: value for name in names if (value := arguments.pop(name)) is not None}
            try:
                settings = Settings(**flags)
            except ValidationError as error:
                fail("\n".join(_explain(problem, flags) for problem in error.errors()), exit_code)
            try:
                command(settings, **arguments)
            except (NoDeviceError, StatusError) as error:
                fail(str(error), exit_code)

        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [*own, *map(_parameter, names)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _explain(problem: Any, flags: dict[str, Any]) -> str:
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    setting = problem["loc"][0]
    source = flag_of(setting) if setting in flags else variable_of(setting)
    return f"{source}: {problem['msg'].removeprefix('Value error, ')}, got {problem['input']!r}"
