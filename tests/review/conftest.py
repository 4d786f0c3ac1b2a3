import json
import re
from pathlib import Path

import pytest
from support.api import Team

EXAMPLE = Path(__file__).parents[2] / "examples" / "design.md"


class Desk:
    """Ana's reviews of one document, on a server that runs the bundled agents."""

    example = EXAMPLE.read_text(encoding="utf-8")
    complete = example.replace(
        "TBD.", "A feature flag turns it on for a few accounts at a time, and is also how we roll back."
    ).replace(
        "The old download",
        "## Risks\n\nThe main risk is more load on the read replica, which might slow the pages down.\n\n"
        "## Compatibility\n\nThe old download",
    )

    def __init__(self, team):
        self.team, self.ana = team, team.ana

    async def start(self, text, **more):
        return await self.ana.post("S/reviews", {"id": "doc", "name": "design.md", "text": text, **more})

    async def report(self):
        report = await self.ana.get("S/reviews/doc", wait=60)
        report["status"] = {finding["check"]: finding["status"] for finding in report["findings"]}
        return report

    async def review(self, text, **more):
        started = await self.start(text, **more)
        return await self.report() | {"asked": started["asked"]}

    async def inbox(self):
        return (await self.ana.get("/v1/escalations"))["escalations"]

    async def rule(self, answer, reason=""):
        (escalation,) = await self.inbox()
        await self.ana.post(
            f"/v1/escalations/{escalation['id']}/ruling", {"answer": answer, "reason": reason}
        )
        return await self.report()

    async def allow(self, provider):
        await self.team.admin.post("/v1/agent-models", {"model": provider.name})
        return provider.name


@pytest.fixture
async def desk(start):
    team = await Team.gather((await start(agents=True)).admin)
    await team.ana.get("S/plugins", wait=60)
    return Desk(team)


@pytest.fixture
def example():
    return EXAMPLE


@pytest.fixture
def scripted():
    """Makes a scripted model, which finds everything covered unless ``answer(prompt)`` says otherwise."""

    def script(answer=lambda prompt: None, concerns=lambda prompt: []):
        def reply(body):
            prompt = body["messages"][1]["content"]
            if "at most three concerns" in prompt:
                return json.dumps({"concerns": concerns(prompt)})
            said = answer(prompt) or "covered"
            quotes = re.findall(r"(?m)^[A-Z][^\n]{30,}", prompt)[:1] if said in ("covered", "weak") else []
            return json.dumps({"quotes": quotes, "rationale": "Scripted.", "answer": said, "confidence": 0.9})

        return reply

    return script
