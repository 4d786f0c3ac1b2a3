import asyncio

from support.api import Team
from support.sessions import cite, convene, inbox_of, opponents, question, state_of, work_of

SEALED = "sealed words"


async def argue(team, **more):
    """A first round in which the two disagree."""
    pro, con = await opponents(team)
    await team.ana.put("S/entries/load", "The load test failed. It is being fixed.")
    await convene(team.ana, "q", panel=["pro", "con"], **more)
    await pro.opine("q", "yes", rationale="Customers wait.")
    await con.opine("q", "no", evidence=cite("load", "The load test failed."))
    return pro, con


async def test_the_first_round_is_blind_by_every_path(team, server):
    pro, con = await opponents(team)
    sibling = await team.ana.add_agent("sibling")
    await convene(team.ana, "q", panel=["pro", "con", "sibling"])
    given = await pro.opine("q", "yes", rationale=SEALED)
    operations = server.node.catalogue.operations.values()
    ids = {"space": "team", "key": "_opinions/q/pro"}
    for reader in (con, sibling, team.bo, team.admin):
        seen = b""
        for operation in (each for each in operations if each.method == "GET"):
            for id in ("q", "s"):
                path = operation.path.replace("*", "").format_map(
                    dict.fromkeys(operation.path_names, id) | ids
                )
                query = {"wait": 0, "cursor": 0, "prefix": "_"}
                query = {name: value for name, value in query.items() if name in operation.parameter_names}
                # A backup is the admin's copy of everything, and no agent can ask for one.
                if not (reader is team.admin and "backup" in path):
                    seen += (await reader.call("GET", path, **query)).body
        assert b"Ship it?" in seen and SEALED.encode() not in seen, reader.name
    # A right guess at its words is refused exactly as a wrong one is.
    guesses = [await con.opine("q", "yes", evidence=cite(given.json["key"], g)) for g in (SEALED, "other")]
    assert guesses[0].status == 422 and guesses[0].body == guesses[1].body

    await con.opine("q", "no")
    await sibling.opine("q", "no")
    (item,) = await work_of(con)
    assert item["round"] == 2 and SEALED in [opinion["rationale"] for opinion in item["opinions"]]


async def test_an_agent_is_persuaded_by_evidence(team):
    pro, con = await argue(team)
    await pro.opine("q", "no", evidence=cite("load", "load test failed"))
    await con.post("S/questions/q/stand")
    decided = await team.ana.get("S/questions/q")
    assert (decided["answer"], decided["round"]) == ("no", 2)
    moved, stood = decided["rounds"][1]["positions"]
    assert (moved["moved"], moved["new_evidence"], "followed" in moved) == (True, True, False)
    assert "moved" not in stood


async def test_changing_sides_with_nothing_new_is_following(team):
    pro, con = await argue(team)
    theirs = (await pro.get("S/entries/_opinions/q/con"))["version"]
    old_and_hearsay = cite("brief", "Monday") + cite("brief") + cite("_opinions/q/con", version=theirs)
    for _ in range(2):
        assert (await pro.opine("q", "no", evidence=old_and_hearsay)).status == 200
    await con.post("S/questions/q/stand")
    decided = await team.ana.get("S/questions/q")
    assert [opinion["followed"] for opinion in decided["opinions"]] == [True, False]


async def test_it_stops_early_when_nothing_moves(team):
    pro, con = await argue(team, rounds=10)
    await pro.opine("q", "yes", rationale="I still think so.", rebuts=["con"])
    await con.post("S/questions/q/stand")
    stuck = await team.ana.get("S/questions/q")
    assert (stuck["state"], len(stuck["rounds"]), stuck["opinions"][0]["rebuts"]) == ("escalated", 2, ["con"])


async def test_new_evidence_earns_a_reply_until_the_rounds_are_spent(team):
    pro, con = await argue(team, rounds=3)
    for round, quote in ((2, "It is being fixed."), (3, "The load test")):
        assert [item["round"] for item in await work_of(con)] == [round]
        await con.post("S/questions/q/stand")
        await pro.opine("q", "yes", evidence=cite("load", quote))
    assert await state_of(team.ana, "questions/q") == "escalated"


async def test_nobody_waits_for_a_final_opinion_or_for_agreement(team):
    pro, con = await opponents(team)
    await convene(team.ana, "both", "one", "agreed", panel=["pro", "con"])
    for id, final in (("both", True), ("one", False)):
        await pro.opine(id, "yes", final=True)
        await con.opine(id, "no", final=final)
    for agent in (pro, con):
        await agent.opine("agreed", "yes")
    both, one, agreed = (await team.ana.get("S/sessions/s"))["questions"]
    assert [(q["state"], q["round"]) for q in (both, agreed)] == [("escalated", 1), ("decided", 1)]
    assert (one["round"], one["awaited"], await work_of(pro)) == (2, ["con"], [])


async def test_silence_in_a_later_round_keeps_the_opinion_over_a_restart(start):
    server = await start(rebuttal_seconds=40)
    team = await Team.gather(server.admin)
    pro, _ = await argue(team)
    await server.restart()
    server.skip(40)
    escalated = await team.ana.get("S/questions/q", wait=30)
    assert (escalated["verdict"]["code"], escalated["verdict"]["missing"]) == ("low_support", [])
    assert await work_of(pro) == []


async def test_a_plain_question_has_one_round(team):
    pro, con = await opponents(team)
    await team.ana.ask("q", ["pro", "con"], blind=True)
    await pro.opine("q", "yes")
    assert (await con.opine("q", "no")).json["state"] == "escalated"


async def test_the_owner_can_stop_waiting(team):
    pro, _ = await opponents(team)
    await convene(team.ana, "q", panel=["pro"], wait_for=["bo"])
    await pro.opine("q", "yes")
    assert (await team.ana.post("S/sessions/s/proceed"))["state"] == "concluded"


async def test_more_agents_buy_no_voice_and_an_outsider_only_suggests(start):
    rules = "domains: {security: {agent: guard}, design: {agent: stylist}}"
    team = await Team.gather((await start(rules=rules)).admin)
    (stylist,) = await team.assigned("cy", "stylist")
    crowd = [await team.bo.add_agent(f"bot{n}") for n in range(4)]
    questions = [question("q", domain="security")]
    await convene(team.ana, panel=["ana", "stylist"], wait_for=["bo"], rounds=1, questions=questions)
    await team.bo.post("S/sessions/s/join", {"agents": [bot.name for bot in crowd]})
    await asyncio.gather(*(bot.opine("q", "yes", 1) for bot in crowd))
    assert "suggestion" in (await stylist.opine("q", "yes", 1)).json["notice"]
    await team.ana.opine("q", "no", 1)
    assert (await inbox_of(team.ana))[0]["support"] == {"yes": 0.5, "no": 0.5}
