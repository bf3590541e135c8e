"""Liveness and readiness."""

from fastapi import APIRouter, Request, Response

from .replies import reply

router = APIRouter()


@router.get("/healthz")
async def liveness(request: Request) -> Response:
    return reply(request, {})


@router.get("/readyz")
async def readiness(request: Request) -> Response:
    return reply(request, {})
