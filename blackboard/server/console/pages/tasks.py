"""Giving a goal, and following its steps."""

from aiohttp import web

from blackboard.board.watches import EVERY_SPACE
from blackboard.server.console import figures
from blackboard.server.console.visit import Visit, page
from blackboard.tasks.records import TASKS
from blackboard.tasks.states import COMPLETED, WAITING_DEPENDENCY

_STEPS_DRAWN = 150


@page("GET /tasks")
async def tasks(visit: Visit) -> web.Response:
    return await visit.show(
        "tasks.html",
        watch={EVERY_SPACE: [TASKS]},
        recent=await visit.do("tasks.recent", before=visit.whole("before")),
        spaces=await visit.spaces(),
    )


@page("POST /tasks")
async def submit(visit: Visit) -> web.Response:
    space = visit.field("space")
    body = {"goal": visit.field("goal"), "review_plan": bool(visit.field("review"))}
    submitted = await visit.once("tasks.submit", body, space=space)
    return visit.go(visit.url("tasks", space, submitted["id"]))


@page("GET /tasks/{space}/{id}")
async def task_page(visit: Visit, space: str, id: str) -> web.Response:
    task = await visit.do("tasks.get", space=space, id=id)
    # Of a plan too large to draw, the steps that are under way or in trouble.
    chosen = sorted(task.steps, key=lambda step: (step.state is COMPLETED, step.state is WAITING_DEPENDENCY))
    steps = task.steps if len(task.steps) <= _STEPS_DRAWN else chosen[:_STEPS_DRAWN]
    return await visit.show(
        "task.html", watch={space: [TASKS + id]}, task=task, steps=steps, graph=figures.graph_of(steps)
    )


@page("POST /tasks/{space}/{id}/cancel")
async def cancel(visit: Visit, space: str, id: str) -> web.Response:
    await visit.do("tasks.cancel", space=space, id=id)
    return visit.go(visit.url("tasks", space, id))


@page("POST /tasks/{space}/{id}/retry")
async def retry(visit: Visit, space: str, id: str) -> web.Response:
    await visit.do("tasks.retry", space=space, id=id)
    return visit.go(visit.url("tasks", space, id))
