"""``blackboard erase``."""

import sys
from typing import Any

import click
import msgspec

from blackboard.cli.shared.clients import with_client
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.cli.shared.progress import working
from blackboard.cli.shared.prompts import read_secret
from blackboard.cli.shared.signals import interruptible
from blackboard.client import AsyncClient, encode


def _show_erasure(erasure: dict[str, Any]) -> None:
    rows = [
        (kind, place["space"], place["key"], place["version"] or "")
        for kind, places in (("value", erasure["values"]), ("whole file", erasure["files"]))
        for place in places
    ]
    print_table(["erases", "space", "key", "version"], rows, empty="No value or file holds that text.")
    if revisions := ", ".join(map(str, erasure["remains"][:20])):
        say(f"It is also in keys or names, which cannot be erased: revisions {revisions}.", err=True)


@click.command("erase")
@click.option("--reason", default="", help="Recorded in the audit.")
@click.option("--dry-run", is_flag=True, help="Only list where it is.")
@format_option
@with_client
async def erase_command(client: AsyncClient, reason: str, dry_run: bool, format: str) -> None:
    """Erase a secret from history, quotes, indexes and files, for good.

    The secret is asked for, or read from standard input, so that it stays out of your shell's history.
    """
    secret = read_secret("The secret")

    async def erase(dry_run: bool) -> dict[str, Any]:
        body = encode({"text": secret, "reason": reason, "dry_run": dry_run})
        with working("Searching" if dry_run else "Erasing"):
            async with client.stream("POST", "/v1/erasures", body) as response:
                return msgspec.json.decode(await response.read(), type=dict[str, Any])

    asking = sys.stdin.isatty() and not dry_run and format == "text"
    if asking:
        _show_erasure(await erase(dry_run=True))
        with interruptible():
            click.confirm("Erase it for good?", abort=True, err=True)
    erasure = await erase(dry_run)
    if format == "json":
        print_json(erasure)
        return
    if not asking:
        _show_erasure(erasure)
    if dry_run:
        say("Nothing was changed.")
    else:
        say("Erased. Earlier backups and exports still hold it, and others may have read it: revoke it too.")
