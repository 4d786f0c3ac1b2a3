"""Reading the audit, checking the log, and erasing a secret."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct

from blackboard.access.people import all_agents, all_people
from blackboard.access.spaces import Space, space_key
from blackboard.board import SYSTEM, Board, Event, Transaction, View
from blackboard.board.history import audit
from blackboard.board.history.audit import Filters, Record
from blackboard.board.history.erasing import UNSETTLED, Eraser, Erasure
from blackboard.board.history.redacting import MARK
from blackboard.board.history.verifying import ERASED, Verification, parse_head, verify
from blackboard.board.shapes import Version
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.server.call import Body, Call, Limit
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.server.operations.files import Storage
from blackboard.sessions.grounding.evidence import forget_texts
from blackboard.sessions.panels.questions import QUESTIONS
from blackboard.sessions.review.reviews import REVIEWS
from blackboard.sessions.session import SESSIONS
from blackboard.store import KeyRange
from blackboard.tasks.records import TASKS

feature = Feature("Audit")

_SHORTEST_SECRET = 8

Text = Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00]*$")]


@feature.service
async def keep_account(node: Node) -> AsyncIterator[None]:
    def forget_erased(events: Sequence[Event]) -> None:
        if any(event.type == ERASED for event in events):
            node.board.forget()
            forget_texts()

    node.board.listeners.append(forget_erased)
    node.spawn(node.reads.run())
    try:
        yield
    finally:
        with suppress(Problem):
            await node.reads.flush()


class Audit(Struct):
    events: list[Record]
    next: int | None
    """Pass as `after` for the next page."""


@feature.operation("GET /v1/audit", "audit.list", who=Who.PERSON, action="read")
async def list_audit(
    call: Call,
    trace: Text | None = None,
    actor: Text | None = None,
    person: Text | None = None,
    space: Text | None = None,
    key: Text | None = None,
    prefix: Text | None = None,
    type: Text | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    after: Version = 0,
    limit: Limit = 1000,
    format: Literal["json", "jsonl"] = "json",
) -> Audit | web.StreamResponse:
    """List what was done, refused and read, oldest first, as far as you may see it.

    `format=jsonl` streams all of it as JSON Lines, with no limit.
    """
    filters = Filters(
        trace=trace,
        actor=actor,
        person=person,
        space=space,
        key=key,
        prefix=prefix,
        type=type,
        since=since,
        until=until,
    )
    await call.node.reads.flush()
    await call.board.flush()
    caller = call.caller

    async def pages() -> AsyncIterator[list[Record]]:
        async for page in audit.records(call.board.store, caller, filters, after, call.board.head.revision):
            await call.refresh()
            if any(not call.caller.may_enter(space) for space in caller.spaces or ()):
                raise Problem(403, "rights_changed", "You have just left a space. Ask again.")
            yield page

    if format == "jsonl":
        lines = (audit.json_lines(page) async for page in pages() if page)
        return await call.stream(lines, {"Content-Type": "application/jsonl"})
    found: list[Record] = []
    size = 0
    async for page in pages():
        found += page
        size += sum(len(record.value) for record in page)
        if len(found) > limit or size >= call.node.settings.page_bytes:
            return Audit(found[:limit], found[:limit][-1].revision)
    return Audit(found, None)


@feature.operation("GET /v1/verification", "audit.verify", who=Who.ADMIN)
async def verify_log(call: Call, head: str | None = None) -> Verification:
    """Check the hash chain and every value. Given an earlier check's `head`, also that it is there."""
    heads = [call.board.head, *([parse_head(head)] if head else [])]
    async with call.board.store.snapshot() as snapshot:
        return await verify(snapshot, heads)


class Secret(Body):
    text: Annotated[str, Meta(min_length=_SHORTEST_SECRET, max_length=20_000)]
    reason: Annotated[str, Meta(max_length=2000)] = ""
    dry_run: bool = False


async def _space_names(view: View) -> list[str]:
    return [value_of(event, Space).name async for event in view.entries(SYSTEM, space_key(""))]


async def _ids_holding(board: Board, text: str) -> set[str]:
    """Of the ids that callers choose, and by which the server's own entries point to each other."""
    spaces = await _space_names(board)
    return {
        id
        for prefix in (QUESTIONS, SESSIONS, REVIEWS, TASKS)
        for space in await board.store.spaces_with(spaces, KeyRange.under(prefix))
        async for event in board.entries(space, prefix)
        for id in event.key.split("/")
        if text in id
    }


async def _vocabulary(call: Call) -> str:
    """The server's own entries are read by these words and names, and would break if one lost a part."""
    board = call.board
    names = await all_people(board)
    names += [agent.name for agent in await all_agents(board) if agent.people or agent.installed]
    names += await _space_names(board)
    return "\0".join([MARK, bytes(await call.node.perform("service.openapi", call.caller)).decode(), *names])


@feature.operation("POST /v1/erasures", "audit.erase", who=Who.ADMIN)
async def erase(call: Call, body: Secret) -> Erasure:
    """Erase a text from every version, quote, index and file, for good. The erasure is recorded."""
    text = body.text.strip()
    if len(text) < _SHORTEST_SECRET or text in await _vocabulary(call):
        raise Problem(
            422,
            "not_a_secret",
            "The server's own entries need that text, as a word of theirs or a name in use. "
            "Name the whole secret.",
        )
    if call.once:
        await call.once.check(call.board)
    return await call.see_through(_erase(call, body))


async def _erase(call: Call, secret: Secret) -> Erasure:
    node, board = call.node, call.board

    async def rewritten(tx: Transaction, events: Sequence[Event]) -> None:
        for hook in node.catalogue.erasures:
            await hook(node, tx, events)

    ids = await _ids_holding(board, secret.text)
    eraser = Eraser(board, call.origin, secret.text, ids, secret.dry_run, rewritten)
    erasure = eraser.erasure
    await eraser.from_log()
    await eraser.from_files(node.part(Storage).objects)
    if secret.dry_run:
        return erasure
    await eraser.from_rows()
    await _settle(call)
    await board.store.scrub()

    async def record(tx: Transaction) -> Erasure:
        counts = {"values": len(erasure.values), "files": len(erasure.files)}
        tx.note(
            SYSTEM, "", {"reason": eraser.redactor.text(secret.reason), **counts}, type="erasure.finished"
        )
        return erasure

    return await call.write(record)


async def _settle(call: Call) -> None:
    """Tell the features that keep indexes of their own, also of what an interrupted erasure left."""

    async def drop(keys: list[str], tx: Transaction) -> None:
        for key in keys:
            tx.drop_row(key)

    unsettled = [row.key async for row in call.board.rows(UNSETTLED)]
    for start in range(0, len(unsettled), 200):
        keys = unsettled[start : start + 200]
        events = await call.board.store.at_revisions([int(key.removeprefix(UNSETTLED)) for key in keys])
        for hook in call.node.catalogue.after_erasures:
            await hook(call.node, list({(event.space, event.key) for event in events if event.version}))
        await call.board.write(call.origin, partial(drop, keys))
