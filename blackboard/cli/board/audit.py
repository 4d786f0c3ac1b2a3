"""``blackboard audit`` and ``verify``."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import click
import msgspec

from blackboard.access.names import ADMIN
from blackboard.board import Caller
from blackboard.board.history import audit
from blackboard.board.history.archive import unpacked
from blackboard.board.history.audit import Filters, Record
from blackboard.board.history.restoring import check
from blackboard.board.history.verifying import Verification, parse_head, verify
from blackboard.cli.shared.options import INPUT_FILE, format_option, read_time
from blackboard.cli.shared.printing import print_json, say
from blackboard.cli.shared.progress import working
from blackboard.cli.shared.reaching import Opened, Target, download, with_target
from blackboard.client import AsyncClient
from blackboard.prose import one_line, shortened

_PREVIEW_CHARS = 80


async def _lines(board: AsyncClient | Opened, filters: Filters) -> AsyncIterator[bytes]:
    if isinstance(board, Opened):
        admin = Caller(actor=ADMIN, principal=ADMIN, admin=True, spaces=None)
        pages = audit.records(board.store, admin, filters, 0, (await board.store.head()).revision)
        chunks: AsyncIterator[bytes] = (audit.json_lines(page) async for page in pages)
    else:
        chunks = download(board, "/v1/audit", format="jsonl", **msgspec.to_builtins(filters))
    rest = b""
    async for chunk in chunks:
        lines, _, rest = (rest + chunk).rpartition(b"\n")
        if lines:
            yield lines


def _described(record: Record) -> str:
    who = record.actor if record.actor == record.principal else f"{record.actor} for {record.principal}"
    who += f" ({record.model})" if record.model else ""
    what = f"{record.space}:{record.key}" + (f" v{record.version}" if record.version else "")
    value = "(withheld)" if record.withheld else "" if record.deleted else bytes(record.value).decode()
    value = shortened(value, _PREVIEW_CHARS)
    kind = f"refused {record.action}" if record.type == "refused" else record.type
    cells = record.revision, f"{record.time:%Y-%m-%dT%H:%M:%SZ}", record.trace_id, who, kind, what, value
    return "  ".join(map(one_line, cells)).rstrip()


@click.command("audit")
@click.option("--trace", help="One trace.")
@click.option("--actor", help="What this person or agent did.")
@click.option("--person", help="What this person and their agents did.")
@click.option("--space", "-s", help="One space.")
@click.option("--key", help="One key.")
@click.option("--prefix", help="Keys that start with this.")
@click.option("--type", help="One type of event, such as refused, read or entry.updated.")
@click.option("--since", callback=read_time, metavar="TIME", help="In UTC unless it says, or an age: 2h.")
@click.option("--until", callback=read_time, metavar="TIME", help="As --since.")
@click.option(
    "--format", type=click.Choice(["text", "jsonl", "json"]), default="text", help="json is JSON Lines too."
)
@with_target
async def audit_command(target: Target, format: str, **filters: Any) -> None:
    """Print who did, read and was refused what, oldest first, an event to a line."""
    decode, printed = msgspec.json.Decoder(Record).decode_lines, False
    async with target.reached() as board:
        async for lines in _lines(board, Filters(**filters)):
            say("\n".join(map(_described, decode(lines))) if format == "text" else lines.decode())
            printed = True
    if not printed:
        say("No event matches.", err=True)


def report(verification: Verification, what: str) -> None:
    """Exit 1 if there are faults."""
    for fault in verification.faults:
        say(fault)
    if not verification.ok:
        raise click.ClickException(f"{what} does not verify.")
    erased = f", {verification.erased:,} of them with a recorded erasure" if verification.erased else ""
    say(f"{what} verifies: {verification.events:,} events{erased}.\nHead: {verification.head}")


@click.command("verify")
@click.argument("backup", required=False, type=INPUT_FILE)
@click.option("--head", help="A head printed earlier. The log must still lead through it.")
@format_option
@with_target
async def verify_command(target: Target, backup: Path | None, head: str | None, format: str) -> None:
    """Check the hash chain and every value of the board, or of a BACKUP. Exit 1 if there is a fault."""
    heads = [parse_head(head)] if head else []
    found: Verification
    with working("Verifying"):
        if backup:
            found = await check(unpacked(backup), heads)
        else:
            async with target.reached() as board:
                if isinstance(board, Opened):
                    async with board.store.snapshot() as snapshot:
                        found = await verify(snapshot, heads)
                else:
                    async with board.stream("GET", "/v1/verification", params={"head": head}) as response:
                        found = msgspec.json.decode(await response.read(), type=Verification)
    if format == "json":
        print_json(found)
        raise click.exceptions.Exit(0 if found.ok else 1)
    report(found, "The backup" if backup else "The log")
