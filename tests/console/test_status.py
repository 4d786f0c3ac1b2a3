"""The overview's figures, the listings across spaces, and the commands."""

import asyncio
import os
import sys

import pytest
from support.api import Team
from support.console import Visitor, dispute
from support.servers import ADMIN_TOKEN, clean_environment, command


async def busy_team(start):
    team = await Team.gather((await start(stuck_seconds=1e-6, breaker_failures=1)).admin)
    await dispute(team)
    worker, asker = (
        await team.bo.add_agent("worker", capabilities={"dig": 1}),
        await team.ana.add_agent("asker"),
    )
    await team.ana.ask("slow", ["worker"])
    steps = [{"id": id, "capability": can} for id, can in zip("abcde", ["dig"] * 4 + ["fly"], strict=True)]
    await team.ana.post("S/tasks", {"goal": "Dig", "steps": steps})
    for taken in [await worker.post("S/steps/take", {"wait": 60}) for _ in "abc"][:2]:
        await worker.post(f"/v1/leases/{taken['lease']}/release", {"error": "Rock."})
    sent = await asker.post("S/messages", {"recipient": "worker", "type": "task_delegate"})
    await worker.post(f"S/messages/{sent['id']}/mark", {"state": "done"})
    call = {"kind": "review", "model": "ollama:m", "input_tokens": 1000, "output_tokens": 1000}
    await asker.put(
        f"S/models/calls/{(await asker.post('S/models/calls', call))['id']}", {"tokens": [500, 100]}
    )
    return team


async def test_status_shows_agents_timings_and_what_is_stuck_on_whom(start):
    team = await busy_team(start)
    status = await team.ana.get("/v1/status")
    worker = status["agents"][0]
    assert [worker[name] for name in ("agent", "people", "state", "holding", "breaker")] == [
        *("worker", ["bo"], "busy", 1, "open")
    ]
    stuck = {(each["kind"], each["on"] or each["capability"]): each["count"] for each in status["stuck"]}
    assert worker["queue"] == 1 + stuck.pop(("step", "dig"))
    assert stuck == {("ruling", "ana"): 1, ("opinion", "worker"): 1, ("step", "fly"): 1}
    assert {each["agent"]: each["tokens"] for each in status["agents"]}["asker"] == 600
    assert (status["tokens_per_minute"], status["message_delay"]["count"]) == (10, 1)
    assert list(status["task_states"]) == ["PENDING", "RUNNING"]

    # A member who does not own the space is not shown what others spend, and an outsider is shown nothing.
    assert (await team.bo.get("/v1/status"))["tokens_per_minute"] == 0
    await team.outsider.post("/v1/spaces", {"name": "own"})
    assert not any((await team.outsider.get("/v1/status")).values())
    assert "1 opinion</a>" in await (await Visitor.of(team.ana)).html("overview")


async def test_the_number_of_queries_does_not_grow_with_the_spaces(server, team, monkeypatch):
    store, trips, counts = server.node.board.store, [], []
    for name in {"fetch", "fetch_each", "page_each", "scan"}.intersection(dir(store)):
        query = getattr(store, name)

        def counted(*arguments, query=query):
            # Alarms and catching up go on beside the request, in tasks of their own.
            trips.append(asyncio.current_task())
            return query(*arguments)

        monkeypatch.setattr(store, name, counted)
    for numbers in (range(2), range(2, 12)):
        for space in (f"space-{number}" for number in numbers):
            await team.ana.post("/v1/spaces", {"name": space})
            agent = await team.ana.add_agent(f"in-{space}", [space])
            await agent.put(f"/v1/spaces/{space}/registry/me", {"status": "away"})
        caller = await server.node.gate.admit(team.ana.token)
        server.node.board.forget()
        trips.clear()
        status = await server.node.perform("status.get", caller)
        counts.append(trips.count(asyncio.current_task()))
        assert [agent.state for agent in status.agents] == ["away"] * numbers.stop
    assert 0 < counts[0] == counts[1]


async def test_a_private_request_is_not_counted_for_others(team):
    agent = await team.bo.add_agent("red", actions=["read"])
    await agent.post("S/grants", {"reason": "To write.", "actions": ["write"]})
    assert [len((await person.get("/v1/status"))["stuck"]) for person in (team.bo, team.ana)] == [1, 0]


async def test_sessions_of_all_ones_spaces_are_listed_newest_first_in_pages(team):
    await team.bo.post("/v1/spaces", {"name": "own"})
    for id, space in zip("zyx", ("team", "own", "team"), strict=True):
        await team.bo.post(f"/v1/spaces/{space}/sessions", {"id": id, "topic": id})
    first = await team.bo.get("/v1/sessions", limit=2)
    rest = await team.bo.get("/v1/sessions", limit=2, before=first["next"])
    assert ([each["id"] for each in first["sessions"] + rest["sessions"]], rest["next"]) == ([*"xyz"], None)
    assert [each["id"] for each in (await team.ana.get("/v1/sessions"))["sessions"]] == [*"xz"]


async def test_a_change_is_not_missed_between_waits_nor_told_to_an_outsider(team):
    watch = {"watch": [{"space": "*", "prefix": "notes/"}]}
    watch["cursor"] = (await team.bo.post("/v1/changes", watch))["cursor"]
    await team.ana.put("S/entries/other", 1)
    assert not (await team.bo.post("/v1/changes", watch))["changed"]
    await team.ana.put("S/entries/notes/a", 1)
    assert [(await each.post("/v1/changes", watch))["changed"] for each in (team.bo, team.outsider)] == [
        True,
        False,
    ]


class TestCommands:
    @pytest.fixture
    def database(self):
        """Commands speak HTTP, whatever the store."""

    async def test_status_and_open(self, http, start):
        team = await busy_team(start)
        where = {"BLACKBOARD_URL": team.ana.url, "BLACKBOARD_TOKEN": team.ana.token}
        (_, text, _), (_, link, _) = await asyncio.gather(
            command("status", **where), command("open", "overview", "--no-browser", **where)
        )
        lines = [" ".join(line.split()) for line in text.splitlines()]
        assert (
            "asker ana offline 0 0 closed 600 0.00" in lines
            and "any agent that can fly 1 step" in " ".join(lines)
        )
        reply = await Visitor(http, team.ana.url).get(link.strip().partition("/console/")[2])
        assert reply.headers["Location"] == "/console/overview"

    async def test_serve_keeps_a_link_that_signs_in_out_of_a_log(self, spawn):
        server = await spawn()
        line = (await server.process.stdout.readline()).decode()
        assert f"{server.url}/console/ " in line and "enter" not in line

    @pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
    async def test_serve_gives_a_terminal_a_link_that_signs_in(self, http, tmp_path):
        ours, theirs = os.openpty()
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "blackboard", "serve", "--data", tmp_path, "--port", "0", "--no-agents"),
            stdout=theirs,
            env=clean_environment(BLACKBOARD_ADMIN_TOKEN=ADMIN_TOKEN),
        )
        os.close(theirs)
        with open(ours) as terminal:
            try:
                url, link = [(await asyncio.to_thread(terminal.readline)).split()[-1] for _ in "ab"]
                assert (await Visitor(http, url).get(link.partition("/console/")[2])).status == 303
            finally:
                process.terminate()
                await process.wait()

    async def test_demo_has_something_to_rule_on_and_leaves_nothing_behind(self, http, tmp_path):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "blackboard", "demo", "--no-browser"),
            stdout=asyncio.subprocess.PIPE,
            env=clean_environment(TMPDIR=str(tmp_path)),
        )
        try:
            url, _, link = [(await process.stdout.readline()).decode().split()[-1] for _ in "abc"]
            visitor = Visitor(http, url)
            await visitor.get(link.partition("/console/")[2])
            page = await visitor.html("inbox")
            assert "Example team" in page and 'name="option"' in page
        finally:
            process.terminate()
        assert (await process.wait(), list(tmp_path.iterdir())) == (0, [])
