"""``POST /mcp``. The SDK is loaded by the first request that brings a valid token."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from functools import cached_property
from typing import TYPE_CHECKING

from aiohttp import web
from yarl import URL

from blackboard.errors import Problem
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature
from blackboard.server.http import admitted
from blackboard.server.node import Node

if TYPE_CHECKING:
    from blackboard.server.mcp.endpoint import Endpoint

feature = Feature("MCP")


class Mcp:
    def __init__(self, node: Node) -> None:
        self._node = node

    @cached_property
    def endpoint(self) -> asyncio.Task[Endpoint]:
        return self._node.spawn(self._start())

    async def _start(self) -> Endpoint:
        try:
            endpoint = await asyncio.to_thread(self._load)
        except Exception:
            del self.endpoint  # The next request tries again.
            raise
        self._node.spawn(endpoint.run())
        await endpoint.started.wait()
        return endpoint

    def _load(self) -> Endpoint:
        from blackboard.server.mcp.endpoint import Endpoint

        return Endpoint(self._node)


@feature.service
async def offer_tools(node: Node) -> AsyncIterator[None]:
    node.provide(Mcp(node))
    yield


@feature.route("POST /mcp")
async def serve_mcp(node: Node, request: web.BaseRequest, _: dict[str, str]) -> web.StreamResponse:
    # Host is not trusted to say what is our own: a page that rebinds its name to us sends its own in both.
    page = request.headers.get("Origin")
    if page is not None and page not in {str(URL(url).origin()) for url in (node.url, node.public_url)}:
        raise Problem(403, "foreign_origin", "A web page of another site may not call this server.")
    call = Call(node, await admitted(node, request, "mcp", {}), request)
    body = await node.traffic.body(request, node.settings.max_request_bytes)
    endpoint = await asyncio.shield(node.part(Mcp).endpoint)
    return await endpoint.answer(call, body)
