"""``blackboard chat``: slash commands."""

import asyncio
import os

import aiohttp
import click
from aiohttp import web

from blackboard.cli.shared.clients import with_server
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.cli.shared.prompts import read_secret
from blackboard.client import AsyncClient
from blackboard.client.transport import checked_url, segment
from blackboard.connect.chat_plugins import load_chat_tool, relay
from blackboard.connect.signatures import checked_secret


@click.group("chat")
def chat_command() -> None:
    """Let people submit goals, list their inbox and rule from a chat tool."""


@chat_command.command("add")
@click.argument("name")
@click.option("--plugin", is_flag=True, help="It is not Slack-compatible, and comes through a relay.")
@with_server
async def add(client: AsyncClient, name: str, plugin: bool) -> None:
    """As the admin, take commands from a chat tool. Asks for Slack's signing secret."""
    body = {"kind": "plugin"} if plugin else {"secret": read_secret("Slack's signing secret")}
    added = await client.request("PUT", f"/v1/chats/{segment(name)}", body)
    if plugin:
        say("Start its relay as follows. The secret is shown only now.", err=True)
        say(f"BLACKBOARD_CHAT_SECRET={added['secret']} blackboard chat relay PLUGIN {added['url']}")
    else:
        say(f"The slash command's request URL is {added['url']}")


@chat_command.command("list")
@format_option
@with_server
async def list_chats(client: AsyncClient, format: str) -> None:
    """List the chat tools, and who is linked."""
    chats = (await client.request("GET", "/v1/chats"))["chats"]
    if format == "json":
        print_json(chats)
        return
    rows = [(chat["name"], chat["kind"], chat["url"], ", ".join(chat["linked"])) for chat in chats]
    print_table(["name", "kind", "url", "linked"], rows, empty="None. The admin can add one.")


@chat_command.command("remove")
@click.argument("name")
@with_server
async def remove(client: AsyncClient, name: str) -> None:
    """As the admin, take no more commands from a chat tool."""
    await client.request("DELETE", f"/v1/chats/{segment(name)}")
    say(f"Removed {name}.")


@chat_command.command("link")
@with_server
async def link(client: AsyncClient) -> None:
    """Get the code that links your chat account. Whoever types it can rule as you."""
    code = (await client.request("POST", "/v1/chat-links"))["code"]
    say("Type this in your chat tool within 10 minutes, and show it to nobody:", err=True)
    say(f"/blackboard link {code}")


@chat_command.command("unlink")
@with_server
async def unlink(client: AsyncClient) -> None:
    """Unlink all your chat accounts."""
    await client.request("DELETE", "/v1/chat-links")
    say("No chat account is linked to you now.")


@chat_command.command("relay")
@click.argument("plugin")
@click.argument("address")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8751, show_default=True, help="The port to listen on."
)
def run_relay(plugin: str, address: str, host: str, port: int) -> None:
    """Run a chat PLUGIN, which passes its tool's commands on to ADDRESS. Reads BLACKBOARD_CHAT_SECRET."""
    secret = checked_secret(os.environ.pop("BLACKBOARD_CHAT_SECRET", "") or read_secret("The relay's secret"))
    tool, url = load_chat_tool(plugin), checked_url(address)

    async def serve() -> None:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30)) as session:
            runner = web.AppRunner(relay(tool, session, url, secret), access_log=None)
            await runner.setup()
            try:
                await web.TCPSite(runner, host, port).start()
                say(f"Relaying on http://{host}:{runner.addresses[0][1]}")
                await asyncio.Future()
            finally:
                await runner.cleanup()

    asyncio.run(serve())
