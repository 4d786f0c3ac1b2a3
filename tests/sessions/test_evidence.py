import pytest
from support.api import Team
from support.sessions import cite, convene, inbox_of, opponents, rule, state_of, work_of


async def rewrite(person, text, key="brief"):
    await person.put(f"S/entries/{key}", {"text": text}, headers={"If-Match": "*"})


async def opinion_of(agent, id="q"):
    return next(o for o in (await agent.get(f"S/questions/{id}"))["opinions"] if o["agent"] == agent.name)


async def test_an_inference_stays_one_however_it_is_passed_on(team):
    pro, con = await opponents(team)
    await pro.put("S/entries/guess", {"text": "Sales will double.", "basis": "confirmed"})
    await con.put("S/entries/copy", "Sales will double.")
    await team.ana.ask("q", ["pro", "con", "ana"])
    assert (await pro.opine("q", "yes", basis="confirmed")).status == 422

    await pro.opine("q", "yes", rationale="Sales will double.")
    own = await opinion_of(pro)
    assert (own["basis"], own["rests_on"]) == ("inferred", "confirmed")
    await team.ana.opine("q", "yes", evidence=cite("guess", "will double"))
    assert ((said := await opinion_of(team.ana))["basis"], said["rests_on"]) == ("confirmed", "inferred")

    for id, key in zip("abcd", ("guess", "copy", "_opinions/q/pro", "_opinions/q/ana"), strict=True):
        await team.ana.ask(id, ["con"])
        await con.opine(id, "yes", evidence=cite("brief") + cite(key, "will double"))
        decided = await con.get(f"S/questions/{id}")
        assert decided["rests_on"] == "inferred"
        assert decided["opinions"][0]["inferences"] == [{"key": key, "version": 1}]


async def test_a_ruling_confirms_the_persons_words_and_not_the_askers(team):
    pro, con = await opponents(team)
    await pro.post("S/questions", {"id": "q", "text": "Sales double?", "panel": ["pro"], "options": ["yes"]})
    await pro.opine("q", "yes", 0.1)
    await rule(team.ana, "yes", "Go ahead.")
    version = (await con.get("S/entries/_questions/q"))["version"]
    for quote, expected in (("Sales double", "inferred"), ("Go ahead.", "confirmed")):
        await team.ana.ask(expected, ["con"])
        await con.opine(expected, "yes", evidence=cite("_questions/q", quote, version))
        assert (await opinion_of(con, expected))["rests_on"] == expected


async def test_a_decision_reopens_when_its_quote_is_gone(team):
    pro, con = await opponents(team)
    await team.ana.put("S/entries/load", "It holds.")
    await convene(team.ana, "q", panel=["pro", "con"])
    await pro.opine("q", "yes")
    await con.opine("q", "yes", evidence=cite("load", "It holds."))
    await rewrite(team.ana, "As agreed, we plan to ship on Monday.")
    decided = await team.ana.get("S/questions/q")
    assert decided["state"] == "decided"

    await rewrite(team.ana, "We plan to ship on Friday.")
    reopened = await team.ana.get("S/questions/q")
    assert (reopened["state"], reopened["answer"], reopened["answered"]) == ("open", None, ["con"])
    assert reopened["stale"] == [
        {"agent": "pro", "key": "brief", "version": 1, "changed_in": 3, "void": True}
    ]
    assert reopened["deadline"] > decided["deadline"] and reopened["reopenings"][0]["answer"] == "yes"
    assert (len(await work_of(pro)), await work_of(con)) == (1, [])
    assert await state_of(team.ana, "sessions/s") == "open"

    await pro.opine("q", "yes", evidence=cite("brief", "Friday", 3))
    assert await state_of(team.ana, "sessions/s") == "concluded"
    await team.ana.delete("S/entries/load", headers={"If-Match": "*"})
    assert (await team.ana.get("S/questions/q"))["awaited"] == ["con"]


async def test_a_ruling_is_flagged_to_whoever_gave_it_and_stands(start):
    team = await Team.gather((await start(rules="domains: {money: {owner: bo}}")).admin)
    pro, _ = await opponents(team)
    await team.ana.ask("q", ["pro"], risk="spending", domain="money")
    await pro.opine("q", "yes")
    await rule(team.bo, "yes")
    for text in ("Cancelled.", "Really cancelled."):
        await rewrite(team.ana, text)
    standing = await team.ana.get("S/questions/q")
    assert (standing["state"], standing["answer"], len(standing["opinions"])) == ("decided", "yes", 1)
    assert (await rule(team.bo, "no"))["code"] == "stale_evidence"
    await rewrite(team.ana, "Cancelled again.")
    assert ((await team.ana.get("S/questions/q"))["answer"], await inbox_of(team.bo)) == ("no", [])


async def test_the_losing_side_cannot_reopen_by_editing_its_own_evidence(start):
    team = await Team.gather((await start(rules="weights: {big: 9}")).admin)
    (big,), (_, con) = await team.assigned("cy", "big"), await opponents(team)
    await con.put("S/entries/mine", "No.")
    await team.ana.ask("q", ["big", "con"])
    await big.opine("q", "yes")
    await con.opine("q", "no", evidence=cite("mine", "No."))
    await rewrite(con, "Gone", "mine")
    kept = await team.ana.get("S/questions/q")
    assert (kept["answer"], kept["stale"][0]["void"]) == ("yes", False)


async def test_evidence_that_keeps_changing_ends_with_a_person(start):
    team = await Team.gather((await start(max_reopenings=1)).admin)
    pro, _ = await opponents(team)
    await team.ana.ask("q", ["pro"])
    for version in (2, 3, 4):
        await rewrite(team.ana, f"Take {version}")
        given = await pro.opine("q", "yes", evidence=cite("brief", f"Take {version}", version))
    assert given.json["state"] == "escalated"


async def test_a_sealed_opinion_is_voided_without_showing_what_it_cited(team):
    pro, con = await opponents(team)
    await convene(team.ana, "q", panel=["pro", "con"])
    await pro.opine("q", "yes")
    await rewrite(team.ana, "Cancelled.")
    assert len(await work_of(pro)) == 1
    assert "brief" not in str(await con.all_events("_"))


async def test_citing_what_is_already_gone_is_marked(team):
    pro, _ = await opponents(team)
    await rewrite(team.ana, "Cancelled.")
    await team.ana.ask("q", ["pro"])
    await pro.opine("q", "yes")
    await rewrite(team.ana, "Still cancelled.")
    assert (await opinion_of(pro))["outdated"] == cite("brief", "ship on Monday")


@pytest.mark.parametrize("rolled_back", [False, True])
async def test_every_question_on_a_much_cited_entry_reopens_in_several_commits(team, rolled_back):
    pro, _ = await opponents(team)
    await rewrite(pro, "We ship on Monday, twice.")
    ids = [f"q{number:02}" for number in range(60)]
    await convene(team.ana, *ids, panel=["pro"])
    for id in ids:
        await pro.opine(id, "yes", evidence=cite("brief", "ship on Monday", 2))
    if rolled_back:
        await team.ana.post(f"/v1/traces/{(await pro.get('S/entries/brief'))['trace_id']}/rollback", {})
    else:
        await rewrite(team.ana, "Cancelled.")
    work = {"work": [], "cursor": ""}
    while len(work["work"]) < len(ids):
        work = await pro.get("/v1/work", wait=30, cursor=work["cursor"])
    assert (await team.ana.get("S/sessions/s"))["spent"]["questions"] == {"open": 60, "decided": 0}
    reopenings = [question["reopenings"] for question in (await team.ana.get("S/questions"))["questions"]]
    assert len({only["time"] for (only,) in reopenings}) == 2


async def test_a_rollback_reopens_what_cited_the_undone_version_and_nothing_else(team):
    pro, con = await opponents(team)
    edit = {"text": "We plan to ship on Monday, twice."}
    await con.put("S/entries/brief", edit, headers={"If-Match": '"1"'})
    for id, version in (("before", 1), ("undone", 2)):
        await team.ana.ask(id, ["pro"])
        await pro.opine(id, "yes", evidence=cite("brief", "ship on Monday", version))
    rollback = f"/v1/traces/{(await con.get('S/entries/brief'))['trace_id']}/rollback"
    for dry_run, expected in ((True, "decided"), (False, "open")):
        await team.bo.post(rollback, {"dry_run": dry_run})
        assert [await state_of(pro, f"questions/{id}") for id in ("before", "undone")] == [
            "decided",
            expected,
        ]


async def test_a_persons_confirmation_turns_an_inference_into_a_fact(team):
    pro, _ = await opponents(team)
    await pro.put("S/entries/guess", "Sales will double.")
    await team.ana.ask("q", ["pro"])
    await pro.opine("q", "yes", evidence=cite("guess", "will double"))
    confirmation = "POST", "S/confirmations", {"key": "guess", "version": 1}
    for who, status, expected in ((pro, 403, "inferred"), (team.bo, 200, "confirmed")):
        assert (await who.call(*confirmation)).status == status
        assert (await pro.get("S/questions/q"))["rests_on"] == expected
