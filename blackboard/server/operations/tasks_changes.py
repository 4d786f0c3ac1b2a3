"""Seeing a large change to a task through, and keeping callers from meeting half of one."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import msgspec

from blackboard.board import Origin, Transaction, leases
from blackboard.board.leases import Lease
from blackboard.board.view import value_of
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.tasks import slices
from blackboard.tasks.drafts import Draft, draft_in
from blackboard.tasks.records import TASKS, Step, Task, no_such_task
from blackboard.tasks.slices import CHANGE, Changing

T = TypeVar("T")

feature = Feature("Tasks")

_LONG_PLAN_BYTES = 16 * 1024


class Changes:
    """Those who wait for a change help it along, one slice at a time, so it ends with alarms off too."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._turn = asyncio.Lock()

    async def whole(self, space: str, id: str) -> tuple[Task, int]:
        """The task as of a revision at which it was not changing."""
        board, rulebook = self._node.board, self._node.rulebook
        while True:
            revision = board.head.revision
            (event,) = await board.snapshot(space, [TASKS + id])
            if event is None or event.value is None:
                raise no_such_task(space, id)
            if not (task := value_of(event, Task)).changing:
                return task, revision
            async with self._turn:
                await board.write(
                    Origin.of_server("tasks.carry_on"), lambda tx: slices.carry_on(tx, rulebook, space, id)
                )


@feature.service
async def keep_changes(node: Node) -> AsyncIterator[None]:
    node.provide(Changes(node))
    yield


@feature.alarm(CHANGE)
async def next_slice(node: Node, tx: Transaction, name: str, rest: bytes) -> None:
    tx.set_row(f"{CHANGE}/{name}", rest)
    space, id = name.split("/")
    await slices.carry_on(tx, node.rulebook, space, id)


async def whole(call: Call, task: Task) -> Task:
    return (await call.node.part(Changes).whole(task.space, task.id))[0] if task.changing else task


async def patiently(call: Call, write: Callable[[], Awaitable[T]]) -> T:
    """Make a write, again if it met a task that was changing."""
    while True:
        try:
            return await write()
        except Changing as met:
            await whole(call, met.task)


async def draft_ahead(call: Call, lease_id: str, result: bytes) -> Draft | None:
    """If this is the caller's long plan, check it before the write that would otherwise have to."""
    row = await call.board.row(leases.row_key(lease_id)) if len(result) > _LONG_PLAN_BYTES else None
    lease = msgspec.json.decode(row.value, type=Lease) if row else None
    if lease and lease.kind == "step" and call.caller.is_(lease.actor, lease.principal):
        step = await call.board.load(lease.space, lease.key, Step)
        if step and step.plans:
            return await asyncio.to_thread(draft_in, result, call.node.settings)
    return None
