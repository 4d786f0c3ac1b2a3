"""What a task asks of people. Each request shows exactly what it covers, and is never changed while open."""

import msgspec
from msgspec import Raw, Struct

from blackboard.access.registry import declared_risk
from blackboard.board import Reference
from blackboard.risks import Risk
from blackboard.sessions.escalations import Escalation, escalate
from blackboard.tasks.flow import Flow
from blackboard.tasks.records import RiskyCall, Step, value_at
from blackboard.tasks.states import PENDING, RUNNING

APPROVAL = ["approve", "reject"]

_SHOWN_BYTES = 256 * 1024
"""Of the results that a step needs. Beyond it they are named by version, which binds them just as well."""


class Needed(Struct, omit_defaults=True):
    key: str
    version: int
    value: Raw = msgspec.field(default_factory=Raw)


async def risk_of(flow: Flow, step: Step) -> Risk | None:
    """The rules and the tools have their say as well as the plan, so a plan cannot leave a risk out."""
    if step.question:
        return None  # A question carries its risk to the arbiter's own gate.
    return (
        flow.rule_for(step).risk
        or step.risk
        or await declared_risk(flow.tx, flow.space, step.capability or "")
    )


async def _ask_owner(flow: Flow, escalation: Escalation) -> str:
    escalation.task = escalation.group = flow.task.id
    return (await escalate(flow.tx, flow.rules, escalation, flow.task.owner)).id


async def _ask(
    flow: Flow,
    step: Step,
    code: str,
    *,
    text: str,
    reason: str,
    shown: dict[str, object],
    risk: str | None = None,
    domain: str | None = None,
    options: list[str] = APPROVAL,
) -> None:
    about = {"goal": flow.task.goal, "capability": step.capability, "description": step.description}
    escalation = Escalation(
        space=flow.space,
        kind="step",
        question=step.id,
        step=step.id,
        text=text,
        options=options,
        domain=domain or flow.rule_for(step).domain or step.domain,
        risk=risk,
        code=code,
        reason=reason,
        subject=Raw(msgspec.json.encode(about | shown)),
    )
    step.escalation = await _ask_owner(flow, escalation)
    flow.progress.with_people += 1


async def _needed(flow: Flow, results: dict[str, Reference]) -> dict[str, Needed]:
    shown, room = {}, _SHOWN_BYTES
    for id, reference in results.items():
        value = await value_at(flow.tx, flow.space, reference) if room > 0 else Raw()
        room -= len(value)
        shown[id] = Needed(reference.key, reference.version, value if room > 0 else Raw())
    return shown


def _named(flow: Flow, step: Step) -> str:
    return f"the step {step.id} of task {flow.task.id}"


async def ask_to_run(flow: Flow, step: Step, risk: str) -> None:
    reason = f"It carries a risk ({risk}), so it waits for a person before it runs."
    if step.attempts:
        reason += f" An approval covers one run, and the last did not finish: {step.reason}"
    shown: dict[str, object] = {
        "input": await value_at(flow.tx, flow.space, step.input),
        "needs": await _needed(flow, await flow.results_for(step)),
    }
    text = f"Run {_named(flow, step)} ({step.description or step.capability or 'a session'})?"
    await _ask(flow, step, "approval", text=text, reason=reason, shown=shown, risk=risk)


async def ask_to_call(flow: Flow, step: Step, call: RiskyCall) -> None:
    rule, agent = flow.rules.capabilities.get(call.tool), flow.tx.origin.caller.actor
    risk = (rule and rule.risk) or call.risk
    await _ask(
        flow,
        step,
        "tool_approval",
        text=f"Let {agent} call {call.tool} in {_named(flow, step)}?",
        reason=f"The tool carries a risk ({risk}), so the call waits for a person.",
        shown={"tool": call.tool, "arguments": call.arguments},
        risk=risk,
        domain=rule.domain if rule else None,
    )


async def ask_to_accept(flow: Flow, step: Step) -> None:
    await _ask(
        flow,
        step,
        "checkpoint",
        text=f"Accept the result of {_named(flow, step)}?",
        reason="It is a checkpoint. If you reject it, it goes back for rework with your reason.",
        shown={"result": await value_at(flow.tx, flow.space, step.result)},
    )


async def ask_what_now(flow: Flow, step: Step) -> None:
    await _ask(
        flow,
        step,
        "degraded",
        text=f"What should happen to {_named(flow, step)}, which has failed?",
        reason=f"It is degraded, and is not tried again by itself. Attempt {step.attempts}: {step.reason}",
        shown={"input": await value_at(flow.tx, flow.space, step.input)},
        options=["retry", "skip", "fail"],
    )


def hold_up_in(step: Step) -> str | None:
    """What a step waits for, if that is an agent."""
    if step.capability is None or step.state not in (PENDING, RUNNING):
        return None
    if step.lease and step.holder:
        return f"{step.holder.agent} still holds {step.id}"
    return f"no agent has taken {step.id} ({step.assignee or step.capability})"


async def ask_after_stall(flow: Flow, causes: list[str]) -> None:
    """Nothing is stopped: the work may only be slow, and the request is withdrawn if it moves."""
    task, others = flow.task, flow.progress.with_agents - len(causes)
    more = f", and {others} more steps wait" if others else ""
    escalation = Escalation(
        space=task.space,
        kind="task",
        question=task.id,
        text=f"What should happen to task {task.id}, which has stalled? Its goal: {task.goal}",
        options=["wait", "retry", "cancel"],
        code="stalled",
        reason=f"It has made no progress for {flow.tx.settings.task_timeout:g} s: {'; '.join(causes)}{more}.",
    )
    flow.progress.stalled = await _ask_owner(flow, escalation)
