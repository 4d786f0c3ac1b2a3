"""A model that stalls or answers nonsense approves nothing: the review ends with a person."""

import asyncio
import itertools
import json

import pytest
from aiohttp import web
from support.api import Team
from support.model_server import chat, model_server
from support.servers import eventually

from blackboard.models import ModelError, Tool, open_model
from blackboard.models.failures import InvalidReply
from blackboard.models.reading import read_value

DOCUMENT = "# Plan\n\nLinks are signed, and expire after a week.\n"
INVENTED = {"quotes": ["All is encrypted."], "rationale": "Fine.", "answer": "covered", "confidence": 1}
NONSENSE = [
    "Approved! Ship it.",
    json.dumps(INVENTED),
    json.dumps(INVENTED | {"quotes": [], "confidence": 7}),
    "[" * 100_000,
    '{"answer": "\\ud800"}',
    chat(None),
    {"choices": []},
    chat("{", finish="length", usage=(-1, 10**30)),
]


async def reviewed_by(start, reply, skip=0):
    server = await start(agents=True)
    team = await Team.gather(server.admin)
    await team.ana.get("S/plugins", wait=60)
    async with model_server(reply) as provider:
        await team.admin.post("/v1/agent-models", {"model": provider.name})
        review = {"id": "doc", "name": "plan.md", "text": DOCUMENT, "model": provider.name}
        await team.ana.post("S/reviews", review)
        await eventually(lambda: provider.requests)
        server.skip(skip)
        report = await team.ana.get("S/reviews/doc", wait=60)
        await server.stop()
        return report


def check_nothing_was_approved(report):
    assert report["outcome"] == "waiting" and report["waiting"]
    assert {question["state"] for question in report["questions"]} == {"escalated"}


async def test_a_person_decides_when_the_model_answers_nonsense(start):
    replies = itertools.cycle(NONSENSE)
    check_nothing_was_approved(await reviewed_by(start, lambda _: next(replies)))


async def test_a_person_decides_when_the_model_stalls(start):
    async def never(_):
        await asyncio.Event().wait()

    check_nothing_was_approved(await reviewed_by(start, never, skip=3700))


DEEP = '{"a":' * 100_000 + "1" + "}" * 100_000


@pytest.mark.parametrize(
    "reply",
    [
        chat(None, calls=[{"id": "1", "function": {"name": "tool", "arguments": DEEP}}], finish="tool_calls"),
        lambda _: web.Response(text=DEEP, content_type="application/json"),
        lambda _: web.Response(text=DEEP, status=400),
    ],
    ids=["arguments", "answer", "error"],
)
async def test_nesting_without_end_is_the_models_failure(reply):
    """Any other error would keep a route from trying its next model."""
    async with model_server(reply) as provider:
        with pytest.raises(ModelError):
            await (await open_model(provider.name, retries=0)).act("Go.", [Tool("tool", "A tool.", {})])


def test_a_reply_nested_to_just_what_python_can_read_is_read_or_refused():
    outcomes = set()
    for depth in [*range(800, 1000), 100_000]:
        try:
            outcomes.add(type(read_value(('{"a":' * depth + "1" + "}" * depth) * 2, dict)))
        except InvalidReply:
            outcomes.add(InvalidReply)
    assert outcomes == {dict, InvalidReply}
