"""convpool serve."""

import logging

import uvicorn

from ..app import create_app
from ..engine.discovery import select_device
from ..engine.limits import Limits
from ..settings import Settings
from .options import with_settings


@with_settings(*sorted(Settings.model_fields, key=lambda name: name in Limits.model_fields))
def serve(settings: Settings) -> None:
    """Start the service."""
    select_device(settings.device)  # Here a missing device is a message; inside uvicorn, a traceback.
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    logging.getLogger("pyopencl").setLevel(logging.WARNING)
    uvicorn.run(
        create_app(settings),
        host=settings.http_host,
        port=settings.http_port,
        log_config=None,
        access_log=False,
    )
