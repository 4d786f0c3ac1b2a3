"""What the server says about itself."""

import asyncio
from functools import cache

import msgspec
from msgspec import Raw, Struct

from blackboard.errors import Problem
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature, Who, load_catalogue
from blackboard.server.openapi import openapi_document

feature = Feature("Service")


class Health(Struct):
    status: str


@feature.operation("GET /healthz", "service.health", who=Who.PUBLIC)
async def health(call: Call) -> Health:
    """Answer if the server is running."""
    return Health("ok")


@feature.operation("GET /readyz", "service.ready", who=Who.PUBLIC)
async def ready(call: Call) -> Health:
    """Answer if the server can serve: it reaches its database and is not stopping. Otherwise 503."""
    if call.node.stopping.is_set():
        raise Problem(503, "stopping", "This server is stopping. Use another.", retry_after=1)
    if call.board.store.shared:
        await call.board.sync()
    return Health("ready")


@cache
def _document() -> Raw:
    return Raw(msgspec.json.encode(openapi_document(load_catalogue().operations.values())))


@feature.operation("GET /openapi.json", "service.openapi", who=Who.PUBLIC)
async def openapi(call: Call) -> Raw:
    """Describe every operation."""
    return await asyncio.to_thread(_document)
