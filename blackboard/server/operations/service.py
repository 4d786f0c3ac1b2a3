"""What the server says about itself."""

from functools import cache

import msgspec
from msgspec import Raw, Struct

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


@cache
def _document() -> Raw:
    return Raw(msgspec.json.encode(openapi_document(load_catalogue().operations.values())))


@feature.operation("GET /openapi.json", "service.openapi", who=Who.PUBLIC)
async def openapi(call: Call) -> Raw:
    """Describe every operation."""
    return _document()
