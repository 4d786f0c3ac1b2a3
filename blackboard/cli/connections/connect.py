"""``blackboard connect``: a token for the agent in someone's editor, and where to paste it."""

import shlex
import sys
from typing import Any

import click
import msgspec

from blackboard.cli.admin.tokens import capability_option, read_capabilities
from blackboard.cli.shared.clients import only_space, with_server
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, say
from blackboard.client import AsyncClient

CLIENTS = ("claude-code", "claude-desktop", "codex", "cursor", "vscode", "stdio")
_DAY = 86_400


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def configurations(url: str, token: str) -> dict[str, tuple[str, str]]:
    """For each client: where it goes, and the text."""
    endpoint, bearer = f"{url}/mcp", f"Bearer {token}"
    remote = {"url": endpoint, "headers": {"Authorization": bearer}}
    # An editor's PATH seldom has the environment that Blackboard is installed in.
    local = {
        "command": sys.executable,
        "args": ["-m", "blackboard", "mcp"],
        "env": {"BLACKBOARD_URL": url, "BLACKBOARD_TOKEN": token},
    }
    started = _json({"mcpServers": {"blackboard": local}})
    add = ["claude", "mcp", "add", "--transport", "http", "blackboard", endpoint]
    return {
        "claude-code": ("Claude Code: run", shlex.join([*add, "--header", f"Authorization: {bearer}"])),
        "claude-desktop": ("Claude Desktop: add to claude_desktop_config.json", started),
        "codex": (
            "Codex: add to ~/.codex/config.toml",
            f"[mcp_servers.blackboard]\nurl = {_json(endpoint)}\n"
            f"http_headers = {{ Authorization = {_json(bearer)} }}",
        ),
        "cursor": ("Cursor: add to ~/.cursor/mcp.json", _json({"mcpServers": {"blackboard": remote}})),
        "vscode": (
            "VS Code: add to your own mcp.json (MCP: Open User Configuration)",
            _json({"servers": {"blackboard": {"type": "http", **remote}}}),
        ),
        "stdio": ("A client that starts a command", started),
    }


@click.command("connect")
@click.argument("name")
@click.option(
    "--space",
    "-s",
    "spaces",
    multiple=True,
    envvar="BLACKBOARD_SPACE",
    help="Where it may work; your only space unless given.  [env: BLACKBOARD_SPACE]",
)
@click.option("--role", default="assistant", show_default=True, help="Or observer, reviewer or worker.")
@capability_option
@click.option(
    "--days",
    type=click.FloatRange(0, 3650, min_open=True),
    default=90,
    show_default=True,
    help="How long its token lasts.",
)
@click.option("--client", "wanted", type=click.Choice(CLIENTS), help="Print this one's text alone.")
@format_option
@with_server
async def connect_command(
    client: AsyncClient,
    name: str,
    spaces: tuple[str, ...],
    role: str,
    capabilities: tuple[str, ...],
    days: float,
    wanted: str | None,
    format: str,
) -> None:
    """Make a token with which the agent NAME acts for you, and print the configuration for MCP clients."""
    grant: dict[str, Any] = {
        "agent": name,
        "spaces": list(spaces) or [await only_space(client)],
        "role": role,
        "capabilities": read_capabilities(capabilities),
        "ttl": days * _DAY,
    }
    issued = await client.request("POST", "/v1/tokens", grant)
    if format == "json":
        print_json({**issued, "agent": name, "spaces": grant["spaces"], "url": f"{client.url}/mcp"})
        return
    until = issued["expires_at"][:10]
    say(
        f"{name} may act for you as {role} in {', '.join(grant['spaces'])} until {until}.\n"
        f"Its token is shown only now. To end it sooner: blackboard tokens remove {issued['id']}",
        err=True,
    )
    for kind, (place, text) in configurations(client.url, issued["token"]).items():
        if kind == wanted or (wanted is None and kind != "stdio"):
            say(f"\n{place}", err=bool(wanted))
            say(text)
