import asyncio

from support.api import Team
from support.servers import eventually


async def test_gapless(spawn):
    """A cursor that stops inside a transaction goes on from there, across a kill."""
    server = await spawn()
    team = await Team.gather(server.admin)
    keys = [f"job/{n}" for n in range(1000)]
    await team.ana.post("S/txn", {"writes": [{"key": key, "value": 0} for key in keys]})
    seen, cursor = [], "0"
    while page := await team.bo.get("S/events", cursor=cursor, prefix="job/", limit=137, wait=0):
        if not page["events"]:
            break
        seen += [event["key"] for event in page["events"]]
        cursor = page["cursor"]
        if len(seen) == 274:
            await server.kill()
            await server.start()
    assert seen == keys


async def test_a_list_and_its_cursor_miss_nothing_under_load(start):
    team = await Team.gather((await start(cache_bytes=20_000)).admin)
    writing = asyncio.gather(*(team.ana.put(f"S/entries/n/{n}", n) for n in range(200)))
    await team.bo.get("S/events", cursor=0, prefix="n/")
    page = await team.bo.get("S/entries", prefix="n/", limit=1000)
    await writing
    later = await team.bo.all_events("n/", page["cursor"])
    assert sorted(entry["value"] for entry in page["entries"] + later) == list(range(200))


async def test_a_watcher_far_behind_finds_a_rare_prefix_and_a_common_one(start):
    server = await start(cache_bytes=20_000)
    ana = (await Team.gather(server.admin)).ana
    await ana.put("S/entries/rare/a", 1)
    for batch in range(11):
        await ana.post("S/txn", {"writes": [{"key": f"n/{batch}/{n}", "value": 0} for n in range(1000)]})
        await ana.put("S/entries/rare/b", batch, headers={"If-Match": "*"})
    await ana.delete("S/entries/rare/a", headers={"If-Match": "*"})
    assert [event["value"] for event in await ana.all_events("rare/")] == [1, *range(11), None]
    page = await ana.get("S/events", cursor=0, prefix="rare/", limit=2)
    assert len(page["events"]) + len(await ana.all_events("rare/", page["cursor"])) == 13
    assert len(await ana.all_events("n/")) == 11_000


async def test_a_parked_watch_wakes_for_its_prefix_alone(team, server):
    watch = asyncio.create_task(team.bo.get("S/events", prefix="mine/"))
    await server.parked()
    await team.ana.put("S/entries/other", 1)
    await team.ana.put("S/entries/mine/a", 2)
    assert [event["key"] for event in (await watch)["events"]] == ["mine/a"]


async def test_a_wait_ends_empty_with_a_cursor(team):
    page = await team.bo.get("S/events", wait=0.05)
    await team.ana.put("S/entries/a", 1)
    assert page["events"] == []
    assert [event["key"] for event in await team.bo.all_events(cursor=page["cursor"])] == ["a"]


async def test_cursors_and_waits_are_checked(team):
    cursor = (await team.bo.get("S/entries"))["cursor"]
    revision = cursor.partition("-")[0]
    for wrong, refusal in [
        ("soon", (400, "bad_cursor")),
        (f"{revision}-{'0' * 12}", (410, "resync")),
        (f"9{cursor}", (410, "resync")),
    ]:
        assert (await team.bo.call("GET", "S/events", cursor=wrong)).refusal == refusal
    assert (await team.bo.call("GET", "S/events", wait=301)).refusal == (422, "wait_too_long")
    assert (await team.bo.call("GET", "S/events", wait="nan")).status == 422


async def test_a_watcher_that_vanishes_is_forgotten(team, server):
    before = len(server.node.board.watches)
    watch = asyncio.create_task(team.bo.get("S/events"))
    await server.parked(before + 1)
    watch.cancel()
    await eventually(lambda: len(server.node.board.watches) == before)


async def test_stopping_answers_parked_watches(team, server):
    watch = asyncio.create_task(team.bo.get("S/events", wait=300))
    await server.parked()
    await server.stop()
    assert (await watch)["events"] == []


async def test_accountable(team):
    bot = await team.bo.add_agent("bot")
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    headers = {"traceparent": f"00-{trace}-00f067aa0ba902b7-01", "Blackboard-Model": "small%20one"}
    await bot.post(
        "S/txn",
        {"checks": [{"key": "brief", "version": 1}], "writes": [{"key": "a", "value": 7}]},
        headers=headers,
    )
    (event,) = await team.ana.all_events("a")
    assert event.pop("time").endswith("Z") and event.pop("revision") > 0
    assert event == {
        "type": "entry.created",
        "space": "team",
        "key": "a",
        "version": 1,
        "value": 7,
        "inputs": [{"key": "brief", "version": 1}],
        "actor": "bot",
        "principal": "bo",
        "model": "small one",
        "action": "entries.txn",
        "trace_id": trace,
    }
