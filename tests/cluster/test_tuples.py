"""Taken once, with takers on different nodes."""

import asyncio


async def test_racing_takers_on_two_nodes_get_each_tuple_once(team, near, far):
    apis = [team.ana, team.bo.at(far.url)]
    takes = asyncio.gather(*(apis[n % 2].post("S/tuples/take", {"wait": 60}) for n in range(20)))
    await asyncio.gather(near.parked(10), far.parked(10))
    await asyncio.gather(*(apis[n % 2].post("S/tuples", {"value": {"n": n}}) for n in range(20)))
    assert sorted(taken["value"]["n"] for taken in await takes) == list(range(20))


async def test_two_nodes_empty_one_queue_oldest_first_and_then_wait_for_more(team, near, far):
    apis, wanted = [team.ana, team.bo.at(far.url)], {"template": {"kind": "job"}}
    for n in range(60):
        await team.ana.post("S/tuples", {"value": {"kind": "job" if n % 6 else "other", "n": n}})
    jobs = [n for n in range(60) if n % 6]
    for start in range(0, len(jobs), 10):
        wave = await asyncio.gather(*(apis[n % 2].post("S/tuples/take", wanted) for n in range(10)))
        assert sorted(taken["value"]["n"] for taken in wave) == jobs[start : start + 10]
    late = asyncio.gather(*(api.post("S/tuples/take", wanted | {"wait": 60}) for api in apis))
    await asyncio.gather(near.parked(), far.parked())
    for n in (60, 61):
        await team.ana.post("S/tuples", {"value": {"kind": "job", "n": n}})
    assert sorted(taken["value"]["n"] for taken in await late) == [60, 61]


async def test_a_lease_outlives_its_node_and_runs_out_once(team, near, far, join):
    third = await join()
    for name in ("kept", "lapsed"):
        await team.ana.post("S/tuples", {"value": {"name": name}})
    kept = await team.ana.post("S/tuples/take", {"lease": 600})
    lapsed = await team.ana.post("S/tuples/take", {"lease": 60})
    await near.stop()
    for node in (far, third):
        node.skip(60)

    there = team.ana.at(far.url)
    await there.post(f"/v1/leases/{kept['lease']}/ack", {})
    assert (await there.post("S/tuples/take", {"wait": 20}))["key"] == lapsed["key"]
    assert (await there.call("POST", f"/v1/leases/{lapsed['lease']}/ack", {})).refusal == (409, "lease_lost")
    assert [event["type"] for event in await there.all_events(lapsed["key"])] == [
        "tuple.put",
        "tuple.returned",
    ]
