"""``blackboard plugins``: listing the installed agents, and the admin's choices for them."""

import asyncio
from pathlib import Path
from typing import Any

import click

from blackboard.agents.discovery import find_plugins
from blackboard.cli.shared.clients import connect, with_server
from blackboard.cli.shared.options import (
    data_option,
    format_option,
    read_assignments,
    set_option,
    token_option,
    url_option,
)
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.cli.work.installing import described, install, new, remove
from blackboard.client import AsyncClient, Problem, segment

_STARTING_SECONDS = 10


@click.group("plugins", commands=[new, install, remove])
def plugins_command() -> None:
    """Write, install and enable agent plugins."""


@plugins_command.command("list")
@format_option
@url_option
@token_option
@data_option
def list_(format: str, url: str | None, token: str | None, data: Path) -> None:
    """List agents with what each does, or why it does nothing."""

    async def ask() -> Any:
        async with connect(url, token, data) as client:
            return await client.request("GET", "/v1/plugins", params={"wait": _STARTING_SECONDS})

    try:
        listing = asyncio.run(ask())
    except Problem as problem:
        if url or problem.code not in ("no_server", "unreachable"):
            raise
        say("No server is running, so all of these are idle until `blackboard serve` or `review`.", err=True)
        listing = {"agents": [row for _, each in sorted(find_plugins().items()) for row in described(each)]}
    if format == "json":
        print_json(listing)
        return
    several_hosts = len({each.get("host") for each in listing["agents"]}) > 1
    rows = [
        (
            each["name"] or "-",
            f"{each['plugin']} {each['version']}" + (f" on {each['host']}" if several_hosts else ""),
            each["state"],
            each["reason"] + (f" Last failure: {each['last_failure']}" if each.get("last_failure") else ""),
        )
        for each in listing["agents"]
    ]
    empty = "No agents: no plugin is installed, or the server was started with --no-agents."
    print_table(["agent", "plugin", "state", "detail"], rows, empty=empty)
    if listing.get("models"):
        say(f"\nAnyone may ask for these models: {', '.join(listing['models'])}")


async def _choose(client: AsyncClient, name: str, choice: str, body: dict[str, Any]) -> None:
    await client.request("GET", "/v1/plugins", params={"wait": _STARTING_SECONDS})
    chosen = (await client.request("POST", f"/v1/plugins/{segment(name)}/{choice}", body))["agents"]
    for each in (await client.request("GET", "/v1/plugins"))["agents"]:
        if each["name"] in chosen and each["state"] != "standby":
            say(f"{each['name']} is {each['state']}. {each['reason']}")


@plugins_command.command("enable")
@click.argument("name")
@click.option("--space", "-s", "spaces", multiple=True, help="Work in just these spaces. Repeat for more.")
@click.option("--all-spaces", is_flag=True, help="Work in every space again.")
@click.option("--domain", "domains", multiple=True, help="Join just these domains' panels; * is all.")
@click.option("--model", help="Short for --set model=MODEL.")
@set_option
@with_server
async def enable(
    client: AsyncClient,
    name: str,
    spaces: tuple[str, ...],
    all_spaces: bool,
    domains: tuple[str, ...],
    model: str | None,
    settings: tuple[str, ...],
) -> None:
    """Set the spaces, panels and settings of an agent, or of all in a plugin. It needs no restart."""
    if spaces and all_spaces:
        raise click.UsageError("Give --space or --all-spaces, not both.")
    values = read_assignments(settings) | ({"model": model} if model else {})
    body = {
        "spaces": spaces or None,
        "all_spaces": all_spaces,
        "domains": domains or None,
        "settings": values,
    }
    await _choose(client, name, "enable", body)


@plugins_command.command("disable")
@click.argument("name")
@click.option("--space", "-s", "spaces", multiple=True, help="Only in these spaces. Repeat for more.")
@with_server
async def disable(client: AsyncClient, name: str, spaces: tuple[str, ...]) -> None:
    """Stop an agent, or all in a plugin. It keeps its settings and its place."""
    await _choose(client, name, "disable", {"spaces": spaces or None})


@plugins_command.command("allow-model")
@click.argument("model")
@click.option("--revoke", is_flag=True, help="Stop allowing it.")
@with_server
async def allow_model(client: AsyncClient, model: str, revoke: bool) -> None:
    """Let anyone have the installed agents use MODEL, with this server's keys."""
    answer = await client.request("POST", "/v1/agent-models", {"model": model, "allowed": not revoke})
    say(f"Allowed models: {', '.join(answer['models']) or 'none'}.")
