"""The promises, with the two halves of each on different nodes."""

import asyncio
from collections import Counter

from support.api import Team
from support.databases import connected
from support.servers import eventually


async def test_a_write_is_readable_on_any_node_once_acknowledged(team, far):
    there = team.ana.at(far.url)
    assert (await there.call("GET", "S/entries/n")).status == 404
    for number in range(1, 31):
        writer, reader = (team.ana, there) if number % 2 else (there, team.ana)
        await writer.put("S/entries/n", number, headers={"If-Match": f'"{number - 1}"'})
        assert (await reader.get("S/entries/n"))["value"] == number


async def test_a_node_does_not_rely_on_notifications(team, near, far):
    near.node.board.store._channel = "nobody_listens_here"
    there = team.ana.at(far.url)
    parked = asyncio.create_task(there.get("S/events", prefix="n", wait=60))
    await far.parked()
    await team.ana.put("S/entries/n", 1)
    assert [event["value"] for event in (await parked)["events"]] == [1]
    await team.ana.put("S/entries/n", 2, headers={"If-Match": "*"})
    assert (await there.get("S/entries/n"))["value"] == 2


async def test_one_of_racing_writes_wins(team, near, far):
    replies = await asyncio.gather(
        *(
            team.ana.at(node.url).call("PUT", "S/entries/brief", number, headers={"If-Match": '"1"'})
            for number, node in enumerate([near, far] * 10)
        )
    )
    assert Counter(reply.status for reply in replies) == {200: 1, 412: 19}


async def test_a_cursor_works_on_any_node(team, near, far):
    apis = [team.ana, team.ana.at(far.url)]
    cursor, seen = (await team.ana.get("S/entries"))["cursor"], []
    written = asyncio.gather(
        *(apis[number % 2].put(f"S/entries/n/{number}", number) for number in range(100))
    )
    while len(seen) < 100:
        apis.reverse()
        page = await apis[0].get("S/events", cursor=cursor, limit=7)
        cursor, seen = page["cursor"], seen + page["events"]
    assert [event["revision"] for event in seen] == sorted(write["revision"] for write in await written)


async def test_a_revoked_token_stops_everywhere(team, far):
    agent = await team.ana.add_agent("scout")
    there = agent.at(far.url)
    parked = asyncio.create_task(there.call("GET", "S/events", wait=60))
    await far.parked()
    await team.ana.delete(f"/v1/tokens/{agent.token_id}")
    assert (await there.call("GET", "S/entries/brief")).status == 401
    assert (await parked).status == 401


async def test_a_write_that_waits_for_the_lock_is_refused_if_its_token_is_revoked(team, join, relay):
    agent = await team.ana.add_agent("scout")
    slow = await join(relay.url)
    held = relay.at(b"LOCK TABLE", "freeze")
    write = asyncio.create_task(agent.at(slow.url).call("PUT", "S/entries/late", 1))
    await held.wait()
    await team.ana.delete(f"/v1/tokens/{agent.token_id}")
    relay.mend()
    assert (await write).status == 401
    assert (await team.ana.call("GET", "S/entries/late")).status == 404


async def test_a_slow_read_shows_nothing_written_after_its_token_was_revoked(team, join, monkeypatch):
    cursor = (await team.ana.get("S/entries"))["cursor"]
    agent = await team.ana.add_agent("scout")
    slow = await join()
    store, hash_at = slow.node.board.store, slow.node.board.store.hash_at

    async def after_the_revocation(revision):
        await team.ana.delete(f"/v1/tokens/{agent.token_id}")
        await team.ana.put("S/entries/secret", 1)
        await slow.node.board.sync()
        return await hash_at(revision)

    monkeypatch.setattr(store, "hash_at", after_the_revocation)
    assert (await agent.at(slow.url).call("GET", "S/events", cursor=cursor)).status == 401


async def test_a_repeat_on_another_node_gets_the_first_answer(team, near, far):
    once = {"Idempotency-Key": "one", "If-Match": "*"}
    answers = await asyncio.gather(
        *(team.ana.at(node.url).put("S/entries/n", 1, headers=once) for node in [near, far] * 3)
    )
    assert all(answer == answers[0] for answer in answers)
    assert len(await team.ana.all_events("n")) == 1


async def test_rate_limits_are_shared(team, near, far):
    near.stop_clock()
    far.stop_clock()
    first, _ = [await team.ana.add_agent(name) for name in ("first", "second")]
    await team.ana.ask("q", ["first", "second"])
    replies = [await first.at(node.url).opine("q", "yes") for node in (near, far, near, far)]
    assert [reply.status for reply in replies] == [200, 200, 200, 429]


async def test_a_decision_is_made_once(team, near, far):
    first, second = [await person.add_agent(f"{person.name}-agent") for person in (team.ana, team.bo)]
    await team.ana.ask("q", [first.name, second.name])
    await asyncio.gather(first.opine("q", "yes"), second.at(far.url).opine("q", "yes"))
    types = Counter(event["type"] for event in await team.ana.all_events("_"))
    assert types["question.decided"] == 1


async def test_deadlines_and_expiries_take_effect_once_after_their_node_has_gone(team, near, far, join):
    third = await join()
    await team.ana.add_agent("silent")
    await team.ana.ask("q", ["silent"], deadline=600)
    await team.ana.put("S/entries/brief-lived", 1, ttl=600)
    await near.stop()
    for node in (far, third):
        node.skip(600)
    there = team.ana.at(far.url)
    assert (await there.get("S/questions/q", wait=20))["state"] == "escalated"

    async def expired():
        return (await there.call("GET", "S/entries/brief-lived")).status == 404

    await eventually(expired)
    assert len(await there.all_events("brief-lived")) == 2
    assert Counter(event["type"] for event in await there.all_events("_"))["question.escalated"] == 1


async def test_nodes_that_start_together_migrate_once(join, postgres):
    nodes = await asyncio.gather(*(join() for _ in range(4)))
    team = await Team.gather(nodes[0].admin)
    assert all([await team.ana.at(node.url).get("S/entries/brief") for node in nodes])
    async with connected(postgres) as database:
        assert await database.fetchval("SELECT count(*) FROM blackboard") == 1
        assert await database.fetchval("SELECT count(*) FROM events WHERE type = 'admin.token_set'") == 1


async def test_keys_are_in_code_point_order_and_values_are_exact(team, far):
    keys = ["k/B", "k/a", "k/a b", "k/a-b", "k/ab", "k/e\u0301", "k/é", "k/\uffff", "k/😀"]
    value = b'{"b": 1.10, "a": 123456789012345678901234567890, "b": "\\u0000"}'
    await team.ana.post("S/txn", {"writes": [{"key": key, "value": 0} for key in reversed(keys)]})
    await team.ana.put("S/entries/exact", value)
    there = team.ana.at(far.url)
    assert [entry["key"] for entry in (await there.get("S/entries", prefix="k/"))["entries"]] == keys
    assert value in (await there.call("GET", "S/history/exact")).body
