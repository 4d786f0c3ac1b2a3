import asyncio

import pytest
from support.api import Team
from support.sessions import convene, inbox_of, question, state_of

from blackboard.board import Caller, Origin
from blackboard.sessions.convening import NewSession, open_session
from blackboard.sessions.panels.questions import NewQuestion
from blackboard.sessions.session import Parent


async def test_a_session_waits_for_its_guests_and_concludes(team):
    mine, theirs = await team.ana.add_agent("mine"), await team.bo.add_agent("theirs")
    await convene(team.ana, "q", panel=["mine"], wait_for=["bo"])
    await mine.opine("q", "yes")
    assert await state_of(team.ana, "questions/q") == "open"
    stolen = await team.bo.call("POST", "S/sessions/s/join", {"agents": ["mine"]})
    assert stolen.refusal == (403, "agent_of_another")

    await team.bo.post("S/sessions/s/join", {"agents": ["theirs"]})
    waiting = asyncio.create_task(team.ana.get("S/sessions/s", wait=30))
    assert [item["id"] for item in (await theirs.get("/v1/work"))["work"]] == ["q"]
    await theirs.opine("q", "yes")
    session = await waiting
    assert (session["state"], session["questions"][0]["answer"]) == ("concluded", "yes")
    assert [s["id"] for s in (await team.bo.get("S/sessions", state="concluded"))["sessions"]] == ["s"]
    assert [q["id"] for q in (await team.bo.get("S/questions", session="s"))["questions"]] == ["q"]


async def test_only_the_invited_take_part_and_only_the_owner_steers(team):
    await team.ana.add_agent("mine")
    theirs = await team.bo.add_agent("theirs")
    await convene(team.ana, "q", panel=["mine"])
    assert (await theirs.call("POST", "S/sessions/s/join")).refusal == (403, "not_invited")
    assert (await team.bo.opine("q", "no")).refusal == (403, "not_on_panel")
    await team.ana.post("S/sessions/s/invite", {"people": ["bo"]})
    assert (await team.bo.opine("q", "no", evidence=[])).status == 200
    assert (await theirs.post("S/sessions/s/join"))["seats"][-1] == {"agent": "theirs", "person": "bo"}
    for path, body in [
        ("sessions/s/close", {}),
        ("sessions/s/proceed", {}),
        ("sessions/s/invite", {"people": []}),
        ("sessions/s/questions", question("r")),
        ("questions/q/close", {}),
        ("questions/q/reopen", {}),
    ]:
        assert (await team.bo.call("POST", f"S/{path}", body)).refusal == (403, "owner_only")
    outsider = await team.ana.call("POST", "S/sessions/s/invite", {"people": ["outsider"]})
    assert outsider.refusal == (422, "unknown_user")


async def test_the_owner_adds_reopens_and_closes(team):
    bot = await team.bo.add_agent("bot")
    await convene(team.ana, "q", panel=["bot"])
    await bot.opine("q", "yes")
    assert await state_of(team.ana, "sessions/s") == "concluded"

    await team.ana.post("S/sessions/s/questions", question("risky", risk="release"))
    assert await state_of(team.ana, "sessions/s") == "open"
    await bot.opine("risky", "yes")
    assert await state_of(team.ana, "sessions/s") == "waiting"
    assert [(e["group"], e["topic"]) for e in await inbox_of(team.ana)] == [("s", "The launch")]
    closed = await team.ana.post("S/questions/risky/close")
    assert (closed["state"], closed["answer"], await inbox_of(team.ana)) == ("closed", None, [])
    assert await state_of(team.ana, "sessions/s") == "concluded"

    reopened = await team.ana.post("S/questions/q/reopen", {"reason": "The date moved."})
    assert (reopened["state"], reopened["answer"], reopened["awaited"]) == ("open", None, ["bot"])
    await team.ana.post("S/sessions/s/close")
    assert await state_of(team.ana, "questions/q") == "closed"
    assert (await bot.get("/v1/work"))["work"] == []
    assert (await team.ana.call("POST", "S/questions/q/reopen")).refusal == (409, "wrong_state")


async def replayed(team, **trial):
    """How many questions reached a person, how many would, and how many outcomes change."""
    report = await team.admin.post("/v1/rules/replay", trial)
    return report["before"]["to_people"], report["after"]["to_people"], report["changed"]


async def test_reopening_is_no_way_around_a_ruling(start):
    team = await Team.gather((await start(rules="domains: {money: {owner: bo}}")).admin)
    bot = await team.ana.add_agent("bot")
    await convene(team.ana, panel=["bot"], questions=[question("q", domain="money")])
    await bot.opine("q", "yes", 0.1)
    await team.bo.post(f"/v1/escalations/{(await inbox_of(team.bo))[0]['id']}/ruling", {"answer": "no"})
    await team.ana.post("S/questions/q/reopen")
    await bot.opine("q", "yes", 1)
    assert [escalation["code"] for escalation in await inbox_of(team.bo)] == ["reopened"]
    assert await replayed(team) == (2, 2, 0)
    assert await replayed(team, draft={"text": "quorum: 0.5"}) == (2, 2, 0)


async def test_a_plain_question_is_never_closed_or_reopened_by_hand(team):
    await team.ana.ask("q", ["bo"])
    for verb in ("close", "reopen"):
        assert (await team.ana.call("POST", f"S/questions/q/{verb}")).refusal == (409, "not_in_session")


async def test_the_deadline_outlasts_a_restart_and_approves_nothing(team, server):
    await team.bo.add_agent("silent")
    await convene(team.ana, "q", panel=["silent"], deadline=600)
    await server.restart()
    server.skip(600)
    await team.ana.get("S/questions/q", wait=30)
    cursor = "0"
    while await state_of(team.ana, "sessions/s") != "expired":
        cursor = (await team.ana.get("S/events", cursor=cursor, prefix="_sessions/", wait=30))["cursor"]
    (escalation,) = await inbox_of(team.ana)
    await team.ana.post(f"/v1/escalations/{escalation['id']}/ruling", {"answer": "no"})
    assert await state_of(team.ana, "sessions/s") == "concluded"


async def test_spent_tokens_end_a_session(team):
    first, second = await team.ana.add_agent("first"), await team.bo.add_agent("second")
    await convene(team.ana, "q", "r", panel=["first", "second"], tokens=1000)
    await first.opine("q", "yes", tokens=600)
    assert (await second.opine("q", "no", tokens=600)).json["state"] == "escalated"
    session = await team.ana.get("S/sessions/s")
    assert (session["state"], session["spent"]["tokens"]) == ("expired", 1200)
    assert [(q["state"], q["round"]) for q in session["questions"]] == [("escalated", 1)] * 2

    await team.ana.post("S/questions/q/reopen")
    assert (await first.opine("q", "no", tokens=600)).json["state"] == "open"


async def test_a_parent_hears_of_the_end_in_the_same_commit(team, server):
    bot, node = await team.bo.add_agent("bot"), server.node

    async def ended(node, tx, name, session):
        await tx.put("team", name, session.state, type="entry.created")

    node.catalogue.endings["step"] = ended
    new = NewSession(topic="?", panel=["bot"], questions=[NewQuestion(id="q", text="?", options=["yes"])])
    rules = await node.rulebook.in_force(node.board, "team")
    origin = Origin(Caller(actor="ana", principal="ana"), "test", "0" * 32)
    await node.board.write(
        origin, lambda tx: open_session(tx, rules, "team", new, parent=Parent("step", "one"))
    )
    await bot.opine("q", "yes")
    assert (await team.ana.get("S/entries/one"))["value"] == "concluded"


@pytest.mark.parametrize("late", [{"panel": ["first", "second", "bo"]}, {"wait_for": ["bo"]}])
async def test_an_agent_cannot_shut_others_out_by_spending_the_tokens(start, late):
    team = await Team.gather((await start(rules="quorum: 0.66")).admin)
    first, second = await team.ana.add_agent("first"), await team.bo.add_agent("second")
    await convene(team.ana, "q", **{"panel": ["first", "second"], **late})
    await first.opine("q", "yes", 1)
    assert (await second.opine("q", "yes", 1, tokens=10**9)).json["state"] == "escalated"
    (escalation,) = await inbox_of(team.ana)
    assert escalation["code"] == "unheard" and "before bo" in escalation["reason"]
    assert await replayed(team) == (1, 1, 0)


async def test_silence_does_not_decide_a_reopened_question_again(team, server):
    first, second = await team.ana.add_agent("first"), await team.bo.add_agent("second")
    await convene(team.ana, "q", "r", panel=["first", "second"])
    for id in "qr":
        for agent in (first, second):
            await agent.opine(id, "yes")
        await team.ana.post(f"S/questions/{id}/reopen", {"reason": "The date moved."})
        await first.opine(id, "yes")
    await second.post("S/questions/r/stand", {})
    server.skip(600)
    states = [(await team.ana.get(f"S/questions/{id}", wait=30))["state"] for id in "qr"]
    assert states == ["escalated", "decided"]
    afterwards = (await team.ana.get("S/questions/q/explanation"))["afterwards"]
    assert afterwards == "It went to a person. second did not answer after it was reopened."


async def test_an_agent_cannot_drop_a_persons_question_by_closing_the_session(team):
    chair = await team.ana.add_agent("chair")
    await convene(chair, "own", panel=["bo"])
    await team.ana.post("S/sessions/s/questions", question("hers"))
    assert (await chair.call("POST", "S/sessions/s/close")).refusal == (403, "person_only")
    await team.bo.opine("hers", "no")
    assert (await chair.post("S/sessions/s/close"))["state"] == "closed"


async def test_a_session_cannot_grow_past_what_one_write_can_end(start, monkeypatch):
    monkeypatch.setattr("blackboard.sessions.session.MOST_SEATS", 4)
    team = await Team.gather((await start(max_write_bytes=100_000)).admin)
    await team.ana.add_agent("bot")
    await convene(team.ana, "a", "b", "c", panel=["bo"])
    assert (await team.ana.call("POST", "S/sessions/s/join", {"agents": ["bot"]})).refusal == (
        422,
        "too_many_seats",
    )
    wide = question("d", panel=["bot"])
    assert (await team.ana.call("POST", "S/sessions/s/questions", wide)).refusal == (422, "too_many_seats")

    await convene(team.ana, "e", id="long", panel=["bo"], context={"notes": "x" * 40_000})
    asked = [await team.ana.call("POST", "S/sessions/long/questions", question(id)) for id in "fg"]
    assert (asked[0].status, asked[1].refusal) == (200, (413, "write_too_large"))


async def test_a_question_is_not_reopened_without_end(team, monkeypatch):
    monkeypatch.setattr("blackboard.sessions.panels.reopening.MOST_REOPENINGS", 2)
    await convene(team.ana, "q", panel=["bo"])
    for _ in range(3):
        await team.ana.post("S/questions/q/close")
        reply = await team.ana.call("POST", "S/questions/q/reopen")
    assert reply.refusal == (409, "reopened_too_often")
