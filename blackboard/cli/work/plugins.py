"""``blackboard plugins``."""

import asyncio
import os.path
import shlex
import shutil
import subprocess
import sys
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from blackboard.agents.discovery import BUNDLED, Installation, canonical, find_plugins
from blackboard.agents.scaffold import scaffold
from blackboard.agents.supervision import try_loading
from blackboard.cli.shared.clients import connect, with_server
from blackboard.cli.shared.options import (
    MAYBE_FILE,
    data_option,
    format_option,
    read_assignments,
    set_option,
    token_option,
    url_option,
)
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.client import AsyncClient, Problem, segment

_STARTING_SECONDS = 10


@click.group("plugins")
def plugins_command() -> None:
    """Write, install and enable agent plugins."""


@plugins_command.command("new")
@click.argument("name")
@click.option(
    "--into", type=click.Path(file_okay=False, path_type=Path), help="The folder.  [default: ./NAME]"
)
def new(name: str, into: Path | None) -> None:
    """Make a working plugin with one agent, NAME, and its tests."""
    # With its ./ it can never be taken for the name of a stranger's package.
    folder = shlex.quote(os.path.join(".", scaffold(name, into)))
    say(f"Made {folder}. Next:\n  blackboard plugins install --editable {folder}\n  blackboard review FILE")


def _pip(action: str, *arguments: str) -> None:
    """Use pip, or uv in an environment that it made without pip."""
    if find_spec("pip"):
        command = [sys.executable, "-m", "pip", action, "--disable-pip-version-check"]
        command += ["--yes"] if action == "uninstall" else []
    elif uv := shutil.which("uv"):
        command = [uv, "pip", action, "--python", sys.executable]
    else:
        raise Problem(
            500, "no_installer", f"There is no pip or uv here. Run `{sys.executable} -m ensurepip`."
        )
    say(f"Running {'pip' if find_spec('pip') else 'uv'} {action}...", err=True)
    if subprocess.run([*command, "--quiet", *arguments], check=False).returncode:
        raise Problem(422, "installer_failed", f"Could not {action} it. The installer's reason is above.")
    invalidate_caches()


def _requirement(source: str) -> str:
    """What the installer needs to be told. A name that is also a folder here means the folder."""
    if Path(source).exists():
        return str(Path(source).resolve())
    if source.startswith("git@"):
        return "git+ssh://" + source.replace(":", "/", 1)
    address = source.partition("#")[0]
    is_git = address.endswith(".git") or ".git@" in address or source.startswith(("git://", "ssh://"))
    if is_git and not source.startswith("git+") and " @ " not in source:
        return f"git+{source}"
    if source.startswith((".", "/", "~", "-")):
        raise Problem(404, "no_such_path", f"There is no file or folder {source}.")
    return source


def _described(installation: Installation) -> list[dict[str, Any]]:
    """What a plugin holds, learnt by loading it in a worker, as the listing's rows."""
    plugin = asyncio.run(try_loading(installation.name, installation.version))
    source = {"plugin": plugin.name, "version": plugin.version}
    rows = [{"name": a.name, **source, "state": "installed", "reason": a.description} for a in plugin.agents]
    return rows + (
        [{"name": None, **source, "state": "failed", "reason": plugin.reason}] if plugin.reason else []
    )


@plugins_command.command("install")
@click.argument("source", type=MAYBE_FILE)
@click.option("--editable", "-e", is_flag=True, help="Run it from its folder, while you work on it.")
def install(source: str, editable: bool) -> None:
    """Install or upgrade a plugin from a path, a git URL or a package name.

    A server on this machine starts it within seconds. It runs with your rights, so install only code that
    you trust.
    """
    before = find_plugins()
    _pip("install", "--upgrade", *(["--editable"] if editable else []), _requirement(source))
    after = find_plugins()
    changed = [each for name, each in after.items() if before.get(name) != each]
    if not changed and canonical(source) not in after:
        raise Problem(
            422,
            "no_new_plugin",
            f"{source} is installed, and brought no new or changed plugin. "
            "A plugin has an entry point in the group `blackboard`.",
        )
    for installation in changed or [after[canonical(source)]]:
        rows = _described(installation)
        if failure := next((row["reason"] for row in rows if row["state"] == "failed"), None):
            raise Problem(422, "plugin_failed", f"{installation.name} is installed, but: {failure}")
        say(
            f"Installed {installation.name} {installation.version}: {', '.join(row['name'] for row in rows)}."
        )


@plugins_command.command("remove")
@click.argument("name")
def remove(name: str) -> None:
    """Uninstall a plugin. What its agents wrote stays, and so do their settings."""
    plugins = find_plugins().keys() - {BUNDLED}
    if canonical(name) == BUNDLED:
        raise Problem(422, "bundled", "The bundled agents are part of Blackboard. Use `plugins disable`.")
    found = next(
        (each for each in (canonical(name), canonical(f"blackboard-{name}")) if each in plugins), None
    )
    if found is None:
        raise Problem(
            404, "no_such_plugin", f"No plugin {name}. Installed: {', '.join(sorted(plugins)) or 'none'}."
        )
    _pip("uninstall", found)
    say(f"Removed {found}.")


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
        listing = {"agents": [row for _, each in sorted(find_plugins().items()) for row in _described(each)]}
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
