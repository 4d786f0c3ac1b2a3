"""``blackboard plugins new``, ``install`` and ``remove``, which need no server."""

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

from blackboard.access.hosting import BUNDLED
from blackboard.agents.discovery import Installation, canonical, find_plugins
from blackboard.agents.scaffold import scaffold
from blackboard.agents.supervision import try_loading
from blackboard.cli.shared.options import (
    MAYBE_FILE,
)
from blackboard.cli.shared.printing import say
from blackboard.client import Problem


@click.command("new")
@click.argument("name")
@click.option(
    "--into", type=click.Path(file_okay=False, path_type=Path), help="The folder.  [default: ./NAME]"
)
def new(name: str, into: Path | None) -> None:
    """Make a working plugin with one agent, NAME, and its tests."""
    # With its ./ it can never be taken for the name of a stranger's package.
    folder = shlex.quote(os.path.join(".", scaffold(name, into)))
    say(f"Made {folder}. To test it, install it and have it take part in a review:")
    ours = Path(shutil.which("python") or "").parent == Path(sys.executable).parent
    say(f"  (cd {folder} && {'python' if ours else shlex.quote(sys.executable)} -m unittest)")
    say(f"  blackboard plugins install --editable {folder}\n  blackboard review FILE")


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


def described(installation: Installation) -> list[dict[str, Any]]:
    """What a plugin holds, learnt by loading it in a worker, as the listing's rows."""
    plugin = asyncio.run(try_loading(installation))
    source = {"plugin": plugin.name, "version": plugin.version}
    rows = [{"name": a.name, **source, "state": "installed", "reason": a.description} for a in plugin.agents]
    return rows + (
        [{"name": None, **source, "state": "failed", "reason": plugin.reason}] if plugin.reason else []
    )


@click.command("install")
@click.argument("source", type=MAYBE_FILE)
@click.option("--editable", "-e", is_flag=True, help="Run it from its folder, while you work on it.")
@click.option("--index-url", metavar="URL", help="Look for it in this index, and not in pip's own.")
@click.option("--find-links", type=MAYBE_FILE, metavar="FOLDER", help="Look for it only among these wheels.")
def install(source: str, editable: bool, index_url: str | None, find_links: str | None) -> None:
    """Install or upgrade a plugin from a path, a git URL or a package name.

    A server on this machine starts it with no restart. It runs with your rights, so install only code that
    you trust.
    """
    before = find_plugins()
    flags = ["--index-url", index_url] if index_url else []
    if find_links:
        # Otherwise a stranger's package of the same name, with a higher version, would win.
        flags += ["--find-links", find_links, *([] if index_url else ["--no-index"])]
    _pip("install", "--upgrade", *flags, *(["--editable"] if editable else []), _requirement(source))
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
        rows = described(installation)
        if failure := next((row["reason"] for row in rows if row["state"] == "failed"), None):
            raise Problem(422, "plugin_failed", f"{installation.name} is installed, but: {failure}")
        say(
            f"Installed {installation.name} {installation.version}: {', '.join(row['name'] for row in rows)}."
        )


@click.command("remove")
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
