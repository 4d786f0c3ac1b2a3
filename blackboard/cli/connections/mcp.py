"""``blackboard mcp``: the server's MCP endpoint, for clients that speak over standard input and output.

Each line is passed on as it is, so values stay exact and the tools are always the server's own.
"""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

import aiohttp
import click
import msgspec
from msgspec import Struct, field

from blackboard.cli.shared.clients import with_server
from blackboard.client import AsyncClient, Problem

_REVISION = "io.modelcontextprotocol/protocolVersion"
_PARSE_ERROR, _INTERNAL_ERROR = -32700, -32603
_SECONDS = 55
"""Longer than the server's longest wait, and shorter than clients' usual patience."""

Id = int | str | None


class Params(Struct):
    name: Any = None
    request_id: Any = field(name="requestId", default=None)
    meta: dict[str, Any] = field(name="_meta", default={})


class Message(Struct):
    method: str = ""
    id: Id = None
    params: Params | None = None


class Answer(Struct):
    """A JSON-RPC response, or the problem document of a request that never reached the protocol."""

    jsonrpc: str = ""
    result: dict[str, Any] = {}
    detail: str = ""


async def _lines() -> AsyncIterator[bytes]:
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[bytes] = asyncio.Queue()

    # A daemon thread on the bare descriptor, so that Ctrl-C ends the program without waiting for a line.
    def read() -> None:
        with open(sys.stdin.fileno(), "rb", closefd=False) as source:
            for line in source:
                loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        if line.strip():
            yield line


def _write(message: bytes) -> None:
    sys.stdout.buffer.write(message + b"\n")
    sys.stdout.buffer.flush()


def _error(id: Id, code: int, text: str) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}})


class Relay:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session, self._url = session, url
        self._revision = ""
        """What the handshake settled on. Newer clients have none, and name theirs in each request."""
        self._open: dict[Id, asyncio.Task[None]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            async for line in _lines():
                try:
                    message = msgspec.json.decode(line, type=Message)
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    _write(_error(None, _PARSE_ERROR, "Send one JSON-RPC message on each line."))
                    continue
                params = message.params or Params()
                if message.id is not None and message.method:
                    self._open[message.id] = tasks.create_task(self._pass_on(message, params, line))
                elif message.method == "notifications/cancelled" and isinstance(params.request_id, int | str):
                    # Over HTTP, hanging up is what cancels. No other notification concerns the server.
                    self._cancel(params.request_id)

    def _cancel(self, id: Id) -> None:
        if task := self._open.pop(id, None):
            task.cancel()

    async def _pass_on(self, message: Message, params: Params, line: bytes) -> None:
        routing = {
            "MCP-Protocol-Version": params.meta.get(_REVISION) or self._revision,
            "Mcp-Method": message.method,
            "Mcp-Name": params.name,
        }
        headers = {name: quote(str(value)) for name, value in routing.items() if value}
        try:
            async with self._session.post(
                f"{self._url}/mcp", data=line, headers=headers, allow_redirects=False
            ) as response:
                body = await response.read()
            answer = msgspec.json.decode(body, type=Answer)
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
            answer = Answer()
        if not answer.jsonrpc:
            silent = f"No Blackboard server answers at {self._url}. Tell your person, or call again later."
            body = _error(message.id, _INTERNAL_ERROR, answer.detail or silent)
        elif message.method == "initialize":
            self._revision = answer.result.get("protocolVersion", "")
        self._open.pop(message.id, None)
        _write(body)


@click.command("mcp")
@with_server
async def mcp_command(client: AsyncClient) -> None:
    """Serve MCP over standard input and output, on behalf of a server.

    `blackboard connect NAME` makes its token and prints the configuration for your client.
    """
    if not click.get_current_context().params["token"]:
        # Other commands fall back on the admin's token. A model must not get that by an oversight.
        raise Problem(401, "no_token", "Set BLACKBOARD_TOKEN. `blackboard connect NAME` makes one.")
    headers = {
        "Authorization": f"Bearer {client.token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(_SECONDS)) as session:
        await Relay(session, client.url).run()
