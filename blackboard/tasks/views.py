"""A task as its readers see it."""

from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct, field

from blackboard.access.registry import Listed, agents_in
from blackboard.board import Reference, View
from blackboard.board.shapes import null
from blackboard.board.view import in_turns
from blackboard.tasks.flow import progress_in
from blackboard.tasks.plans import PLAN
from blackboard.tasks.records import Step, Task, steps_of
from blackboard.tasks.states import COMPLETED, PENDING, WAITING_DEPENDENCY, Progress, State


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


async def _results(view: View, task: Task, steps: Sequence[Step]) -> dict[str, Raw]:
    """As many as fit in a page, those of the last steps first."""
    results, room = {}, view.settings.page_bytes
    async for event in view.entries(task.space, task.result_key("")):
        results[event.key] = Raw(event.value or b"null")
        if (room := room - len(event.value or b"")) <= 0:
            break
    last = [step.result.key for step in steps if step.result and not step.feeds and not step.plans]
    if len(last) == 1 and (only := await view.get(task.space, last[0])):
        results[only.key] = Raw(only.value or b"null")
    return results


async def view_of(view: View, task: Task) -> TaskView:
    steps = await steps_of(view, task)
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
        last = {s.id: each.result for s, each in zip(steps, shown, strict=True) if not (s.feeds or s.plans)}
        whole.result = next(iter(last.values())) if len(last) == 1 else Raw(msgspec.json.encode(last))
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
        result=results.get(step.result.key, null()) if step.result else null(),
    )
