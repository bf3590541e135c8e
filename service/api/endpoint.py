"""What the OpenAPI document is told about a route."""

from typing import Any, NamedTuple

from pydantic import BaseModel

from . import reply_schemas


class Endpoint(NamedTuple):
    method: str
    path: str
    tag: str
    summary: str
    reply: type[BaseModel] = reply_schemas.Reply
    body: type[BaseModel] | None = None
    example: dict[str, Any] | None = None
    parameter: str | None = None  # An example of the path's parameter.
