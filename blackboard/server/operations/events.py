"""Watching: long-polls for events, and for an agent's work."""

import asyncio
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from blackboard.access.registry import REGISTRY, capabilities_in
from blackboard.board import Entry, Event
from blackboard.board.cursors import cursor_at, revision_of
from blackboard.board.limits import check_key_text
from blackboard.board.watches import EVERY_SPACE
from blackboard.server.call import Call, Limit, Wait
from blackboard.server.catalogue import Feature, Who
from blackboard.sessions.panels.questions import QUESTIONS
from blackboard.sessions.session import SESSIONS
from blackboard.tasks.records import TASKS

feature = Feature("Watching")

_FEW = 100
"""A longer page is one watcher's catching up, which is not worth keeping encoded for others."""


class Events(Struct):
    events: list[Entry]
    cursor: str


@feature.operation("GET S/events", "events.watch", action="read")
async def watch_events(
    call: Call,
    space: str,
    cursor: str | None = None,
    prefix: str = "",
    wait: Wait | None = None,
    limit: Limit = 1000,
) -> Events:
    """Get the events after a cursor, waiting for one if there are none yet.

    `cursor=0` is the beginning and no cursor is now. Pass the answer's cursor to the next call.
    """
    board = call.board
    check_key_text(prefix, board.settings)
    call.wait_for(board.settings.default_wait if wait is None else wait)
    position = await revision_of(board, cursor)
    with board.watch(space, prefix, wanted=call.may_show) as watch:
        while True:
            events, position = await board.changes(space, prefix, position, limit, call.caller.may_read)
            if events:
                break
            seen = await call.park(watch)
            # The watch saw everything since it was last reset, so what it passed over need not be read.
            position = max(position, board.head.revision if watch.first is None else watch.first - 1)
            if not seen:
                break
            watch.reset()
    if events and call.caller.is_agent:
        while pause := await call.node.chains.pause_before(call.caller, events):
            if call.time_left <= 0:
                return Events([], await cursor_at(board, events[0].revision - 1))
            await asyncio.sleep(min(pause, call.time_left))
            await call.refresh()
    shown = call.encoded(await call.hand_over(events)) if len(events) <= _FEW else await call.show(events)
    return Events(shown, await cursor_at(board, position))


class Work(Struct):
    work: list[Any]
    """Each item has a `kind` and a `space`."""
    cursor: str


def _work(items: list[Any]) -> Work:
    return Work(items, sha256(msgspec.json.encode(items)).hexdigest()[:16])


async def _answers_to(call: Call) -> list[bytes]:
    """The agent's name and its capabilities."""
    caller = call.caller
    by_space = await capabilities_in(call.board, caller, caller.spaces or ())
    able = [name for names in by_space.values() for name in names]
    return [name.encode() for name in {caller.actor, *able}]


@feature.operation("GET /v1/work", "work.list", who=Who.AGENT)
async def list_work(call: Call, wait: Wait = 0, cursor: str | None = None) -> Work:
    """List what awaits you in any of your spaces, waiting for something if there is nothing yet.

    While you are busy with some of it, pass the last answer's `cursor` to wait until the list is different.
    """
    sources = call.node.catalogue.work_sources
    latest = _work([])
    known = cursor or latest.cursor
    idle, gate = known == latest.cursor, call.node.gate
    names: list[bytes] = []
    names_epoch = None

    async def look() -> Work | None:
        nonlocal latest, names, names_epoch
        if idle:
            names_epoch, names = gate.epoch, await _answers_to(call)
        latest = _work([item for source in sources.values() for item in await source(call)])
        return None if latest.cursor == known else latest

    def concerns_caller(event: Event) -> bool:
        if event.key.startswith(REGISTRY):
            return event.actor == call.caller.actor
        # New work names its seat or its capability, so it need not wake every idle agent in the space.
        if names_epoch == gate.epoch and event.key.startswith((QUESTIONS, SESSIONS, TASKS)):
            value = event.value or b""
            if not any(name in value for name in names):
                return False
        only = call.node.catalogue.work_events.get(event.key[: event.key.find("/") + 1], event.type)
        return event.type == only and call.caller.in_audience(event)

    watch = call.board.watch(EVERY_SPACE, REGISTRY, *sources, wanted=concerns_caller)
    return await call.until(look, watch, wait) or latest
