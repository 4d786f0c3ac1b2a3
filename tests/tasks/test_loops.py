import asyncio
import itertools

import pytest
from support.api import Team
from support.servers import eventually
from support.tasks import do, inbox, rule_on_only, step, submit, worker


async def agents(team, count=2):
    people = itertools.cycle([team.ana, team.bo])
    return [await worker(next(people), name) for name in "abc"[:count]]


def send(sender, recipient, type="conflict_report", **more):
    return sender.call("POST", "S/messages", {"recipient": recipient.name, "type": type, **more})


async def told(team):
    return [[each["subject"]["kind"] for each in await inbox(who, wait=60)] for who in (team.ana, team.bo)]


async def test_work_cannot_be_delegated_back_along_its_path(team):
    a, b, c = await agents(team, 3)
    first = (await send(a, b, "task_delegate")).json
    second = (await send(b, c, "task_delegate", parent=first["id"])).json
    for back in (a, b):
        assert (await send(c, back, "task_delegate", parent=second["id"])).refusal == (409, "loop_detected")
    assert (await send(c, a, "tool_call", parent=second["id"])).status == 200
    assert (await inbox(team.ana))[0]["kind"] == "loop"


@pytest.mark.parametrize("with_parent", [True, False])
async def test_a_chain_of_messages_stops_at_ten(team, with_parent):
    a, b = await agents(team)
    parent, statuses = {}, []
    for sender, recipient in itertools.islice(itertools.cycle([(a, b), (b, a)]), 11):
        reply = await send(sender, recipient, **parent)
        statuses.append(reply.status)
        parent = {"parent": reply.json["id"]} if with_parent and reply.status == 200 else parent
    assert statuses == [200] * 10 + [409]
    assert (await send(a, b, **parent)).status == 409
    assert await told(team) == [["messages"], ["messages"]]
    await rule_on_only(team.bo, "acknowledge")
    assert (await send(a, b)).json["hops"] == 1


async def test_many_requests_and_long_plans_are_not_loops(team):
    a, b = await agents(team)
    for _ in range(8):
        request = (await send(a, b, "task_delegate")).json
        assert (await send(b, a, "task_result", parent=request["id"])).json["hops"] == 2
    await submit(team.ana, *(step(f"s{n}", "work", *[f"s{n - 1}"][:n]) for n in range(14)))
    for sender, recipient in itertools.islice(itertools.cycle([(a, b), (b, a)]), 14):
        await do(sender)
        assert (await send(sender, recipient)).status == 200
    assert await inbox(team.ana) == []


async def test_a_cycle_of_waiting_agents_is_broken(team, server):
    server.stop_clock()
    a, b, c = await agents(team, 3)
    sent = [(await send(*link, "tool_call", quota={"wait": 60})).json for link in [(a, b), (b, c), (c, a)]]
    server.skip(2)
    assert (await c.get(f"S/messages/{sent[2]['id']}", wait=60))["state"] == "broken"
    assert (await a.get(f"S/messages/{sent[0]['id']}"))["state"] == "sent"
    assert await told(team) == [["waiting"], ["waiting"]]
    assert "c waits for a waits for b waits for c" in (await inbox(team.ana))[0]["text"]


async def answer_writes(agent, watched, written, cursor):
    """A plain agent that passes nothing along, and carries on whatever it is told."""
    for count in itertools.count():
        page = await agent.get("S/events", prefix=watched, cursor=cursor, wait=20)
        cursor = page["cursor"]
        for event in page["events"]:
            if event["actor"] != agent.name:
                await agent.call("PUT", f"S/entries/{written}{agent.name}{count}-{event['revision']}", 1)


def waiting(server):
    """How many agents are asleep in a long-poll, or have their next event held back."""
    asleep = [watch for watch in server.node.board.watches._all if watch._sleeper and not watch.stirred]
    return len(asleep) + sum(bool(watcher.trial) for watcher in server.node.chains._watchers.values())


@pytest.mark.parametrize(
    "routes",
    [
        [("ping/", "pong/"), ("pong/", "ping/")],
        [("ping/", "ping/")] * 2,
        [("ping/", "x/"), ("x/", "y/"), ("y/", "ping/")],
    ],
    ids=["in turn", "both at once", "ring of three"],
)
async def test_agents_that_answer_each_other_s_writes_fall_quiet(team, server, routes):
    server.stop_clock()
    cursor = (await team.ana.get("S/events", wait=0))["cursor"]
    ring = zip(await agents(team, len(routes)), routes, strict=True)
    loops = [asyncio.create_task(answer_writes(agent, *route, cursor)) for agent, route in ring]
    await team.ana.put("S/entries/ping/start", 1)

    async def stopped():
        if waiting(server) == len(routes):  # With no write on its way, the silence is the agents' own.
            server.skip(1)
        return await inbox(team.ana)

    await eventually(stopped)
    assert await told(team) == [["writes"], ["writes"]]
    writes = [event for event in await team.ana.all_events(cursor=cursor) if event["action"] == "entries.put"]
    assert max(event.get("hops", 0) for event in writes) <= 10 and len(writes) <= 15

    latest = (await team.ana.get("S/events", wait=0))["cursor"]
    await team.ana.put("S/entries/ping/again", 1)

    async def answered():
        return any(event["actor"] == "a" for event in await team.ana.all_events(routes[0][1], latest))

    await eventually(answered)
    for loop in loops:
        assert loop.cancel()


async def test_busy_agents_that_watch_each_other_are_left_alone(team, server):
    a, b = await agents(team)
    caught_up = set()
    server.stop_clock()

    async def watch(agent):
        cursor = "0"
        while True:
            page = await agent.get("S/events", prefix="log/", cursor=cursor, wait=20)
            cursor = page["cursor"]
            if any(event["actor"] != agent.name and event["value"] >= 60 for event in page["events"]):
                caught_up.add(agent.name)

    async def write(agent):
        for count in itertools.count():
            await agent.put(f"S/entries/log/{agent.name}{count}", count)
            server.skip(0.005)
            if len(caught_up) == 2:
                return

    watchers = [asyncio.create_task(watch(agent)) for agent in (a, b)]
    await asyncio.gather(write(a), write(b))
    assert any(watcher.trusted_until for watcher in server.node.chains._watchers.values()), "None was tried."
    assert await inbox(team.ana) == []
    for watcher in watchers:
        assert watcher.cancel()


async def test_a_worker_that_answers_a_long_stream_is_not_in_a_loop(team):
    producer, consumer = await agents(team)
    cursor = (await consumer.get("S/events", wait=0))["cursor"]
    for count in range(15):
        await producer.put(f"S/entries/job/{count}", 1)
        cursor = (await consumer.get("S/events", prefix="job/", cursor=cursor))["cursor"]
        await consumer.put(f"S/entries/done/{count}", 1)
    assert (await team.ana.get("S/entries/done/14"))["hops"] == 1


async def test_a_named_cause_is_counted_exactly(team):
    a, b = await agents(team)
    cause, statuses = "team/1/brief", []
    for count, agent in zip(range(11), itertools.cycle([a, b])):
        reply = await agent.call("PUT", f"S/entries/k{count}", 1, headers={"Blackboard-Cause": cause})
        cause = f"team/1/k{count}"
        statuses.append(reply.status)
    assert statuses == [200] * 10 + [409]
    assert await told(team) == [["writes"], ["writes"]]
    for bad in ("team/9/brief", "nonsense", "_/1/_users/ana", "team/1/%00"):
        assert (await a.call("PUT", "S/entries/z", 1, headers={"Blackboard-Cause": bad})).status == 422


@pytest.mark.parametrize("both_ways", [True, False])
async def test_people_are_told_of_agents_that_poll_each_other_slowly(start, both_ways):
    server = await start(max_hops=3)
    team = await Team.gather(server.admin)
    a, b = await agents(team)

    async def take_turns():
        for agent, other in [(a, b), (b, a)] * 6:
            if both_ways or agent is a:
                await agent.call("GET", f"S/entries/said/{other.name}")
            server.skip(40)
            await agent.put(f"S/entries/said/{agent.name}", 1, headers={"If-Match": "*"})
        await server.node.reads.flush()
        await server.node.board.flush()

    await take_turns()
    if both_ways:
        assert await told(team) == [["suspected"], ["suspected"]]
        await rule_on_only(team.ana, "acknowledge")
        await take_turns()
    assert await inbox(team.ana) == []
