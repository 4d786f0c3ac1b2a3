"""The official SDK's server, fed by aiohttp.

It keeps no sessions, so any node can answer any request. Importing this module takes long: do it in a thread.
"""

import asyncio
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import msgspec
from aiohttp import web
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from msgspec import Raw, Struct

from blackboard.server.call import Call
from blackboard.server.mcp.calling import call_tool, longest_wait
from blackboard.server.mcp.schemas import input_schema
from blackboard.server.mcp.tools import INSTRUCTIONS, TOOLS
from blackboard.server.node import Node


class _Params(Struct):
    arguments: dict[str, Raw] | None = None


class _ToolCall(Struct):
    params: _Params


class Endpoint:
    def __init__(self, node: Node) -> None:
        self._tools = {tool.name: tool for tool in TOOLS}
        self._schemas = {
            tool.name: input_schema(tool, node.catalogue.operations, longest_wait(node)) for tool in TOOLS
        }
        server: Server[Any] = Server(
            "blackboard",
            version=version("agent-blackboard"),
            instructions=INSTRUCTIONS,
            get_tool_input_schema=self._schemas.get,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        # Each operation makes its own span.
        server.middleware.clear()
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=node.settings.max_request_bytes
        )
        self.started = asyncio.Event()

    async def run(self) -> None:
        async with self._manager.run():
            self.started.set()
            await asyncio.Future()

    async def _list_tools(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=self._schemas[tool.name],
                    annotations=types.ToolAnnotations(
                        read_only_hint=tool.read_only, destructive_hint=False, open_world_hint=False
                    ),
                )
                for tool in TOOLS
            ]
        )

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in self._tools:
            raise MCPError(
                types.INVALID_PARAMS, f"There is no such tool. Use one of: {', '.join(self._tools)}."
            )
        assert context.request is not None
        call, body = context.request.scope["blackboard"]
        try:
            # The SDK has turned numbers into floats, so the arguments are read again from the request.
            arguments = msgspec.json.decode(body, type=_ToolCall).params.arguments or {}
        except msgspec.DecodeError as error:
            raise MCPError(types.INVALID_PARAMS, f"The arguments are not JSON: {error}.") from None
        outcome = await call_tool(call, self._tools[params.name], arguments)
        return types.CallToolResult(
            content=[types.TextContent(text=text) for text in outcome.texts], is_error=outcome.refused
        )

    async def answer(self, call: Call, body: bytes) -> web.Response:
        """One ASGI exchange. When the client leaves, aiohttp cancels it, and any wait with it."""
        scope = {
            "type": "http",
            "method": "POST",
            "path": call.http.path,
            "query_string": b"",
            "headers": [(name.lower(), value) for name, value in call.http.raw_headers],
            "blackboard": (call, body),
        }
        incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})
        response, chunks = web.Response(), []

        async def send(message: Mapping[str, Any]) -> None:
            if message["type"] == "http.response.start":
                response.set_status(message["status"])
                response.headers.extend((name.decode(), value.decode()) for name, value in message["headers"])
            else:
                chunks.append(message.get("body", b""))

        await self._manager.handle_request(scope, incoming.get, send)
        response.body = b"".join(chunks)
        return response
