import json
import re

from support.model_server import model_server
from support.servers import command
from support.sessions import convene, opponents, state_of, work_of

IDEAS = "S/sessions/s/ideas"


async def score(critic, idea, score):
    await critic.put(f"{IDEAS}/{idea}/critique", {"score": score, "comment": "Hm."})


async def test_ideas_are_grouped_criticised_and_ranked(team):
    pro, con = await opponents(team)
    await convene(team.ana, kind="brainstorm", panel=["pro"], wait_for=["bo"])
    first = await pro.post(IDEAS, {"text": "Cache the rendered invoices overnight"})
    assert (first["evidence"][0]["key"], first["rests_on"]) == ("_sessions/s", "confirmed")
    await pro.post("S/sessions/s/done", {"stage": "proposing"})
    await con.post("S/sessions/s/join")
    assert [item["kind"] for item in await work_of(con)] == ["proposing"]
    await con.post(IDEAS, {"text": "Cache rendered invoices overnight!"})
    assert (await con.post(IDEAS, {"text": "Send a link", "builds_on": 1}))["rests_on"] == "inferred"
    await team.bo.post(IDEAS, {"text": "Drop the export"})
    await con.post("S/sessions/s/done", {"stage": "proposing"})

    assert [item["kind"] for item in await work_of(pro)] == ["ranking"]
    assert (await pro.call("POST", IDEAS, {"text": "Late"})).refusal == (409, "wrong_state")
    assert (await pro.call("POST", "S/sessions/s/done", {"stage": "proposing"})).status == 409
    await score(con, 3, 5)  # Its own, which does not count.
    await score(pro, 3, 2)
    await score(team.ana, 2, 4)
    await score(pro, 4, 1)
    for critic in (con, team.bo):
        await score(critic, 4, 5)
    for agent in (pro, con):
        await agent.post("S/sessions/s/done", {"stage": "ranking"})
    ranking = await team.bo.get(IDEAS)
    assert ranking["state"] == "concluded"
    assert [(group["id"], group["authors"], group["score"]) for group in ranking["groups"]] == [
        (1, ["pro", "con"], 3.5),
        (4, ["bo"], 3),
        (3, ["con"], 2.5),
    ]


async def test_ideas_have_the_limits_of_opinions(team, server):
    server.stop_clock()
    pro, con = await opponents(team)
    await convene(team.ana, kind="brainstorm")
    assert (await con.call("POST", IDEAS, {"text": "Mine"})).refusal == (403, "not_invited")
    for body, refusal in [
        ({"text": " "}, (422, "invalid_request")),
        ({"text": "Mine", "builds_on": 9}, (404, "no_such_idea")),
        (
            {"text": "Mine", "evidence": [{"key": "brief", "version": 1, "quote": "no"}]},
            (422, "not_grounded"),
        ),
    ]:
        assert (await pro.call("POST", IDEAS, body)).refusal == refusal
    assert [(await pro.call("POST", IDEAS, {"text": "Mine"})).status for _ in range(4)] == [200] * 3 + [429]


async def test_a_brainstorm_ends_though_nobody_finishes(team, server):
    pro, _ = await opponents(team)
    await convene(team.ana, kind="brainstorm", panel=["pro"], deadline=600)
    server.skip(600)
    await team.ana.get("S/sessions/s", wait=60)
    assert await state_of(team.ana, "sessions/s") in ("concluded", "expired") and await work_of(pro) == []


async def test_with_no_model_the_command_says_so(team):
    code, out, err = await command(
        *("brainstorm", "Offsite", "--idea", "On a train", "--idea", "on a train!", "--url", team.ana.url),
        BLACKBOARD_TOKEN=team.ana.token,
    )
    assert code == 0 and "people and outside agents supply the ideas" in err
    assert "1. On a train" in out and "As ana put it: on a train!" in out


async def test_bundled_agents_brainstorm_with_a_model(tmp_path):
    def reply(body):
        prompt = body["messages"][-1]["content"]
        if "score it from 1" in prompt:
            ideas = re.findall(r"^(\d+)\. (.*)", prompt, re.MULTILINE)
            scores = [
                {"number": int(n), "weakness": "Dear.", "score": 5 if "video" in t else 2} for n, t in ideas
            ]
            return json.dumps({"scores": scores})
        assert "Forms take a week." in prompt
        idea = "Record a video tour" if "contrarian" in prompt else "Merge the forms"
        return json.dumps({"ideas": [{"idea": idea, "why": "Quicker.", "builds_on": 99}]})

    (tmp_path / "notes.md").write_text("Forms take a week.")
    async with model_server(reply) as provider:
        code, out, err = await command(
            *("brainstorm", "Shorter onboarding", tmp_path / "notes.md", "--model", provider.name),
            *("--data", tmp_path / "data", "--format", "json"),
        )
    assert code == 0, err
    groups = json.loads(out)["groups"]
    assert [(g["text"], len(g["authors"]), g["score"]) for g in groups] == [
        ("Record a video tour", 1, 4),
        ("Merge the forms", 2, 2.5),
    ]
