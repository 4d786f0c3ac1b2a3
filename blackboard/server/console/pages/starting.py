"""The list of sessions, and starting a review or a brainstorm."""

from pathlib import PurePath
from typing import Any

from aiohttp import web

from blackboard.board.watches import EVERY_SPACE
from blackboard.errors import Problem
from blackboard.server.console.uploads import read_upload
from blackboard.server.console.visit import Visit, page
from blackboard.sessions.brainstorm.stages import brainstormers
from blackboard.sessions.review.reviews import id_for
from blackboard.sessions.session import SESSIONS

_WORKERS_SECONDS = 20
_BRAINSTORM_SECONDS = 4 * 3600


@page("GET /sessions")
async def sessions(visit: Visit) -> web.Response:
    return await visit.show(
        "sessions.html",
        watch={EVERY_SPACE: [SESSIONS]},
        recent=await visit.do("sessions.recent", before=visit.whole("before")),
        spaces=await visit.spaces(),
    )


async def _room(visit: Visit, own: str) -> tuple[Any, list[Any]]:
    """The chosen space, or one of the session's own, and the installed agents that are ready in it."""
    name = visit.field("space") or own
    space = await visit.space(name)
    # Someone else may have made a space of the name that the session's own would have.
    if not visit.field("space") and (space is None or space.owner != visit.caller.actor):
        space = await visit.do("spaces.create", {"name": name})
        visit.caller = await visit.node.gate.readmit(visit.caller, visit.node.board)
    return space, (await visit.do("plugins.available", space=name, wait=_WORKERS_SECONDS)).agents


@page("POST /reviews")
async def start_review(visit: Visit) -> web.Response:
    name, text, format = await read_upload(visit.form.get("file"))
    id = id_for(PurePath(name), visit.caller.actor)
    space, _ = await _room(visit, id)
    body = {"id": id, "name": name, "text": text, "format": format, "stage": visit.field("stage") or "draft"}
    started = await visit.do(
        "reviews.start", body | {"model": visit.field("model") or None}, space=space.name
    )
    notice = "" if started.asked else f"{name} has not changed, so its review stands."
    return visit.go(visit.url("sessions", space.name, started.session), notice)


@page("POST /brainstorms")
async def start_brainstorm(visit: Visit) -> web.Response:
    id, topic, model = f"ideas-{visit.attempt[:6]}", visit.field("topic"), visit.field("model")
    if not topic:
        raise Problem(422, "invalid_request", "Type a topic.")
    space, agents = await _room(visit, id)
    if model:
        await visit.do("plugins.use_model", {"model": model}, space=space.name)
    body = {
        "id": id,
        "kind": "brainstorm",
        "topic": topic,
        "context": {"model": model} if model else {},
        "panel": [visit.caller.actor, *brainstormers({each.name: each.kinds for each in agents}, model)],
        "participants": space.members,
        "deadline": _BRAINSTORM_SECONDS,
    }
    await visit.once("sessions.open", body, space=space.name)
    return visit.go(visit.url("sessions", space.name, id))
