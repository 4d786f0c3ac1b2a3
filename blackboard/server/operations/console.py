"""The console's routes, and the operations that span all of a person's spaces, as its pages do."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from blackboard.board import Event
from blackboard.board.cursors import cursor_at, revision_of
from blackboard.board.shapes import Version
from blackboard.board.watches import EVERY_SPACE
from blackboard.server.call import Body, Call, Wait
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.sessions.panels.opinions import OPINIONS
from blackboard.sessions.session import Session
from blackboard.sessions.views import SessionSummary, summaries_of
from blackboard.store import landmarks
from blackboard.tasks import views
from blackboard.tasks.records import Task
from blackboard.tasks.views import TaskSummary

feature = Feature("Overview")

_LULL_SECONDS = 0.5
_LOOK_BACK = 1000
"""A cursor that is further behind than this counts as a change."""

Few = Annotated[int, Meta(ge=1, le=200, description="The most to return in one page.")]


async def console(node: Node, request: web.BaseRequest, parts: dict[str, str]) -> web.StreamResponse:
    from blackboard.server.console.app import handle

    return await handle(node, request)


def _load_console() -> None:
    from blackboard.server.console.app import prepare

    prepare()


@feature.service
async def prepare_console(node: Node) -> AsyncIterator[None]:
    """Templates and Markdown load in the first lull, so that no start, call or first page waits for them."""

    async def prepare() -> None:
        calls = None
        while calls != (calls := node.observer.count()):
            await asyncio.sleep(_LULL_SECONDS)
        await asyncio.to_thread(_load_console)

    node.spawn(prepare())
    yield


for _method in ("GET", "HEAD", "POST"):
    for _path in ("/", "/console", "/console/{page*}"):
        feature.route(f"{_method} {_path}")(console)


class Watched(Body):
    space: Annotated[str, Meta(description="* is all of yours.")]
    prefix: Annotated[str, Meta(max_length=2048)]


class Watching(Body):
    watch: Annotated[list[Watched], Meta(min_length=1, max_length=20)]
    cursor: str | None = None
    wait: Wait = 0


class Changes(Struct):
    changed: bool
    cursor: str


@feature.operation("POST /v1/changes", "changes.wait", who=Who.PERSON, action="read")
async def wait_for_change(call: Call, body: Watching) -> Changes:
    """Wait until it is worth reading some keys again, in any of your spaces. It does not say what changed."""
    board = call.board

    def wanted(event: Event) -> bool:
        # A question says who has answered, even while what they said is sealed.
        seen = call.caller.may_read(event) or (
            event.key.startswith(OPINIONS) and call.caller.may_enter(event.space)
        )
        return seen and any(
            each.space in (EVERY_SPACE, event.space) and event.key.startswith(each.prefix)
            for each in body.watch
        )

    call.wait_for(body.wait)
    after = await revision_of(board, body.cursor)
    with board.watch(EVERY_SPACE, *(each.prefix for each in body.watch), wanted=wanted) as watch:
        changed = board.head.revision - after > _LOOK_BACK
        if not changed and after < board.head.revision:
            missed, more = await board.store.log(after, _LOOK_BACK, board.settings.page_bytes)
            changed = more or any(event.version and wanted(event) for event in missed)
        changed = changed or await call.park(watch)
        return Changes(changed, await cursor_at(board, board.head.revision))


async def _latest(
    call: Call, type: landmarks.Type, limit: int, before: int | None
) -> tuple[list[landmarks.Landmark], int | None]:
    found = await landmarks.latest(call.board.store, type, call.caller.spaces, limit + 1, before)
    await call.board.prefetch([(each.space, each.key) for each in found])
    return found[:limit], found[limit - 1].revision if len(found) > limit else None


class RecentSessions(Struct):
    sessions: list[SessionSummary]
    next: int | None
    """Pass as `before` for the next page."""


@feature.operation("GET /v1/sessions", "sessions.recent", who=Who.PERSON, action="read")
async def recent_sessions(call: Call, limit: Few = 30, before: Version | None = None) -> RecentSessions:
    """List the sessions in all of your spaces, the newest first."""
    found, next = await _latest(call, "session.opened", limit, before)
    sessions = [await call.board.load(each.space, each.key, Session) for each in found]
    return RecentSessions(await summaries_of(call.board, [each for each in sessions if each]), next)


class RecentTasks(Struct):
    tasks: list[TaskSummary]
    next: int | None
    """Pass as `before` for the next page."""


@feature.operation("GET /v1/tasks", "tasks.recent", who=Who.PERSON, action="read")
async def recent_tasks(call: Call, limit: Few = 30, before: Version | None = None) -> RecentTasks:
    """List the tasks in all of your spaces, the newest first."""
    found, next = await _latest(call, "task.submitted", limit, before)
    tasks = [await call.board.load(each.space, each.key, Task) for each in found]
    return RecentTasks(await views.summaries_of(call.board, [each for each in tasks if each]), next)
