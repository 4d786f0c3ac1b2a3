"""``blackboard get``, ``put``, ``delete``, ``list`` and ``watch``."""

from typing import Literal

import click
import msgspec
from msgspec import Raw

from blackboard.cli.shared.clients import in_served_space, in_space
from blackboard.cli.shared.options import format_option
from blackboard.cli.shared.printing import print_json, print_table, say
from blackboard.cli.shared.prompts import read_all
from blackboard.client import AsyncClient, Entry, Problem
from blackboard.prose import shortened

_PREVIEW_CHARS = 60


def read_json(text: str, what: str = "The value") -> Raw:
    """JSON from an argument, or from standard input for ``-``, with its own digits and order kept."""
    given = read_all() if text == "-" else text.encode(errors="surrogateescape")
    try:
        return msgspec.json.decode(given.decode("utf-8-sig"), type=Raw)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        advice = " To store it as text, add --text." if what == "The value" else ""
        raise Problem(400, "bad_json", f"{what} is not JSON in UTF-8 ({error}).{advice}") from error


def _text(text: str) -> str:
    try:
        return (read_all() if text == "-" else text.encode()).decode("utf-8-sig")
    except UnicodeError as error:
        raise Problem(400, "bad_text", "The text is not UTF-8. Convert it, or store it as a file.") from error


def _compact(json: Raw) -> str:
    return msgspec.json.format(bytes(json), indent=0).decode()


def guard_of(version: int | None, force: bool) -> int | Literal["*"] | None:
    if version is not None and force:
        raise click.UsageError("Give --version or --force, not both.")
    return "*" if force else version


def in_flags(problem: Problem, key: str) -> Problem:
    """The server's advice speaks of headers, and a command's user has flags."""
    if problem.status != 428:
        return problem
    version = (problem.extra.get("current") or {}).get("version", "N")
    return Problem(428, problem.code, f"{key} exists. To change it, add --version {version} or --force.")


version_option = click.option("--version", type=click.IntRange(0), help="The version that you are replacing.")
force_option = click.option("--force", is_flag=True, help="Whichever version is there.")


@click.command("get")
@click.argument("key")
@click.option("--version", type=click.IntRange(1), help="An earlier version.")
@format_option
@in_space
async def get_command(client: AsyncClient, key: str, version: int | None, format: str) -> None:
    """Print an entry's value, or with --format json the whole entry."""
    entry = await client.get(key, version=version)
    if format == "json":
        print_json(entry)
    elif bytes(entry.json).startswith(b'"'):
        say(entry.value.removesuffix("\n"))
    else:
        print_json(entry.json)


@click.command("put")
@click.argument("key", required=False)
@click.argument("value", required=False)
@click.option("--text", is_flag=True, help="Store VALUE as a string instead of reading it as JSON.")
@click.option("--tuple", "as_tuple", metavar="JSON", help="Add this tuple, for `take`, instead.")
@version_option
@force_option
@click.option("--ttl", type=click.FloatRange(0, min_open=True), help="Delete it after this many seconds.")
@format_option
@in_space
async def put_command(
    client: AsyncClient,
    key: str | None,
    value: str | None,
    text: bool,
    as_tuple: str | None,
    version: int | None,
    force: bool,
    ttl: float | None,
    format: str,
) -> None:
    """Write VALUE, which is JSON, under KEY. A VALUE of - is read from standard input."""
    if as_tuple is not None:
        if key is not None or text or force or version is not None or ttl:
            raise click.UsageError("--tuple takes no KEY, VALUE or other options of an entry.")
        added = await client.put_tuple(read_json(as_tuple, "The tuple"))
        print_json(added) if format == "json" else say(f"Added {added['key']}.")
        return
    if key is None or value is None:
        raise click.UsageError("Give KEY and VALUE, or --tuple JSON.")
    try:
        written = await client.put(
            key, _text(value) if text else read_json(value), version=guard_of(version, force), ttl=ttl
        )
    except Problem as problem:
        raise in_flags(problem, key) from None
    print_json(written) if format == "json" else say(f"Wrote {key}, version {written.version}.")


@click.command("delete")
@click.argument("key")
@version_option
@force_option
@format_option
@in_space
async def delete_command(
    client: AsyncClient, key: str, version: int | None, force: bool, format: str
) -> None:
    """Delete an entry. Its history stays."""
    try:
        written = await client.delete(key, version=guard_of(version, force))
    except Problem as problem:
        raise in_flags(problem, key) from None
    print_json(written) if format == "json" else say(f"Deleted {key}.")


def _preview(entry: Entry) -> str:
    return shortened(_compact(entry.json), _PREVIEW_CHARS)


@click.command("list")
@click.argument("prefix", default="")
@format_option
@in_space
async def list_command(client: AsyncClient, prefix: str, format: str) -> None:
    """List the entries whose keys start with PREFIX."""
    listing = await client.entries(prefix)
    if format == "json":
        print_json(listing)
    else:
        rows = ((entry.key, entry.version, entry.actor, _preview(entry)) for entry in listing.entries)
        print_table(["key", "version", "by", "value"], rows, empty="No entries.")


@click.command("watch")
@click.argument("prefix", default="")
@click.option("--cursor", help="Start after this cursor; 0 is the beginning.  [default: now]")
@click.option("--count", type=click.IntRange(1), help="Stop after this many events.")
@format_option
@in_served_space
async def watch_command(
    client: AsyncClient, prefix: str, cursor: str | None, count: int | None, format: str
) -> None:
    """Print each change under PREFIX on one line, until Ctrl-C. It outlasts restarts of the server."""
    printed = 0
    async for event in client.watch(prefix, cursor=cursor):
        if format == "json":
            print_json(event, indent=0)
        else:
            key = " ".join(event.key.splitlines())
            value = _compact(event.json)
            say(f"{event.revision}  {event.type}  {key}  v{event.version}  {event.actor}  {value}")
        if (printed := printed + 1) == count:
            return
