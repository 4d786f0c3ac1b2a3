"""A trace's events, and rolling it back."""

from aiohttp import web

from blackboard.errors import Problem
from blackboard.server.console.visit import Visit, page
from blackboard.server.console.words import anchor

_EVENTS = 200


@page("GET /traces/{id}")
async def trace(visit: Visit, id: str) -> web.Response:
    audit = await visit.do("audit.list", trace=id, after=visit.whole("after"), limit=_EVENTS)
    if not audit.events:
        raise Problem(404, "no_such_trace", "There is nothing in this trace that you may see.")
    return await visit.show("trace.html", id=id, audit=audit)


@page("POST /traces/{id}/preview")
async def preview_rollback(visit: Visit, id: str) -> web.Response:
    rollback = await visit.do("traces.rollback", {"dry_run": True}, trace_id=id)
    return await visit.fragment("rollback.html", id=id, rollback=rollback)


@page("POST /traces/{id}/rollback")
async def roll_back(visit: Visit, id: str) -> web.Response:
    now = await visit.do("traces.rollback", {"dry_run": True}, trace_id=id)
    if anchor(now.undone) != visit.field("shown"):
        raise Problem(409, "trace_changed", "This has changed since the preview. Preview it again.")
    done = await visit.do("traces.rollback", {"dry_run": False}, trace_id=id)
    return visit.go(
        visit.url("traces", id), f"Rolled back: {len(done.undone)} undone, {len(done.kept)} kept."
    )
