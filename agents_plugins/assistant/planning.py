"""From a goal to steps that the agents of a space can really do."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from blackboard.agents import Job, Problem, Step
from blackboard.client import encode
from blackboard.models import InvalidReply, Plan, PlannedStep
from blackboard.models.reading import check_plan, misfit

PLAN = "plan"

_INSTRUCTIONS = (
    "Break the goal into as few steps as it needs, grouped under a few milestones. Each step uses one of the "
    "capabilities, and lists under `needs` the ids of the steps whose results it uses. Steps that do not "
    "need each other run side by side. If a capability has a schema, the step's `input` must follow it. "
    "End with one step that gives the result. Mark a step that promises, spends or publishes with its `risk`."
)


class DraftStep(PlannedStep, frozen=True, kw_only=True):
    milestone: Annotated[str, Meta(max_length=200)] = ""
    input: dict[str, Any] = {}
    risk: Annotated[str, Meta(pattern="^(none|commitment|spending|release)$")] = "none"


class Draft(Struct):
    steps: Annotated[list[DraftStep], Meta(max_length=50)]


class Offer(Struct, omit_defaults=True):
    """What the planner is told of one capability."""

    description: str
    schema: dict[str, Any] | None = None


async def offers_in(job: Job) -> dict[str, Offer]:
    offers: dict[str, Offer] = {}
    for agent in (await job.board.request("GET", job.board.path("registry")))["agents"]:
        tools = {tool["name"]: tool for tool in agent["tools"]}
        for name in sorted(agent["capabilities"].keys() - {PLAN}):
            if tool := tools.get(name):
                offers[name] = Offer(tool["description"][:500], tool["schema"])
            else:
                offers.setdefault(name, Offer(agent["role"][:500]))
    return offers


def fault_in(draft: Draft, offers: dict[str, Offer]) -> str | None:
    try:
        check_plan(Plan(list(draft.steps)), list(offers))
    except InvalidReply as fault:
        return str(fault)
    for step in draft.steps:
        if step.id == PLAN or "/" in step.id or not 0 < len(step.id) <= 100 or not step.id.isprintable():
            return f"the id {step.id!r} will not do; use a short word other than {PLAN}"
        if complaint := misfit(offers[step.capability].schema or {}, step.input):
            return f"the input of step {step.id} does not follow its schema: {complaint}"
    return None


async def make_plan(step: Step, job: Job, background: str = "") -> dict[str, Any]:
    """The server checks the plan again, and adds the risks that its rules and tools declare."""
    offers = await offers_in(job)
    if not offers:
        raise Problem(409, "no_capabilities", "No agent in this space has a capability to plan with.")
    parts = [background, f"Capabilities: {encode(offers).decode()}", f"Goal: {step.goal}", *step.feedback]
    reply = await (await job.model("plan")).respond(
        "\n\n".join(filter(None, parts)),
        system=_INSTRUCTIONS,
        shape=Draft,
        check=lambda draft: fault_in(draft, offers),
        kind="plan",
    )
    return {
        "steps": [
            msgspec.structs.asdict(each)
            | {"milestone": each.milestone or None, "risk": None if each.risk == "none" else each.risk}
            for each in reply.value.steps
        ]
    }
