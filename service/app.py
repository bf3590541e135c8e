"""Assembling the application."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from fastapi import FastAPI

from convpool import StatusError

from .api.context import ActiveRequests
from .api.monitoring.metrics import Metrics
from .api.mounting import mount
from .engine.opencl import pocl
from .engine.opencl.discovery import select_devices
from .engine.planning.device_info import DeviceInfo
from .engine.runtime.device import Device
from .engine.runtime.engine import Engine
from .engine.tuning.cache import TuningCache
from .models import Repository
from .settings import Settings

if TYPE_CHECKING:
    from .api.monitoring.traces import Traces

log = logging.getLogger(__name__)


def choose_devices(settings: Settings) -> list[DeviceInfo]:
    pocl.prefer_folder_in(settings.cache_dir)
    return select_devices(settings.device)


def open_device(settings: Settings, info: DeviceInfo | None = None) -> Device:
    """By default, the first that the settings choose."""
    info = info or choose_devices(settings)[0]
    choose = TuningCache(settings.cache_dir, info).choose
    return Device(info, settings, settings.cache_dir, choose, cuda_graphs=settings.cuda_graphs)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings: Settings = app.state.settings
    app.state.traces = traces = _start_traces() if settings.traces else None
    devices = [open_device(settings, info) for info in choose_devices(settings)]
    for device in devices:
        fell_back = settings.device.lower() in ("auto", "all") and device.info.kind == "cpu"
        log.info("Computing on %s%s", device.info, "; no GPU was found (see `convpool devices`)" * fell_back)
    devices[0].programs.expect_first_compiles()
    engine = app.state.engine = Engine(devices, settings)
    models = app.state.models = Repository(engine, settings)
    try:
        try:
            await app.state.start_models(models)
        except StatusError as error:
            app.state.start_fault = error.status.message
            raise
        app.state.requests = ActiveRequests(engine, settings, models)
        app.state.metrics = Metrics(engine, app.state.requests)
        yield
    finally:
        await models.close()
        engine.close()
        if traces:
            traces.close()


def _start_traces() -> "Traces":
    from .api.monitoring.traces import Traces

    return Traces()


def create_app(settings: Settings | None = None) -> FastAPI:
    """Makes no OpenCL call: devices open when the application starts, so a process may fork until then."""
    chosen = settings or Settings()
    app = FastAPI(title="convpool", lifespan=_lifespan, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.settings = chosen
    app.state.sends_views = False  # ASGI promises a server only bytes.
    app.state.start_fault = None  # What was wrong with the models, if that stopped the start.
    app.state.start_models = Repository.start  # A replica has its own way.
    mount(app, chosen)
    return app
