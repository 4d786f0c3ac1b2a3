import asyncio
import json

import pytest
from support.api import Team
from support.model_server import model_server
from support.plugins import status
from support.sessions import cite, convene, inbox_of, opponents, rule, state_of, work_of

MONDAY = cite("brief", "ship on Monday")


async def attending(team):
    (mediator,) = await team.assigned("neutral", "mediator")
    await mediator.put("S/mediator", {})
    return mediator


async def disagree(team, id="q", answers=("yes", "no"), **more):
    agents = await opponents(team)
    await team.ana.ask(id, ["pro", "con"], **more)
    for agent, answer in zip(agents, answers, strict=True):
        await agent.opine(id, answer)
    return agents


def advice(answer, confidence=0.9, evidence=MONDAY):
    return {"answer": answer, "confidence": confidence, "rationale": "It says so.", "evidence": evidence}


async def test_a_cited_recommendation_decides_and_only_the_mediator_gives_it(team):
    mediator = await attending(team)
    waiting = asyncio.create_task(work_of(mediator, wait=30))
    pro, _ = await disagree(team)
    (item,) = await waiting
    assert (item["kind"], item["state"], len(item["sides"])) == ("mediation", "open", 2)
    assert (await pro.call("PUT", "S/questions/q/mediation", advice("yes"))).status == 403
    assert (await pro.call("PUT", "S/mediator", {})).status == 403
    assert (await team.bo.call("POST", "/v1/tokens", {"agent": "mediator", "spaces": ["team"]})).status == 403

    decided = await mediator.put("S/questions/q/mediation", advice("yes"))
    assert (decided["answer"], decided["decided_by"], decided["basis"]) == ("yes", "mediator", "inferred")
    assert len(decided["opinions"]) == 2 and await work_of(mediator) == []


async def test_an_unclear_or_uncited_recommendation_goes_on_to_a_person(team):
    mediator = await attending(team)
    for id, (given, why) in enumerate(
        [
            (advice(None), "could not settle"),
            (advice("perhaps"), "no clear answer"),
            (advice("yes", 0.4), "not sure enough"),
            (advice("later"), "no side had"),
            (advice("yes", evidence=[]), "no evidence"),
            (advice("yes", evidence=cite("brief", "invented")), "no evidence"),
            (advice("yes", evidence=cite("_opinions/6/pro")), "no evidence"),
        ]
    ):
        await disagree(team, str(id), options=["yes", "no", "later"])
        assert (await mediator.put(f"S/questions/{id}/mediation", given))["state"] == "escalated"
        escalation = await rule(team.ana, "no")
        assert why in escalation["reason"] and escalation["recommendation"]["answer"] == given["answer"]


async def test_a_number_must_lie_between_the_sides(team):
    mediator = await attending(team)
    for id, answer, state in (("in", 120, "decided"), ("out", 900, "escalated")):
        await disagree(team, id, (100, 140), numeric=True)
        assert (await mediator.put(f"S/questions/{id}/mediation", advice(answer)))["state"] == state


async def test_gates_and_rules_bind_the_mediator(start):
    server = await start(rules="rules: [{id: never, when: \"answer == 'no'\", then: escalate}]")
    team = await Team.gather(server.admin)
    mediator = await attending(team)
    await disagree(team, "risky", risk="release")
    assert await work_of(mediator) == []
    pro, con = await opponents(team)
    await team.ana.ask("q", ["pro", "con"])
    await pro.opine("q", "yes", 0.9)
    await con.opine("q", "no", 0.8)
    assert (await mediator.put("S/questions/q/mediation", advice("no")))["state"] == "escalated"


async def test_a_silent_mediator_is_not_waited_for_long(start):
    team = await Team.gather((await start(mediation_seconds=0.1)).admin)
    mediator = await attending(team)
    await disagree(team)
    assert "did not answer in time" in (await team.ana.get("S/questions/q", wait=30))["reason"]
    assert (await mediator.call("PUT", "S/questions/q/mediation", advice("yes"))).status == 409


async def conflict(team, **more):
    writer = await team.bo.add_agent("writer")
    await team.ana.put("S/entries/date", "Monday")
    lost = await writer.call("PUT", "S/entries/date", "Friday", headers={"If-Match": '"0"'})
    assert lost.status == 412
    body = {"key": "date", "version": lost.json["current"]["version"], "value": "Friday", "reason": "Tests."}
    return writer, (await writer.post("S/conflicts", body | more))["id"]


async def test_a_write_conflict_that_the_mediator_settles_is_written_as_the_reporters(team):
    mediator = await attending(team)
    _, id = await conflict(team)
    await mediator.put(f"S/questions/{id}/mediation", advice("replace", evidence=cite("date", "Monday")))
    entry = await team.ana.get("S/entries/date")
    assert (entry["value"], entry["version"], entry["actor"]) == ("Friday", 2, "writer")
    assert await state_of(team.ana, f"questions/{id}") == "decided"


@pytest.mark.parametrize("meanwhile", ["nothing", "changed", "revoked"])
async def test_a_ruling_on_a_write_conflict_covers_only_what_was_shown(team, meanwhile):
    writer, id = await conflict(team)
    if meanwhile == "changed":
        await team.ana.put("S/entries/date", "Monday", headers={"If-Match": '"1"'})
    elif meanwhile == "revoked":
        await team.bo.delete(f"/v1/tokens/{writer.token_id}")
    shown = (await rule(team.bo, "replace"))["subject"]
    assert (shown["current"], shown["proposed"]["value"]) == ("Monday", "Friday")
    written = meanwhile == "nothing"
    assert (await team.ana.get("S/entries/date"))["value"] == ("Friday" if written else "Monday")
    assert ("Nothing was written" in (await team.bo.get(f"S/questions/{id}"))["reason"]) != written


async def test_a_conflict_is_no_way_to_write_or_show_what_one_may_not(team):
    narrow = await team.bo.add_agent("narrow", prefixes=["notes/"])
    body = {"key": "brief", "version": 1, "value": "x"}
    assert (await narrow.call("POST", "S/conflicts", body)).status == 403
    assert (await team.bo.call("POST", "S/conflicts", body | {"version": 2})).status == 412
    private = body | {"value": "Open.\n\n<!-- context_policy: private -->\nMy salary."}
    assert (await team.bo.call("POST", "S/conflicts", private)).refusal == (422, "private_value")


async def test_the_bundled_mediator_needs_a_model_and_real_quotes(start):
    def reply(quote):
        citations = [{"source": 1, "quote": quote}]
        return json.dumps(
            {"citations": citations, "rationale": "Planned.", "answer": "yes", "confidence": 0.8}
        )

    server = await start(agents=True)
    await status(server.admin, "mediator", "ready", "idle")
    team = await Team.gather(server.admin)
    pro, con = await disagree(team, "keyless")
    assert [escalation["question"] for escalation in await inbox_of(team.ana)] == ["keyless"]

    async with model_server(reply("ship on Sunday"), reply("ship on Monday")) as provider:
        await team.admin.post("S/plugins/models", {"model": provider.name})
        await convene(team.admin, "q", panel=["pro", "con"], rounds=1, context={"model": provider.name})
        await pro.opine("q", "yes")
        await con.opine("q", "no")
        session = await team.ana.get("S/sessions/s", wait=60)
    (decided,) = session["questions"]
    assert (decided["decided_by"], decided["recommendation"]["evidence"]) == ("mediator", MONDAY)
    assert session["spent"]["tokens"] >= 50


async def test_the_mediator_needs_the_support_that_a_rule_asks_of_the_panel(start):
    team = await Team.gather((await start(rules="rules: [{id: more, thresholds: {support: 0.75}}]")).admin)
    mediator = await attending(team)
    for id, confidence, state in (("a", 0.7, "escalated"), ("b", 0.75, "decided")):
        await disagree(team, id)
        assert (await mediator.put(f"S/questions/{id}/mediation", advice("yes", confidence)))[
            "state"
        ] == state
