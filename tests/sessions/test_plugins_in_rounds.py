import json

from support.api import Team
from support.model_server import model_server
from support.plugins import SOUND, Site, status
from support.sessions import convene

OPEN_MINDED = """
class Doubter(Agent):
    name = "doubter"

    async def answer(self, question, job):
        return Opinion("no", 0.9, "Too soon.", [(await job.board.get("brief")).cite("Monday")])

    async def reconsider(self, question, job):
        if question.id == "yield":
            other = next(said for said in question.opinions if said.agent != "doubter")
            return Opinion(other.answer, 0.9, "So it says.", other.evidence)
"""


async def test_a_plugin_revises_or_stands_and_the_mediator_takes_a_write_conflict(
    start, tmp_path, monkeypatch
):
    Site(tmp_path / "site", monkeypatch).install("arguing", SOUND + OPEN_MINDED)
    server = await start(agents=True)
    for name in ("doubter", "mediator"):
        await status(server.admin, name, "ready", "idle")
    team = await Team.gather(server.admin)
    await convene(team.ana, "yield", "stand", panel=["sound", "doubter"])
    revised, stood = (await team.ana.get("S/sessions/s", wait=60))["questions"]
    assert (revised["answer"], revised["round"], revised["excused"]) == ("yes", 2, ["sound"])
    assert (stood["state"], stood["round"]) == ("escalated", 2)

    citations = [{"source": 2, "quote": "A holiday."}]
    advice = {
        "citations": citations,
        "rationale": "Nobody works then.",
        "answer": "replace",
        "confidence": 0.9,
    }
    async with model_server(json.dumps(advice)) as provider:
        await team.admin.post("/v1/plugins/mediator/enable", {"settings": {"model": provider.name}})
        report = {"key": "brief", "version": 1, "value": {"text": "Tuesday."}, "reason": "A holiday."}
        id = (await team.bo.post("S/conflicts", report))["id"]
        assert (await team.bo.get(f"S/questions/{id}", wait=60))["decided_by"] == "mediator"
    assert "ship on Monday" in provider.received
    assert (await team.ana.get("S/entries/brief"))["value"] == {"text": "Tuesday."}
