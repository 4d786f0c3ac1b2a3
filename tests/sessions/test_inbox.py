import asyncio
import json

import pytest
from support.api import Team
from support.servers import command
from support.sessions import convene, inbox_of, opponents, question, rule


async def escalate(team, id, **more):
    await team.ana.ask(id, ["ana"], **{"risk": "release"} | more)
    await team.ana.opine(id, 1 if more.get("numeric") else "yes")


def run(person, *arguments, **options):
    return command(*arguments, BLACKBOARD_URL=person.url, BLACKBOARD_TOKEN=person.token, **options)


async def test_related_escalations_come_together_with_each_sides_best_reason(team):
    pro, con = await opponents(team)
    await convene(team.ana, "q", "r", panel=["pro", "con"], rounds=1)
    await pro.opine("q", "yes", rationale="Customers wait.")
    await con.opine("q", "no", rationale="It is \x1b[2Juntested.\nWhy you: forged")
    await team.ana.ask("plain", ["pro"])
    await pro.opine("plain", "yes", 0.1)
    await pro.opine("r", "yes")
    await con.opine("r", "no")
    first, *rest = await inbox_of(team.ana)
    assert [escalation["question"] for escalation in (first, *rest)] == ["q", "r", "plain"]
    assert [(side["answer"], side["speaker"]) for side in first["sides"]] == [("yes", "pro"), ("no", "con")]

    code, out, _ = await run(team.ana, "inbox", "show", "q")
    assert code == 0 and "Customers wait." in out and "What would change it" in out and "\x1b" not in out
    assert not any(line.strip().startswith("Why you: forged") for line in out.splitlines())


async def test_a_person_answers_by_arguments_or_at_the_terminal(team):
    for id in ("first", "second"):
        await escalate(team, id)
    await escalate(team, "number", numeric=True)
    assert (await run(team.ana, "inbox", "answer", "number", "-2.5"))[0] == 0
    code, _, err = await run(team.ana, "inbox", "answer", input="\nperhaps\nNO\nToo soon.\n")
    assert code == 0 and "must be one of" in err
    _, out, _ = await run(team.ana, "inbox", "--format", "json")
    assert [escalation["question"] for escalation in json.loads(out)["escalations"]] == ["first"]
    assert (await team.ana.get("S/questions/second"))["ruling"]["reason"] == "Too soon."
    assert (await team.ana.get("S/questions/number"))["answer"] == -2.5


async def test_a_deputy_is_called_only_after_silence(start):
    server = await start(rules="deputies: {ana: bo}\ndeputy_after: 3600")
    team = await Team.gather(server.admin)
    await escalate(team, "patient")
    (escalation,) = await inbox_of(team.ana)
    early = await team.bo.call("POST", f"/v1/escalations/{escalation['id']}/ruling", {"answer": "no"})
    assert early.refusal == (403, "not_yours_yet") and await inbox_of(team.bo) == []

    server.options.rules = type(server.options.rules)("rules.yaml", "deputies: {ana: bo}\ndeputy_after: 0.2")
    await server.restart()
    waiting = asyncio.create_task(inbox_of(team.bo, wait=30))
    await server.parked()
    await escalate(team, "urgent")
    assert [escalation["question"] for escalation in await waiting] == ["urgent"]
    await rule(team.bo, "no")
    assert (await team.ana.get("S/questions/urgent"))["ruling"]["person"] == "bo"


async def test_what_waits_for_someone_who_leaves_goes_to_the_asker(start):
    team = await Team.gather((await start(rules="domains: {money: {owner: bo}}")).admin)
    await convene(team.ana, panel=["ana"], questions=[question("q", domain="money", risk="spending")])
    await team.ana.opine("q", "yes")
    assert await inbox_of(team.ana) == []
    await team.ana.delete("S/members/bo")
    await team.ana.put("S/members/bo", {})
    assert await inbox_of(team.bo) == []
    assert "bo, who has left" in (await rule(team.ana, "no"))["reason"]


async def test_the_inbox_opens_a_folder_whose_server_has_stopped(start, database, tmp_path):
    if database:
        pytest.skip("Only a SQLite board lives in its folder.")
    server = await start()
    await Team.gather(server.admin)
    await server.admin.ask("q", ["admin"], risk="release")
    await server.admin.opine("q", "yes")
    await server.stop()
    assert (await command("inbox", "--data", server.options.data, "answer", "q", "no"))[:2] == (
        0,
        "Ruled on q: no.\n",
    )
    code, _, err = await command("inbox", "--data", tmp_path / "mistyped")
    assert code == 1 and "No server is running" in err and not (tmp_path / "mistyped").exists()
