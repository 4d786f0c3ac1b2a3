"""``blackboard confirm`` and ``rollback``."""

from collections.abc import Iterator
from typing import Any

import click

from blackboard.cli.shared.clients import in_space, with_client
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.client import AsyncClient


@click.command("confirm")
@click.argument("key")
@click.option("--version", type=click.IntRange(1), required=True, help="The version that you have read.")
@format_option
@in_space
async def confirm_command(client: AsyncClient, key: str, version: int, format: str) -> None:
    """Confirm a version of an entry, so that no rollback undoes it."""
    confirmation = await client.confirm(key, version=version)
    if format == "json":
        print_json(confirmation)
    else:
        say(f"Version {version} of {key} is confirmed by {confirmation['person']}.")


def _rows(rollback: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    for each in rollback["undone"]:
        outcome = f"Back to version {each['restores']}." if each["restores"] else "Deleted."
        versions = ", ".join(map(str, sorted(each["versions"])))
        yield "would undo" if rollback["dry_run"] else "undone", each["space"], each["key"], versions, outcome
    for each in rollback["kept"]:
        yield "kept", each["space"], each["key"], each["version"], each["detail"]
    for each in rollback["citing"]:
        cited = ", ".join(f"version {cite['version']} of {cite['key']}" for cite in each["cites"])
        yield "kept", each["space"], each["key"], each["version"], f"Look again: it cites {cited}."


@click.command("rollback")
@click.argument("trace")
@click.option("--dry-run", is_flag=True, help="Only list what would be undone and kept.")
@format_option
@with_client
async def rollback_command(client: AsyncClient, trace: str, dry_run: bool, format: str) -> None:
    """Undo the unconfirmed writes of TRACE by appending new versions. `blackboard audit` shows traces."""
    rollback = await client.rollback(trace, dry_run=dry_run)
    if format == "json":
        print_json(rollback)
    else:
        print_table(["what", "space", "key", "version", "note"], _rows(rollback), empty="Nothing to undo.")
