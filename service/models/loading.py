"""One model's way from the folder to the devices. A fault in one version is noted, and stops no other."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from convpool import StatusError

from ..engine.graph.definition import Definition
from ..engine.runtime.engine import Engine
from ..settings import Settings
from .folder import Listing
from .source import ModelSource
from .threads import Threads
from .version import ModelVersion

log = logging.getLogger(__name__)
PICTURE_FORMATS = ("JPEG", "PNG", "WEBP")  # Few of Pillow's parsers are put before the network.


@dataclass
class Update:
    """Keys are versions, and None stands for the whole model."""

    name: str
    faults: dict[str | None, str] = field(default_factory=dict)
    unwarmed: dict[str, tuple[ModelSource, Definition | None]] = field(default_factory=dict)
    ready: dict[str, ModelVersion] = field(default_factory=dict)


class Loader:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine, self._settings, self._threads = engine, settings, Threads(settings.max_decoders)

    def close(self) -> None:
        self._threads.close()

    async def read(self, name: str, listing: Listing, reusable: Mapping[str, ModelVersion]) -> Update:
        """Reads and plans each version, and compiles none. One of `reusable` is kept if its files are."""
        update = Update(name, dict(listing.faults))
        for version, path in listing.files.items():
            old = reusable.get(version)
            if old and old.source.path == path and not await asyncio.to_thread(old.source.changed_file):
                update.ready[version] = old
                continue
            with _noting_fault(update, version, path):
                source, definition = await self._threads.loading.run(self._open, path)
                if definition:
                    await self._engine.validate(definition)
                update.unwarmed[version] = source, definition
        return update

    async def warm(self, update: Update, served: Mapping[str, ModelVersion]) -> None:
        """Each version is also made ready for the sizes that its forerunner was last called at."""
        name, default = update.name, next(reversed(list(served.values())), None)
        while update.unwarmed:
            version, (source, definition) = update.unwarmed.popitem()
            started, most_sizes = time.perf_counter(), self._settings.max_model_sizes
            with _noting_fault(update, version, source.path):
                model = ModelVersion(name, version, source, self._engine, self._threads, most_sizes)
                await model.warm(definition, served.get(version, default))
                update.ready[version] = model
                seconds = time.perf_counter() - started
                log.info("Model %r is ready after %.1f s, as version %s", name, seconds, version)
                if source.warning:
                    log.warning("Model %r: %s", name, source.warning)

    def _open(self, path: Path) -> tuple[ModelSource, Definition | None]:
        folder, limit = self._settings.models, self._settings.max_picture_pixels
        source = ModelSource(path, repository=folder, max_pixels=limit, picture_formats=PICTURE_FORMATS)
        example = source.example()
        return source, source.define(example) if example else None


@contextmanager
def _noting_fault(update: Update, version: str, path: Path) -> Iterator[None]:
    try:
        yield
    except StatusError as error:
        message = error.status.message
        is_named = error.status.field in ("settings", "labels") or str(path) in message
        update.faults[version] = message if is_named else f"{path}: {message}"
    except Exception as error:
        log.exception("Loading %s failed", path)
        update.faults[version] = f"{path}: loading failed with {type(error).__name__}; the log has the detail"
