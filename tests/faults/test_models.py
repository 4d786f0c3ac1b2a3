"""A model that stalls or answers nonsense approves nothing: the review ends with a person."""

import asyncio
import itertools
import json

from support.api import Team
from support.model_server import chat, model_server
from support.servers import eventually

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
