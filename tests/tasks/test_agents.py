"""Steps, messages and tools through the plugin base class and the client."""

import asyncio
import inspect
import sys

import pytest
from support.api import Team
from support.servers import eventually
from support.tasks import inbox, rule_on_only, state, step, steps_of, submit, worker

from blackboard.agents import Agent, Problem, tool
from blackboard.agents.command import CommandAgent
from blackboard.client import Client


@pytest.fixture
def database():
    """These test what lies outside the server, so one store will do."""


class Shop(Agent):
    """Buys things."""

    capabilities = {"add": 0.9, "pay": 0.9, "errand": 0.9, "dawdle": 0.9}

    def __init__(self):
        super().__init__()
        self.ran = []

    @tool(timeout=60)
    async def add(self, job, a: int, b: int = 0):
        """Add two numbers."""
        self.ran.append("add")
        return a + b + sum((await job.board.results(job.step)).values() if job.step else ())

    @tool(risk="spending", timeout=60)
    async def pay(self, job, amount: int):
        self.ran.append(amount)
        return "paid"

    @tool(timeout=0.01)
    async def dawdle(self, job):
        await asyncio.Event().wait()

    async def perform(self, step, job):
        if step.capability != "errand":
            return await super().perform(step, job)
        total = await self.use("add", {"a": 1, "b": 2}, job)
        return [await self.use("pay", {"amount": amount}, job) for amount in (total, total)]


async def ended(person, id):
    async def look():
        return (now := await state(person, id, wait=60)) in ("COMPLETED", "FAILED") and now

    return await eventually(look)


async def test_tools_are_declared_and_do_the_steps_of_their_name(team, employ):
    await employ(team.bo, Shop(), "shop")
    id = await submit(
        team.ana, step("a", "add", input={"a": 1, "b": 2}), step("b", "add", "a", input={"a": 10})
    )
    assert (await team.ana.get(f"S/tasks/{id}", wait=20))["result"] == 13
    (listed,) = (await team.ana.get("S/registry"))["agents"]
    add = listed["tools"][0]
    assert (listed["role"], add["description"], add["timeout"]) == ("Buys things.", "Add two numbers.", 60)
    assert inspect.signature(tool).parameters["timeout"].default == 3
    assert add["schema"]["required"] == ["a"]


async def test_bad_arguments_and_slow_tools_fail_their_step(start, employ):
    team = await Team.gather((await start(retry_seconds=0.01)).admin)
    await employ(team.bo, Shop(), "shop")
    id = await submit(team.ana, step("a", "add", input={"a": "one"}), step("b", "dawdle"))
    await state(team.ana, id, wait=20)
    a, b = (await steps_of(team.ana, id)).values()
    assert (a["attempts"], b["attempts"]) == (1, 3)
    assert "arguments of add are wrong" in a["reason"] and "within 0.01 s" in b["reason"]


async def test_a_risky_tool_is_approved_once_as_a_step(team, employ):
    await employ(team.bo, shop := Shop(), "shop")
    id = await submit(team.ana, step("a", "pay", input={"amount": 10}))
    await eventually(lambda: inbox(team.ana))
    assert shop.ran == []
    await rule_on_only(team.ana, "approve")
    assert (await ended(team.ana, id), shop.ran) == ("COMPLETED", [10])


async def test_each_risky_call_within_a_step_waits_and_nothing_runs_twice(team, employ):
    await employ(team.bo, shop := Shop(), "shop")
    id = await submit(team.ana, step("a", "errand"))
    for ran in (["add"], ["add", 3]):
        assert (await inbox(team.ana, wait=60))[0]["subject"]["arguments"] == {"amount": 3}
        assert shop.ran == ran
        await rule_on_only(team.ana, "approve")
    assert (await ended(team.ana, id), shop.ran) == ("COMPLETED", ["add", 3, 3])


async def test_a_rule_makes_a_tool_risky_and_a_rejected_call_never_runs(start, employ):
    team = await Team.gather((await start(rules="capabilities: {add: {risk: commitment}}")).admin)
    await employ(team.bo, shop := Shop(), "shop")
    await submit(team.ana, step("a", "errand"))
    assert (await rule_on_only(team.ana, "reject", "No."))["subject"]["tool"] == "add"
    assert "was rejected. No." in (await inbox(team.ana, wait=60))[0]["reason"]
    assert shop.ran == []


async def test_cancelling_stops_the_work(server, team, employ):
    server.stop_clock()
    began, stopped = asyncio.Event(), asyncio.Event()

    class Slow(Agent):
        capabilities = {"work": 1}
        lease = 0.6

        async def perform(self, step, job):
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                stopped.set()

    await employ(team.bo, Slow(), "slow")
    id = await submit(team.ana, step("a"))
    await began.wait()
    await team.ana.post(f"S/tasks/{id}/cancel")
    await stopped.wait()


async def test_other_agents_call_only_tools_that_are_there_and_safe(team, employ, client_of):
    await employ(team.bo, shop := Shop(), "shop")
    asker = client_of(await team.ana.add_agent("asker"))

    def call(name, **arguments):
        return asker.call("shop", {"tool": name, "arguments": arguments}, type="tool_call")

    assert (await call("add", a=2, b=3)).payload == 5
    for name, arguments, words in [("perform", {}, "no tool perform"), ("pay", {"amount": 1}, "approval")]:
        with pytest.raises(Problem, match=words):
            await call(name, **arguments)
    assert shop.ran == ["add"]


async def test_a_large_request_and_its_reply_become_references_unasked(team, employ, client_of):
    class Shouter(Agent):
        async def receive(self, message, job):
            await job.board.put("heard", len(message.payload))
            return message.payload.upper()

    await employ(team.bo, Shouter(), "shouter")
    reply = await client_of(await team.ana.add_agent("asker")).call("shouter", "a" * 100_000)
    assert reply.payload == "A" * 100_000 and reply.reference.key.startswith("_attachments/")
    assert (await team.ana.get("S/entries/heard"))["chain"] == ["ana", "asker", "shouter"]


async def test_a_call_that_nobody_answers_times_out(team, client_of):
    await team.bo.add_agent("asleep")
    with pytest.raises(Problem, match="asleep did not reply in time"):
        await client_of(team.ana).call("asleep", wait=0.05)


async def test_the_base_class_carries_the_hop_count(team, employ):
    class Echo(Agent):
        watches = ("chat/",)

        async def react(self, event, job):
            if event.actor != "ana" or self.name == "a":
                await job.board.put(f"chat/{event.revision}", "And you?")

    for person, name in ((team.ana, "a"), (team.bo, "b")):
        api = await employ(person, Echo(), name)
        await eventually(lambda api=api: api.get("S/bookmarks/watches"))
    await team.ana.put("S/entries/chat/start", "Hello")
    assert [(await inbox(who, wait=20))[0]["kind"] for who in (team.ana, team.bo)] == ["loop", "loop"]
    assert [event.get("hops", 0) for event in await team.ana.all_events("chat/")] == list(range(11))


async def test_a_command_does_steps_and_answers_messages(team, employ, client_of):
    script = (
        "import json, sys; work = json.load(sys.stdin); print(2 * (work.get('input') or work['payload']))"
    )
    await employ(
        team.bo, CommandAgent([sys.executable, "-c", script], ""), "double", capabilities={"work": 1}
    )
    id = await submit(team.ana, step("a", input=21))
    assert (await team.ana.get(f"S/tasks/{id}", wait=20))["result"] == 42
    assert (await client_of(team.ana).call("double", "ha")).payload == "haha"


async def test_the_blocking_client_submits_and_takes(team):
    bot = await worker(team.bo, "bot")

    def work():
        with Client(bot.url, bot.token, space="team") as client:
            id = client.submit("Count", [step("a", input=1), step("b", "work", "a")])["id"]
            for _ in range(2):
                with client.take_step(wait=60) as held:
                    held.result = [held.input, client.results(held)]
            return client.task(id, wait=60)["result"]

    assert await asyncio.to_thread(work) == [None, {"a": [1, {}]}]
