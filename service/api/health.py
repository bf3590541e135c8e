"""Liveness and readiness."""

from fastapi import APIRouter, Request, Response

from .calls import call_of
from .replies import reply

router = APIRouter()


@router.get("/healthz")
@router.get("/readyz")
async def health(request: Request) -> Response:
    """The port opens only once the service is ready, and only a restart brings a lost device back."""
    call = call_of(request)
    call.engine.check_ready()
    return reply(call, {})
