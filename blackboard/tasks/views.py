"""A task as its readers see it."""

import asyncio
from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct, field

from blackboard.access.registry import Listed, agents_in
from blackboard.board import Board, Reference, View
from blackboard.board.shapes import null
from blackboard.board.view import in_turns, value_of
from blackboard.store import KeyRange
from blackboard.tasks.flow import progress_in
from blackboard.tasks.plans import PLAN
from blackboard.tasks.records import Step, Task, value_at
from blackboard.tasks.states import COMPLETED, PENDING, WAITING_DEPENDENCY, Progress, State

_STRIDE = 250


class StepView(Struct, kw_only=True):
    id: str
    state: State
    capability: str | None
    description: str
    milestone: str | None
    needs: list[str]
    risk: str | None
    checkpoint: bool
    agent: str | None
    """Who holds it, or last did."""
    person: str | None
    """Whom that agent acts for."""
    attempts: int
    """Those that have failed."""
    degraded: bool
    reason: str | None
    """Why it failed, or why it cannot start."""
    escalation: str | None
    approved_by: str | None
    put_to: str | None
    """The key of the question or session that it waits for."""
    input_at: Reference | None
    result_at: Reference | None
    result: Raw = field(default_factory=null)
    """Left out once an answer holds a page's worth of results (page_bytes). `result_at` never is."""


class Milestone(Struct):
    title: str
    steps: int
    completed: int


class TaskSummary(Task, kw_only=True):
    counts: dict[State, int]


class TaskView(TaskSummary, kw_only=True):
    steps: list[StepView]
    milestones: list[Milestone]
    result: Raw = field(default_factory=null)
    """Once completed: the result of the last step, or of each last step by id if there are several."""
    result_too_large: bool = False
    """Then `result` is left out, and each last step's is at its `result_at`."""


def _counts(progress: Progress) -> dict[State, int]:
    return {state: count for state, count in progress.counts.items() if count}


async def summaries_of(view: View, tasks: Sequence[Task]) -> list[TaskSummary]:
    rows = await view.rows_at([task.row("progress") for task in tasks])
    return [
        TaskSummary(
            **msgspec.structs.asdict(task), counts=_counts(progress_in(rows.get(task.row("progress"))))
        )
        for task in tasks
    ]


async def summary_of(view: View, task: Task) -> TaskSummary:
    return (await summaries_of(view, [task]))[0]


def nobody_can(capability: str | None, assignee: str | None, agents: Sequence[Listed]) -> str | None:
    """Why no agent will take a step, if none will."""
    if capability is None:
        return None
    if assignee:
        known = any(agent.agent == assignee for agent in agents)
        return None if known else f"No agent can do it: {assignee} has no token for this space."
    if any(agent.capabilities.get(capability) for agent in agents):
        return None
    if capability == PLAN:
        return "No agent can plan it. Give it `steps`, name an `agent`, or set a model for the planner."
    return f"No agent can do it: none in this space has the capability {capability}."


async def steps_at(board: Board, task: Task, revision: int) -> list[Step]:
    """As they all stood at one moment, however long they take to read."""
    steps: list[Step] = []
    after, more = None, True
    while more:
        keys = KeyRange.under(task.step_key(""), after)
        events, more = await board.page(task.space, keys, _STRIDE, revision)
        steps += [value_of(event, Step) for event in events]
        if more:
            after = events[-1].key
            await asyncio.sleep(0)
    return sorted(steps, key=lambda step: step.position)


def _is_last(step: Step) -> bool:
    return not (step.feeds or step.plans)


async def _results(view: View, task: Task, steps: Sequence[Step]) -> dict[str, Raw]:
    """By step: as many as fit in a page, those of the last steps first."""
    places = [(step.id, step.result) for step in sorted(steps, key=lambda s: not _is_last(s)) if step.result]
    results, room = dict[str, Raw](), view.settings.page_bytes
    for start in range(0, len(places), _STRIDE):
        await view.prefetch([(task.space, at.key) for _, at in places[start : start + _STRIDE]])
        for id, at in places[start : start + _STRIDE]:
            if room <= 0:
                return results
            results[id] = await value_at(view, task.space, at)
            room -= len(results[id])
        await asyncio.sleep(0)
    return results


async def view_of(view: Board, task: Task, revision: int) -> TaskView:
    steps = await steps_at(view, task, revision)
    results = await _results(view, task, steps)
    waiting = {(s.capability, s.assignee) for s in steps if s.state in (PENDING, WAITING_DEPENDENCY)}
    agents = await agents_in(view, task.space) if waiting else []
    unable = {wanted: nobody_can(*wanted, agents) for wanted in waiting}
    progress, milestones, shown = Progress(), dict[str, Milestone](), []
    async for step in in_turns(steps):
        progress.counts[step.state] = progress.count(step.state) + 1
        if step.milestone:
            milestone = milestones.setdefault(step.milestone, Milestone(step.milestone, 0, 0))
            milestone.steps += 1
            milestone.completed += step.state is COMPLETED
        untaken = step.state in (PENDING, WAITING_DEPENDENCY)
        shown.append(_step_view(step, unable[step.capability, step.assignee] if untaken else None, results))
    whole = TaskView(
        **msgspec.structs.asdict(task), counts=progress.counts, steps=shown, milestones=[*milestones.values()]
    )
    if task.state is COMPLETED:
        ends = [step for step in steps if _is_last(step)]
        whole.result_too_large = any(step.result and step.id not in results for step in ends)
        if not whole.result_too_large:
            last = {step.id: results.get(step.id, null()) for step in ends}
            whole.result = last[ends[0].id] if len(ends) == 1 else Raw(msgspec.json.encode(last))
    return whole


def _step_view(step: Step, unable: str | None, results: dict[str, Raw]) -> StepView:
    return StepView(
        id=step.id,
        state=step.state,
        capability=step.capability,
        description=step.description,
        milestone=step.milestone,
        needs=step.needs,
        risk=step.risk,
        checkpoint=step.checkpoint,
        agent=step.holder.agent if step.holder else None,
        person=step.holder.person if step.holder else None,
        attempts=step.attempts,
        degraded=step.degraded,
        reason=unable or step.reason,
        escalation=step.escalation,
        approved_by=step.approved_by,
        put_to=step.put_to,
        input_at=step.input,
        result_at=step.result,
        result=results.get(step.id, null()),
    )
