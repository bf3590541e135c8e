"""The same application as a Ray Serve deployment. ray_serve.yaml, beside this file, configures it."""

from typing import Any

from fastapi import FastAPI
from ray import serve

from .app import create_app
from .logs import start_logging
from .settings import Settings


def replica_app() -> FastAPI:
    """Runs in each replica, so that settings and devices are those of its own machine."""
    settings = Settings()
    # Ray's proxies choose the address and do not tell a replica, which has to assume that it is public.
    settings.check_exposure("0.0.0.0")
    start_logging(settings.log_format)
    return create_app(settings)


class Convpool:
    app: FastAPI  # Set by `ingress`.

    def check_health(self) -> None:
        """Ray replaces a replica for which this raises."""
        if (failure := self.app.state.engine.failure) is not None:
            raise RuntimeError(failure)


app: Any = serve.deployment(serve.ingress(replica_app)(Convpool)).bind()
