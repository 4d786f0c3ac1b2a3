"""Installed agents at work, in real worker processes."""

import json
import shutil

from support.model_server import model_server
from support.plugins import SOUND, panel_for, status
from support.servers import eventually

from blackboard.access import tokens
from blackboard.access.installed import OwnAgent, add_own_agent, remove_own_agent
from blackboard.board import Origin

ECHO = """
class Echo(Agent):
    name = "echo"
    watches = ("notes/", "drafts/")

    async def react(self, event, job):
        await job.board.update("notes/seen", lambda seen: [*seen, event.key], default=[])
"""


async def outcome(asker, id, panel, **more):
    await asker.ask(id, panel, **more)
    return await asker.get(f"S/questions/{id}", wait=20)


async def seen(person, count):
    async def look():
        reply = await person.call("GET", "S/entries/notes/seen")
        return reply.status == 200 and len(reply.json["value"]) >= count and reply.json

    return await eventually(look)


async def test_an_agent_answers_each_asker_under_a_short_token_for_that_asker_and_space(site, hosting):
    site.install("sound", SOUND)
    server, team = await hosting("sound")

    for asker in (team.ana, team.bo):
        question = await outcome(asker, asker.name, ["sound"])
        (opinion,) = question["opinions"]
        assert (question["answer"], opinion["person"]) == ("yes", asker.name)
        assert opinion["rationale"] == f"For {asker.name}."
        (grant,) = [t.grant for t in await tokens.tokens_of(server.node.board, asker.name) if t.grant.agent]
        assert (grant.agent, grant.spaces) == ("sound", ["team"])
        assert grant.expires_at.timestamp() <= server.node.board.now + 600
        events = await asker.all_events("_opinions/")
        assert events[-1]["trace_id"] == question["trace_id"]

    refusal = await team.ana.call("POST", "/v1/tokens", {"agent": "sound", "spaces": ["team"]})
    assert refusal.refusal == (403, "agent_not_assigned")


async def test_a_plugin_is_there_for_the_very_next_review(site, hosting):
    _, team = await hosting()
    site.install("sound", SOUND)
    assert "sound" in [agent["name"] for agent in (await team.ana.get("S/plugins", wait=30))["agents"]]


async def test_enable_and_disable_need_no_restart(site, hosting):
    site.install("sound", SOUND)
    server, team = await hosting("sound")
    board, admin = server.node.board, team.admin
    await team.ana.post("/v1/spaces", {"name": "other"})
    assert "sound" in await panel_for(board, "team", "product")
    assert (await outcome(team.ana, "before", ["sound"]))["answer"] == "yes"

    choices = {"spaces": ["team"], "domains": ["legal"], "settings": {"answer": "no"}}
    await admin.post("/v1/plugins/sound/enable", choices)
    assert await panel_for(board, "team", "legal") == ["sound"]
    assert await panel_for(board, "other", "legal") == []
    assert "sound" not in await panel_for(board, "team", "product")
    assert (await outcome(team.ana, "after", ["sound"]))["answer"] == "no"

    for settings in ({"answr": "no"}, {"answer": 3}):
        reply = await admin.call("POST", "/v1/plugins/sound/enable", {"settings": settings})
        assert reply.refusal == (422, "bad_setting")
    assert (await team.ana.call("POST", "/v1/plugins/sound/disable", {})).status == 403

    await admin.post("/v1/plugins/sound/disable", {})
    assert "plugins enable sound" in (await status(admin, "sound", "disabled"))["reason"]
    assert await panel_for(board, "team", "legal") == []
    assert not [token for token in await tokens.tokens_of(board, "ana") if token.grant.agent]


async def test_a_watcher_goes_on_where_it_stopped(site, hosting):
    site.install("echo", ECHO)
    server, team = await hosting("echo")
    for key in ("notes/1", "elsewhere", "drafts/2"):
        await team.ana.put(f"S/entries/{key}", 1)
    entry = await seen(team.ana, 2)
    assert (entry["value"], entry["actor"]) == (["notes/1", "drafts/2"], "echo")

    async def place_is_kept():
        row = await server.node.board.row("bookmark/team/admin/echo/watches")
        return json.loads(row.value)["revision"] == (await team.ana.get("S/entries/drafts/2"))["revision"]

    await eventually(place_is_kept)
    server.options.agents = False
    await server.restart()
    await team.ana.put("S/entries/notes/3", 1)
    server.options.agents = True
    await server.restart()
    assert (await seen(team.ana, 3))["value"] == ["notes/1", "drafts/2", "notes/3"]


async def test_installing_and_removing_are_noticed(site, hosting):
    server, team = await hosting()
    site.install("sound", SOUND)
    await status(team.admin, "sound", "ready")
    shutil.rmtree(site.folder / "sound-1.0.dist-info")

    async def gone():
        return "sound" not in await panel_for(server.node.board, "team", "product")

    await eventually(gone)


async def test_only_the_admin_decides_which_models_workers_call(site, hosting):
    site.install(
        "asking",
        """
        class Asking(Agent):
            name = "asking"

            async def answer(self, question, job):
                try:
                    reply = await (await job.model()).respond(question.text)
                except Problem as problem:
                    return Opinion.abstain(problem.code)
                return Opinion(reply.text, 1, "", [Evidence("brief", 1)])
        """,
    )
    _, team = await hosting("asking")
    async with model_server("yes", "no") as provider:
        context = {"model": provider.name}
        assert (await team.ana.call("POST", "S/plugins/models", context)).refusal == (
            403,
            "model_not_allowed",
        )
        await team.admin.post("S/plugins/models", context)
        (opinion,) = (await outcome(team.ana, "refused", ["asking"], context=context))["opinions"]
        assert (opinion["rationale"], provider.requests) == ("model_not_allowed", [])

        (opinion,) = (await outcome(team.admin, "admins", ["asking"], context=context))["opinions"]
        assert opinion["answer"] == "yes"
        assert opinion["model"]

        await team.admin.post("/v1/agent-models", context)
        assert (await outcome(team.ana, "allowed", ["asking"], context=context))["answer"] == "no"


async def test_a_person_runs_an_installed_agent_under_a_name_of_their_own(site, hosting):
    site.install("sound", SOUND)
    server, team = await hosting("sound")
    await team.bo.add_agent("bos-helper")
    own = OwnAgent(name="bos-helper", agent="sound", person="bo", spaces=["team"], settings={"answer": "no"})
    board, origin = server.node.board, Origin.of_server("test")
    await board.write(origin, lambda tx: add_own_agent(tx, own))

    (opinion,) = (await outcome(team.ana, "q", ["bos-helper"]))["opinions"]
    assert (opinion["agent"], opinion["person"], opinion["answer"]) == ("bos-helper", "bo", "no")
    assert await board.write(origin, lambda tx: remove_own_agent(tx, "bo", "bos-helper"))


async def test_a_slow_question_does_not_hold_up_the_next(site, hosting):
    site.install(
        "pair",
        """
        class Pair(Agent):
            name = "pair"
            second_came = asyncio.Event()

            async def answer(self, question, job):
                if question.id == "second":
                    self.second_came.set()
                else:
                    await job.board.put("thinking", True)
                await self.second_came.wait()
                return Opinion("yes", 1, "", [Evidence("brief", 1)])
        """,
    )
    _, team = await hosting("pair")
    await team.ana.ask("first", ["pair"])
    await team.ana.get("S/events", cursor="0", prefix="thinking", wait=20)
    assert (await outcome(team.ana, "second", ["pair"]))["answer"] == "yes"
    assert (await team.ana.get("S/questions/first", wait=20))["answer"] == "yes"
    assert len(await team.ana.all_events("_opinions/")) == 2
