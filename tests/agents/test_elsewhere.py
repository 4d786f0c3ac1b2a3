"""``agents run`` and ``agents exec``: agents that are not the server's own children."""

import asyncio
import json
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.api import Team
from support.plugins import SOUND, status
from support.servers import Server, clean_environment, command, eventually

from blackboard.access import tokens
from blackboard.access.hosting import SILENT_HOST_SECONDS

TRACED = SOUND.replace(
    "        brief =", "        await job.board.put(f'ran/{question.id}/{os.getpid()}', 1)\n        brief ="
)


@pytest.fixture
async def launch():
    """Start a ``blackboard`` command that keeps running, and wait until it prints ``ready``."""
    processes = []

    async def launch(api, *arguments, ready):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "blackboard", "agents", *map(str, arguments)),
            stdout=asyncio.subprocess.PIPE,
            env=clean_environment(BLACKBOARD_URL=api.url, BLACKBOARD_TOKEN=api.token),
        )
        processes.append(process)
        async for line in process.stdout:
            if ready in line.decode():
                return process
        pytest.fail(f"It ended without printing {ready!r}.")

    yield launch
    for process in processes:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


async def opinions(asker, id, agent, **more):
    await asker.ask(id, [agent], **more)
    return (await asker.get(f"S/questions/{id}", wait=20))["opinions"]


async def test_an_agent_answers_once_however_many_hosts_run_it(site, hosting, launch):
    site.install("sound", TRACED)
    server, team = await hosting("sound")
    await launch(team.admin, "run", ready="Running")
    await status(team.admin, "sound", "standby")
    for number in range(5):
        assert len(await opinions(team.ana, f"q{number}", "sound")) == 1
    assert len(await team.ana.all_events("ran/")) == len(await team.ana.all_events("_opinions/")) == 5

    server.options.agents = False
    await server.restart()
    assert (await opinions(team.ana, "later", "sound"))[0]["answer"] == "yes"
    assert len({event["key"].rpartition("/")[2] for event in await team.ana.all_events("ran/")}) == 2


async def test_an_agent_answers_once_however_many_nodes_run_it(site, http, tmp_path, postgres):
    site.install("sound", TRACED)
    nodes = [await Server(http, tmp_path / name, postgres, agents=True).start() for name in "ab"]
    try:
        team = await Team.gather(nodes[0].admin)
        await status(team.admin, "sound", "standby")
        for number, node in enumerate(nodes * 2):
            assert len(await opinions(team.ana.at(node.url), f"q{number}", "sound")) == 1
        assert len(await team.ana.all_events("ran/")) == 4

        for stopped, other in (nodes, reversed(nodes)):
            await stopped.stop()
            assert len(await opinions(team.ana.at(other.url), f"on-{other.options.port}", "sound")) == 1
            await stopped.start()
        assert len(await team.ana.all_events("ran/")) == 6
    finally:
        for node in nodes:
            await node.stop()


async def test_a_silent_host_loses_its_agents_and_their_tokens(server, team):
    server.stop_clock()
    plugins = [{"name": "p", "version": "1", "state": "running", "agents": [{"name": "a", "watches": [""]}]}]

    async def report(host):
        return (await team.admin.post("/v1/hosts/report", {"host": host, "plugins": plugins}))["assignments"]

    (assignment,) = await report("first")
    assert await report("second") == []
    server.skip(SILENT_HOST_SECONDS)
    await eventually(lambda: report("second"))
    authorization = {"Authorization": f"Bearer {assignment['token']}"}
    assert (await team.admin.call("GET", "/v1/me", headers=authorization)).status == 401


async def test_with_a_persons_token_plugins_work_for_that_person(site, server, team, launch):
    site.install("sound", SOUND)
    process = await launch(
        team.bo, "run", "--agent", "sound", "--set", "answer=no", ready="sound works for bo in team"
    )
    (opinion,) = await opinions(team.ana, "q", "sound")
    assert (opinion["person"], opinion["answer"]) == ("bo", "no")

    process.terminate()
    assert await process.wait() == 0
    assert not [token for token in await tokens.tokens_of(server.node.board, "bo") if token.grant.agent]

    code, out, err = await command(
        "agents", "run", "--agent", "sound", "--url", server.url, "--token", team.ana.token
    )
    assert code == 1
    assert "someone else's" in out
    assert "cannot run" in err


SCRIPT = """
import json, os, sys, time
work = json.load(sys.stdin)
if work["id"] == "slow":
    time.sleep(1000)
brief = work["entries"][0]
evidence = [{"key": brief["key"], "version": brief["version"], "quote": brief["value"]["text"]}]
ours = {name: value for name, value in os.environ.items() if name.startswith("BLACKBOARD_")}
print(json.dumps({"answer": "yes", "confidence": 1, "rationale": json.dumps(ours), "evidence": evidence}))
"""


async def test_any_command_serves_on_a_panel_with_only_its_own_token(team, launch):
    program = ("--", sys.executable, "-c", SCRIPT)
    await launch(team.bo, "exec", "--name", "script", *program, ready="script is waiting")

    (opinion,) = await opinions(team.ana, "q", "script", about=[{"key": "brief", "version": 1}])
    assert opinion["evidence"][0]["quote"] == "We plan to ship on Monday."
    variables = json.loads(opinion["rationale"])
    assert team.bo.token not in variables.values()
    me = await team.bo.get("/v1/me", headers={"Authorization": f"Bearer {variables['BLACKBOARD_TOKEN']}"})
    assert (me["actor"], me["principal"], variables["BLACKBOARD_SPACE"]) == ("script", "bo", "team")

    await launch(team.bo, "exec", "--name", "hasty", "--time-limit", 0.1, *program, ready="hasty is waiting")
    (opinion,) = await opinions(team.ana, "slow", "hasty")
    assert opinion["answer"] is None
    assert "time limit of 0.1 s" in opinion["rationale"]


async def test_exec_never_hands_a_command_a_persons_token(server, team):
    code, _, err = await command(
        "agents", "exec", "--url", server.url, "--token", team.bo.token, "--", "true"
    )
    assert code == 2
    assert "--name" in err


@pytest.mark.skipif(not find_spec("langgraph"), reason="needs langgraph")
async def test_the_langgraph_example_answers_through_the_client(team, launch):
    example = Path(__file__).parents[2] / "examples" / "clients" / "langgraph_panelist.py"
    await launch(team.bo, "exec", "--name", "graph", "--", sys.executable, example, ready="graph is waiting")
    await team.ana.put("S/entries/blockers/1", "The migration is untested.")
    (opinion,) = await opinions(team.ana, "q", "graph")
    assert (opinion["answer"], opinion["evidence"][0]["key"]) == ("no", "blockers/1")
