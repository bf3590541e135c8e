"""Assembling the application."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from .api import health, openapi, replies, routes
from .engine.device import Device
from .engine.discovery import select_device
from .engine.engine import Engine
from .settings import Settings

log = logging.getLogger(__name__)


def open_device(settings: Settings) -> Device:
    return Device(select_device(settings.device), settings, settings.cache_dir)


def create_app(settings: Settings | None = None) -> FastAPI:
    """Makes no OpenCL call: devices open when the application starts, so a process may fork until then."""
    chosen = settings or Settings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        device = open_device(chosen)
        fell_back = chosen.device.lower() == "auto" and device.info.is_cpu
        log.info("Computing on %s%s", device.info, "; no GPU was found (see `convpool devices`)" * fell_back)
        app.state.engine = Engine([device], chosen)
        try:
            yield
        finally:
            app.state.engine.close()

    app = FastAPI(title="convpool", lifespan=lifespan, redoc_url=None, redirect_slashes=False)
    app.state.settings = chosen
    app.include_router(routes.router)
    app.include_router(health.router)
    replies.handle_errors(app)
    openapi.install(app)
    return app
