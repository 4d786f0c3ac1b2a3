"""An agent outlasts a passing failure, and nothing that it started keeps it from stopping."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from itertools import repeat
from types import SimpleNamespace

import pytest
from support.interleaving import Hold
from support.servers import eventually, skip_timers
from support.tasks import state, step, submit, worker

from blackboard.access.hosting import Plugin, Report
from blackboard.agents import Agent, hooks, run_agent
from blackboard.agents.command import CommandAgent
from blackboard.agents.personal import PersonalDispatcher
from blackboard.agents.supervision import Supervised
from blackboard.board.board import too_many_at_once
from blackboard.client import AsyncClient, Held, Problem, decode
from blackboard.client.holding import holding

JOB = SimpleNamespace(board=SimpleNamespace(url="", space=""))


class Unsure(Agent):
    name = "unsure"
    capabilities = {"work": 1}
    looks = 0

    async def able(self, job):
        self.looks += 1
        if self.looks == 1:
            raise ConnectionResetError
        return True

    async def perform(self, step, job):
        pass


@pytest.mark.parametrize("database", [None])
async def test_an_agent_goes_on_after_it_failed_to_say_whether_it_is_able(server, team):
    agent, token = Unsure(), (await team.ana.add_agent("unsure")).token
    working = asyncio.create_task(run_agent(agent, server.url, token))
    await eventually(lambda: working.done() or agent.looks > 1)
    assert not working.done()
    working.cancel()
    await asyncio.wait([working])


def refuse_once(server, action):
    """As a server does that is crowded with this caller's requests."""
    run, refused = server.node.run, []

    async def crowded(operation, *arguments):
        if operation.name == action and not refused:
            refused.append(action)
            raise too_many_at_once("calls in progress")
        return await run(operation, *arguments)

    server.node.run = crowded
    return refused


@pytest.mark.parametrize("database", [None])
async def test_an_agent_whose_token_was_put_off_once_is_run_later(server, team):
    report = Report(
        host="here", plugins=[Plugin(name="mine", version="1", agents=(hooks.manifest_of(Unsure),))]
    )
    refused = refuse_once(server, "tokens.issue")
    async with AsyncClient(server.url, team.ana.token, retry_for=0) as client:
        dispatcher = PersonalDispatcher(client, team.ana.token, (), {})
        with suppress(Problem):
            await dispatcher.report(report)
        assert refused and [each.agent for each in (await dispatcher.report(report)).assignments] == [
            "unsure"
        ]


@pytest.mark.parametrize("database", [None])
async def test_a_renewal_that_is_put_off_does_not_end_the_work(server, team):
    await team.ana.post("S/tuples", {"value": {}})
    taken = (await team.ana.call("POST", "S/tuples/take", {"lease": 3600})).body
    refuse_once(server, "leases.renew")
    renewal = Hold(server.node, "run", when=lambda operation, *_: operation.name == "leases.renew", skip=1)
    async with AsyncClient(server.url, team.ana.token, retry_for=0) as client:
        with renewal:
            async with holding(client, decode(taken, Held), 0.01) as held:
                await eventually(lambda: held.lost or renewal.held)
                assert not held.lost


@pytest.mark.skipif(sys.platform == "win32", reason="It needs sessions.")
async def test_a_command_is_stopped_though_a_daemon_of_its_holds_its_output(tmp_path):
    told = tmp_path / "pid"
    program = f"""if True:
        import os, pathlib, time
        if not os.fork():
            os.setsid()
            pathlib.Path({str(told)!r}).write_text(str(os.getpid()))
        time.sleep(300)
    """
    running = asyncio.create_task(CommandAgent([sys.executable, "-c", program], "")._run(b"", JOB))
    daemon = int(await eventually(lambda: told.exists() and told.read_text()))
    try:
        running.cancel()
        await eventually(lambda: skip_timers(10) or running.done())
    finally:
        os.kill(daemon, signal.SIGKILL)


class Careless(Agent):
    name = "careless"
    capabilities = {"work": 1}

    async def perform(self, step, job):
        return object() if step.step == "odd" else "done"


@pytest.mark.parametrize("database", [None])
async def test_a_result_that_is_not_json_fails_its_step_and_not_the_agent(server, team):
    working = asyncio.create_task(
        run_agent(Careless(), server.url, (await worker(team.ana, "careless")).token)
    )
    await submit(team.ana, step("odd"))

    async def told():
        return working.done() or "TypeError" in str(await team.ana.all_events("_tasks/"))

    await eventually(told)
    assert not working.done()
    task = await submit(team.ana, step("plain"))
    assert await state(team.ana, task, wait=60) == "COMPLETED"
    working.cancel()
    await asyncio.wait([working])


@pytest.mark.parametrize("database", [None])
async def test_a_watch_that_is_put_off_goes_on(server, team):
    async with AsyncClient(server.url, team.ana.token, space="team", retry_for=0) as client:
        pages = client.watch_pages("news")
        await anext(pages)
        refused = refuse_once(server, "events.watch")
        await client.put("news", 1)
        assert [event.key for event in (await anext(pages)).events] == ["news"] and refused


@pytest.mark.skipif(sys.platform == "win32", reason="It needs sessions.")
async def test_a_crash_is_noticed_though_a_daemon_holds_the_workers_pipes(site, tmp_path, monkeypatch):
    monkeypatch.setattr("blackboard.agents.supervision.pauses", lambda *_: repeat(10**9))
    told = tmp_path / "pid"
    source = f"""
        if not (daemon := os.fork()):
            time.sleep(300)
            os._exit(0)
        os.setpgid(daemon, daemon)
        with open({str(told)!r}, "w") as file:
            file.write(str(daemon))
        os._exit(7)
    """
    site.install("crashing", source)
    supervised = Supervised(Plugin(name="crashing", version="1"), "", 10**9, lambda: None)
    try:
        await eventually(lambda: supervised.plugin.state == "failed" or skip_timers(1))
        assert "exited with status 7" in supervised.plugin.reason
    finally:
        await supervised.stop()
        os.kill(int(told.read_text()), signal.SIGKILL)
