"""The outcome of a request, shared by the SDK and the server."""

import reprlib
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Code(StrEnum):
    """What kind of outcome a Status reports."""

    OK = "OK"
    INVALID_ARGUMENT = "INVALID_ARGUMENT"
    UNIMPLEMENTED = "UNIMPLEMENTED"
    UNAUTHENTICATED = "UNAUTHENTICATED"
    NOT_FOUND = "NOT_FOUND"
    RESOURCE_EXHAUSTED = "RESOURCE_EXHAUSTED"
    UNAVAILABLE = "UNAVAILABLE"
    DEADLINE_EXCEEDED = "DEADLINE_EXCEEDED"
    INTERNAL = "INTERNAL"


@dataclass(frozen=True)
class Status:
    """A code, a sentence that gives the value and the rule, and the dotted path of the field at fault."""

    code: Code
    message: str = ""
    field: str | None = None

    def __str__(self) -> str:
        place = f" at {self.field}" if self.field else ""
        return f"{self.code}{place}: {self.message}"

    def to_wire(self) -> dict[str, Any]:
        return {"code": self.code.value, "message": self.message, "field": self.field}


class StatusError(Exception):
    """A request was refused or failed; `status` says why."""

    def __init__(self, status: Status) -> None:
        super().__init__(status)
        self.status = status


def invalid(field: str | None, message: str) -> StatusError:
    return StatusError(Status(Code.INVALID_ARGUMENT, message, field))


def unimplemented(field: str | None, message: str) -> StatusError:
    return StatusError(Status(Code.UNIMPLEMENTED, message, field))


def exhausted(field: str | None, message: str) -> StatusError:
    return StatusError(Status(Code.RESOURCE_EXHAUSTED, message, field))


_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 80
_BRIEF.maxlist = _BRIEF.maxtuple = 8
_BRIEF.maxlevel = 3


def show(value: object) -> str:
    """Quotes a caller's value for a message: escaped, and short however large the value is."""
    return _BRIEF.repr(value)
