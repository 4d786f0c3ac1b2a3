"""A model at work with an agent's tools."""

from typing import Any

from blackboard.agents import Agent, Job, Problem
from blackboard.client import encode
from blackboard.models import Message, Model, Tool

MOST_TURNS = 12


def as_text(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def within(model: Model, text: str, tokens: int) -> str:
    """The model is told that a text was cut, so that it does not take the part for the whole."""
    if (count := model.count_tokens(text)) <= tokens:
        return text
    kept = max(int(len(text) * tokens / count * 0.9), 0)
    return f"{text[:kept]}\n[Cut short: {len(text) - kept} more characters are not shown.]"


async def outcome_of(agent: Agent, name: str, arguments: Any, job: Job) -> str:
    """A refusal is something for the model to work around, or to own up to."""
    try:
        return as_text(await agent.use(name, arguments, job))
    except Problem as problem:
        if problem.status >= 500:
            raise
        return f"Refused: {problem.detail}"


async def act(agent: Agent, job: Job, system: str, request: str) -> str:
    model = await job.model("act")
    offered = [Tool(each.name, each.description, each.schema) for each in agent.tools.values()]
    share = model.room(system=system) // 4
    earlier = [(made["tool"], made["arguments"], as_text(made["result"])) for made in job.made_before]
    if job.step and (call := job.step.call):
        earlier.append((call.tool, call.arguments, await outcome_of(agent, call.tool, call.arguments, job)))
    for name, arguments, outcome in earlier:
        request += (
            f"\n\nYou have called {name} with {as_text(arguments)}: {within(model, outcome, share // 2)}"
        )
    prompt: str | list[Message] = request
    for _ in range(MOST_TURNS):
        reply = await model.act(prompt, offered, system=system)
        if not reply.calls:
            return reply.text
        outcomes = {call.id: await outcome_of(agent, call.name, call.arguments, job) for call in reply.calls}
        prompt = reply.with_results({id: within(model, text, share) for id, text in outcomes.items()})
    raise Problem(422, "too_many_turns", f"The model was still calling tools after {MOST_TURNS} turns.")
