"""Logs of one line for each event, as text or JSON. An event's details go in `extra={"fields": ...}`."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

_PLAIN = re.compile(r"[\w./:@+-]+", re.ASCII)


class _Formatter(logging.Formatter):
    """Every field is escaped, so a caller's text can start no line and send a terminal no command."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields: dict[str, Any] = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(
                {"time": time, "level": record.levelname, "event": record.getMessage()} | fields
            )
        details = "".join(f" {name}={_quoted(value)}" for name, value in fields.items())
        event = record.getMessage().strip()  # A library's message may have several lines.
        return f"{time} {record.levelname} {event if event.isprintable() else json.dumps(event)}{details}"


def _quoted(value: object) -> str:
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else json.dumps(value)


def start_logging(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.getLogger("pyopencl").setLevel(logging.WARNING)
    logging.captureWarnings(True)
