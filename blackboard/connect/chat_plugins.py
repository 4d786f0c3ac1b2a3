"""Adding a chat tool. A plugin runs in a relay of its own, so the server loads none of its code."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import NamedTuple

import aiohttp
import msgspec
from aiohttp import web

from blackboard.connect.signatures import signed_headers
from blackboard.errors import Problem

__all__ = ["ChatCommand", "ChatTool"]

GROUP = "blackboard.chat"


class ChatCommand(NamedTuple):
    id: str
    """Unique to this command, and the same if the tool sends it again."""
    account: str
    """Who typed it: an id that nobody can choose for themselves."""
    text: str


class ChatTool(ABC):
    @abstractmethod
    def read(self, headers: Mapping[str, str], body: bytes) -> ChatCommand | None:
        """The command in a request, or None unless it is proved to come from the chat tool."""

    @abstractmethod
    def reply(self, text: str) -> object:
        """The JSON that shows the text to the one who typed the command, and to nobody else."""


def load_chat_tool(name: str) -> ChatTool:
    installed = entry_points(group=GROUP)
    if name not in installed.names:
        names = ", ".join(sorted(installed.names)) or "none"
        raise Problem(404, "no_such_plugin", f"No chat plugin is named {name}. Installed: {names}.")
    tool: ChatTool = installed[name].load()()
    return tool


def relay(tool: ChatTool, session: aiohttp.ClientSession, url: str, secret: str) -> web.Application:
    async def pass_on(request: web.Request) -> web.Response:
        command = tool.read(request.headers, await request.read())
        if command is None:
            raise web.HTTPUnauthorized
        body = msgspec.json.encode({"account": command.account, "text": command.text})
        headers = signed_headers(secret, command.id.encode().hex(), body, time.time())
        try:
            async with session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                answer = msgspec.json.decode(await response.read(), type=dict[str, object])
            text = str(answer.get("text") or f"Blackboard refused the relay: {answer.get('detail')}")
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
            text = "Blackboard does not answer. Try again in a while."
        return web.json_response(tool.reply(text))

    application = web.Application()
    application.router.add_post("/", pass_on)
    return application
