"""What reaches a reviewer's model: earlier rulings do, and private or sensitive text does not."""

import json

import pytest
from support.api import Team
from support.model_server import model_server
from support.servers import command

DESIGN = """# Shared links

People share a report by a signed link that expires after a day.

<!-- context_policy: private -->
Our floor is 40 zorkmids.
"""


def finds_nothing(body):
    if '"concerns"' in body["messages"][0]["content"]:
        return '{"concerns": []}'
    return '{"quotes": [], "rationale": "Not there.", "answer": "missing", "confidence": 0.1}'


@pytest.mark.parametrize("database", [None])
async def test_a_review_by_the_routing_table(start, tmp_path, monkeypatch):
    async with model_server(finds_nothing) as near, model_server(finds_nothing) as far:
        available = {"far": {"model": far.name}, "near": {"model": near.name, "local": True}}
        rules = {"models": {"available": available, "routes": [{"kind": "review", "use": ["far"]}]}}
        monkeypatch.setenv("BLACKBOARD_EMBEDDER", far.name)
        admin = (await Team.gather((await start(rules=json.dumps(rules), agents=True)).admin)).admin

        async def review(name, text, *flags):
            (tmp_path / name).write_text(text)
            where = "--url", admin.url, "--token", admin.token, "--space", "team"
            code, out, err = await command("review", tmp_path / name, "--no-input", *where, *flags)
            assert code in (3, 4), err
            return out

        await admin.post("S/memory", {"text": "Privately, links and security bore me", "tier": "private"})
        report = await review("first.md", DESIGN, "--model", "auto", "--format", "json")
        assert "signed link" in far.received
        assert "zorkmids" not in far.received + report
        assert "bore me" not in far.received

        waiting, *_ = [
            e for e in (await admin.get("/v1/escalations"))["escalations"] if e["kind"] == "question"
        ]
        ruling = {"answer": "weak", "reason": "Name the numbers."}
        await admin.post(f"/v1/escalations/{waiting['id']}/ruling", ruling)
        merger = "# Merger\n\nWe will buy Quuxcorp in the spring, and this is the plan for it.\n"
        await review("second.md", merger, "--model", "auto", "--sensitive")
        await review("third.md", merger)
        assert "Name the numbers. [Review of first.md" in near.received
        assert "Quuxcorp" in near.received
        assert "Quuxcorp" not in far.received
