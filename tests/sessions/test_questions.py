import asyncio

import pytest
from support.api import Team

WEIGHTS = "weights: {data: 0.5, market: 0.3, copy: 0.2}\n"
PANEL = ["data", "market", "copy"]


async def weighed_panel(server):
    team = await Team.gather(server.admin)
    return team, await team.assigned("cy", *PANEL)


async def answer(agents, id, *answers):
    for agent, given in zip(agents, answers, strict=False):
        assert (await agent.opine(id, given, 1)).status == 200


async def test_the_weights_decide_and_dissent_is_kept(start):
    team, agents = await weighed_panel(await start(rules=WEIGHTS))
    await team.ana.ask("q", PANEL)
    waiting = asyncio.create_task(team.ana.get("S/questions/q", wait=30))
    await answer(agents, "q", "yes", "no", "yes")
    question = await waiting
    assert (question["state"], question["answer"], question["decided_by"]) == ("decided", "yes", "arbiter")
    assert question["verdict"]["dissent"] == ["market"]
    decision = (await team.ana.all_events("_questions/q"))[-1]
    assert (decision["actor"], decision["principal"], len(decision["inputs"])) == ("arbiter", "ana", 3)
    assert (await agents[0].opine("q", "no")).refusal == (409, "question_closed")


async def test_numbers_are_averaged_unless_they_spread(start):
    team, agents = await weighed_panel(await start(rules=WEIGHTS))
    for id, answers in {"near": (100, 105, 110), "far": (100, 140, 110)}.items():
        await team.ana.ask(id, PANEL, numeric=True)
        await answer(agents, id, *answers)
    assert (await team.ana.get("S/questions/near"))["answer"] == pytest.approx(103.5)
    assert (await team.ana.get("S/questions/far"))["state"] == "escalated"


async def test_a_person_decides(spawn, tmp_path):
    """A risk goes to its owner whatever the votes, outlasts a kill, and no other token can rule on it."""
    (tmp_path / "rules.yaml").write_text(WEIGHTS + "domains: {money: {owner: bo}}")
    server = await spawn("--rules", tmp_path / "rules.yaml")
    team, agents = await weighed_panel(server)
    for id in ("first", "second"):
        await team.ana.ask(id, PANEL, risk="spending", domain="money")
        await answer(agents, id, "yes", "yes", "yes")
    await server.kill()
    await server.start()

    assert (await team.ana.get("/v1/escalations"))["escalations"] == []
    first, second = (await team.bo.get("/v1/escalations"))["escalations"]
    assert (second["question"], len(second["opinions"])) == ("second", 3)
    ruling = "POST", f"/v1/escalations/{second['id']}/ruling"
    for other in (await team.bo.add_agent("bos-own"), agents[0], team.ana, team.admin, team.outsider):
        assert (await other.call(*ruling, {"answer": "yes"})).status == 403
    assert (await team.bo.call(*ruling, {"answer": "perhaps"})).refusal == (422, "bad_answer")
    assert (await team.bo.call(*ruling, {"answer": "no", "reason": "Too dear."})).status == 200
    assert (await team.bo.call(*ruling, {"answer": "yes"})).refusal == (409, "already_ruled")

    question = await team.ana.get("S/questions/second")
    assert (question["state"], question["answer"], question["decided_by"]) == ("decided", "no", "person")
    assert [waiting["id"] for waiting in (await team.bo.get("/v1/escalations"))["escalations"]] == [
        first["id"]
    ]


async def test_a_deadline_outlasts_a_restart_and_names_who_is_missing(start):
    server = await start(rules=WEIGHTS)
    team, agents = await weighed_panel(server)
    await team.ana.ask("q", PANEL, deadline=600)
    await answer(agents, "q", "yes")
    await server.restart()
    server.skip(600)
    question = await team.ana.get("S/questions/q", wait=30)
    assert (
        question["state"] == "escalated" and "market" in question["reason"] and "copy" in question["reason"]
    )
    assert (await agents[1].get("/v1/work"))["work"] == []


async def test_grounded(spawn):
    team = await Team.gather((await spawn()).admin)
    bot = await team.bo.add_agent("bot", prefixes=["brief", "doc"])
    await team.ana.put("S/entries/doc", b'{"title": ["say \\"hi\\"\\n\\u9501", 1e999]}')
    await team.ana.put("S/entries/doc", "rewritten", headers={"If-Match": '"1"'})
    await team.ana.put("S/entries/hidden", "unseen")
    await team.ana.ask("q", ["bot", "ana"])
    for evidence in [
        [],
        [{"key": "absent", "version": 1}],
        [{"key": "doc", "version": 3}],
        [{"key": "doc", "version": 2, "quote": "say"}],
        [{"key": "doc", "version": 1, "quote": "title"}],
        [{"key": "doc", "version": 1, "quote": "\\u9501"}],
        [{"key": "hidden", "version": 1, "quote": "unseen"}],
    ]:
        assert (await bot.opine("q", "yes", evidence=evidence)).refusal == (422, "not_grounded"), evidence
    for evidence in [{"key": "doc", "version": 1, "quote": '"hi"\n锁'}, {"key": "doc", "version": 2}]:
        assert (await bot.opine("q", "yes", evidence=[evidence])).status == 200


async def test_one_slot_with_a_rate_limit_that_outlasts_a_restart(start):
    server = await start(opinions_per_minute=1)
    team = await Team.gather(server.admin)
    bot = await team.bo.add_agent("bot")
    await team.ana.ask("q", ["bot", "ana"])
    await answer([bot] * 3, "q", "yes", "no", "yes")
    await server.restart()
    reply = await bot.opine("q", "no")
    assert reply.refusal == (429, "rate_limited") and 0 < int(reply.headers["Retry-After"]) <= 60
    assert [opinion["answer"] for opinion in (await team.ana.get("S/questions/q"))["opinions"]] == ["yes"]


async def test_a_blind_question_seals_opinions_until_it_closes(team):
    first, second = await team.bo.add_agent("first"), await team.bo.add_agent("second")
    await team.ana.ask("q", ["first", "second"], blind=True)
    await first.opine("q", "yes", rationale="sealed words")
    for path, query in [
        ("S/questions/q", {}),
        ("S/entries", {"prefix": "_"}),
        ("S/entries/_opinions/q/first", {}),
        ("S/history/_opinions/q/first", {}),
        ("S/events", {"cursor": 0}),
        ("/v1/work", {}),
    ]:
        assert b"sealed words" not in (await second.call("GET", path, **query)).body
    cursor = (await second.get("S/entries"))["cursor"]
    await second.opine("q", "yes")
    assert "sealed words" in str(await second.all_events("_opinions/", cursor))


async def test_work_wakes_the_panel_and_nobody_else_answers(team, server):
    bot, other = await team.bo.add_agent("bot"), await team.bo.add_agent("other")
    waiting = asyncio.create_task(bot.get("/v1/work", wait=30))
    await server.parked()
    await team.ana.ask("q", ["bot"])
    assert [(item["kind"], item["space"], item["id"]) for item in (await waiting)["work"]] == [
        ("question", "team", "q")
    ]
    assert (await other.opine("q", "yes")).refusal == (403, "not_on_panel")
    question = {"id": "q", "text": "?", "options": ["a", "b"]}
    assert (await team.ana.call("POST", "S/questions", question | {"panel": ["bot"]})).status == 409
    unknown = await team.ana.call("POST", "S/questions", question | {"id": "r", "panel": ["nobody"]})
    assert unknown.refusal == (422, "unknown_agent")
