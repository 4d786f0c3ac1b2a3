"""``blackboard memory``: adding, searching, correcting, promoting and forgetting."""

import os.path
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from blackboard.cli.shared.clients import in_space
from blackboard.cli.shared.documents import read_document
from blackboard.cli.shared.options import MAYBE_FILE, format_option
from blackboard.cli.shared.printing import print_json, say
from blackboard.client import AsyncClient
from blackboard.errors import Problem

_DOCUMENTS = {".md", ".markdown", ".rst", ".rest", ".txt", ".text", ".docx", ".pdf"}
_TIERS = click.Choice(["private", "task", "project", "global"], case_sensitive=False)


@click.group("memory")
def memory_command() -> None:
    """Remember facts and documents, and search them."""


@memory_command.command("add")
@click.argument("what", type=MAYBE_FILE, metavar="TEXT|FILE|FOLDER...", nargs=-1, required=True)
@click.option("--tier", type=_TIERS, help="Who may see it.  [default: private, or task with --task]")
@click.option("--task", metavar="ID", help="The task that it belongs to.")
@click.option("--source", help="Where a text came from. A document's source is its path.")
@click.option("--sensitive", is_flag=True, help="Keep this space's work to local models from now on.")
@in_space
async def add(
    client: AsyncClient,
    what: tuple[str, ...],
    tier: str | None,
    task: str | None,
    source: str | None,
    sensitive: bool,
) -> None:
    """Remember a text, a document, or every document in a folder.

    Adding a document again brings its items up to date.
    """
    placed = {"tier": tier or ("task" if task else "private"), "task": task, "sensitive": sensitive}
    paths = [Path(name) for name in what if _names_a_path(name)]
    if not paths:
        body = {**placed, "text": " ".join(what), "source": source}
        stored = await client.request("POST", client.path("memory"), body)
        say(f"Remembered {stored['id']} ({stored['tier']}, {stored['status']}).")
        return
    if len(paths) < len(what) or source:
        raise click.UsageError("Give either a text in quotes, with any --source, or files and folders.")
    failed = [not await _add_document(client, file, placed) for path in paths for file in _documents(path)]
    if any(failed):
        raise Problem(422, "unreadable_document", f"{sum(failed)} of {len(failed)} documents were not added.")


def _names_a_path(name: str) -> bool:
    """A mistyped path must not be remembered as a fact."""
    if len(name) > 1000 or not name or "://" in name:
        return False
    one_word = not re.search(r"\s", name)
    return os.path.exists(name) or (
        one_word and (name.endswith("/") or Path(name).suffix.lower() in _DOCUMENTS)
    )


def _documents(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(_walk(path))
    if not found:
        raise Problem(422, "no_documents", f"{path} holds no documents ({', '.join(sorted(_DOCUMENTS))}).")
    return found


def _walk(folder: Path) -> Iterator[Path]:
    """Hidden files, and links that could lead out of the folder, are not what its owner means to share."""
    for path in folder.iterdir():
        if path.name.startswith((".", "~$")) or path.is_symlink():
            continue
        if path.is_dir():
            yield from _walk(path)
        elif path.suffix.lower() in _DOCUMENTS:
            yield path


async def _add_document(client: AsyncClient, path: Path, placed: dict[str, Any]) -> bool:
    whole = Path(os.path.abspath(path))
    source = (whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole).as_posix()
    try:
        text, format = read_document(path)
        body = {**placed, "text": text, "format": format, "source": source}
        done = await client.request("POST", client.path("memory", "documents"), body)
    except Problem as problem:
        if problem.status not in (413, 422):
            raise
        say(problem.detail if problem.code == "unreadable_document" else f"{path}: {problem}", err=True)
        return False
    counts = ", ".join(f"{count} {what}" for what, count in done.items())
    say(f"{source}: {counts} ({placed['tier']})")
    return True


@memory_command.command("search")
@click.argument("query", nargs=-1, required=True)
@click.option(
    "--limit", "-n", type=click.IntRange(1, 200), default=5, show_default=True, help="The most results."
)
@click.option("--tier", "tiers", type=_TIERS, multiple=True, help="Search only these tiers.")
@click.option("--task", metavar="ID", help="Search this task's items too.")
@format_option
@in_space
async def search(
    client: AsyncClient,
    query: tuple[str, ...],
    limit: int,
    tiers: tuple[str, ...],
    task: str | None,
    format: str,
) -> None:
    """Search what you may see, by words and by meaning."""
    body = {"query": " ".join(query), "limit": limit, "tiers": tiers or None, "task": task, "wait": 60}
    answer = await client.request("POST", client.path("memory", "search"), body)
    if format == "json":
        print_json(answer)
        return
    for item in answer["results"]:
        say(f"{item['id']}  {item['tier']}, {item['status']}, from {' '.join(item['source'].split())}")
        say(textwrap.indent(item["text"], "    ") + "\n")
    if not answer["results"]:
        say("Nothing found.", err=True)
    if answer["notice"]:
        say(answer["notice"], err=True)


@memory_command.command("correct")
@click.argument("id")
@click.argument("text")
@click.option("--source", help="Where the new text came from.")
@in_space
async def correct(client: AsyncClient, id: str, text: str, source: str | None) -> None:
    """Replace an item's text."""
    path = client.path("memory", id)
    version = (await client.request("GET", path))["version"]
    await client.request("PUT", path, {"text": text, "version": version, "source": source})
    say(f"Corrected {id}.")


@memory_command.command("promote")
@click.argument("id")
@click.option("--to", type=click.Choice(["project", "global"]), help="[default: the next wider tier]")
@in_space
async def promote(client: AsyncClient, id: str, to: str | None) -> None:
    """Confirm an item and share it more widely. With an agent's token, propose that."""
    done = await client.request("POST", client.path("memory", id, "promotion"), {"to": to})
    if done["state"] == "promoted":
        say(f"{id} is confirmed and in {done['tier']} memory.")
    else:
        say(f"Proposed. It waits for {'the memory panel' if done['question'] else 'a person'}.")


@memory_command.command("forget")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@in_space
async def forget(client: AsyncClient, ids: tuple[str, ...]) -> None:
    """Forget items, so that no search finds them."""
    for id in ids:
        await client.request("DELETE", client.path("memory", id))
        say(f"Forgot {id}.")
