import asyncio
import json
import random

import pytest
from support.servers import Server, eventually

from blackboard.board import Origin
from blackboard.board.tuplespace import tuples
from blackboard.board.tuplespace.seekers import Seekers
from blackboard.board.tuplespace.templates import Examined, Template, fields_of, terms


async def put(api, **value):
    return (await api.post("S/tuples", {"value": value}))["key"]


def take(api, template=None, **more):
    return api.post("S/tuples/take", {"template": template or {}, **more})


async def put_many(server, values):
    async def work(tx):
        for value in values:
            text = json.dumps(value).encode()
            await tuples.put(tx, "team", text, terms(fields_of(text)))

    await server.node.board.write(Origin.of_server("test"), work)


async def test_a_tuple_is_read_taken_and_finished(team):
    key = await put(team.ana, kind="job", n=1)
    assert (await team.bo.post("S/tuples/read", {"template": {"kind": "job"}}))["key"] == key
    taken = await take(team.bo, {"kind": "job"})
    assert (taken["key"], taken["value"]) == (key, {"kind": "job", "n": 1})
    for how in ("read", "take"):
        assert (await team.ana.call("POST", f"S/tuples/{how}", {"template": {}})).status == 204
    await team.bo.post(f"/v1/leases/{taken['lease']}/ack", {"result": {"sum": 3}})
    assert (await team.bo.call("POST", f"/v1/leases/{taken['lease']}/ack")).status == 409
    assert [e["type"] for e in await team.ana.all_events("_tuples/")] == ["tuple.put", "tuple.finished"]
    assert (await team.ana.get(f"S/entries/{key.replace('_tuples', '_results')}"))["value"] == {"sum": 3}


@pytest.mark.parametrize(
    ("stored", "wanted", "equal"),
    [
        ("1", "1.0", True),
        ("100", "1e2", True),
        ("-0.0", "0", True),
        ('"é"', '"\\u00e9"', True),
        ('{"a": [1, {}], "b": null}', '{"b":null,"a":[1.00,{}]}', True),
        ("1", "true", False),
        ("0", "false", False),
        ("[1]", "[true]", False),
        ("1", '"1"', False),
        ("null", '"None"', False),
        ("18446744073709551616", "18446744073709551617", False),
        ("0.1", "0.10000000000000000000000000000000001", False),
        ("1e400", "1e401", False),
        ('{"a": 1, "b": 2}', '{"a": 1}', False),
        ("5", '{"gt": 1}', False),
    ],
)
def test_equal_means_equal_as_json(stored, wanted, equal):
    template = Template(fields_of(f'{{"x": {wanted}}}'), {})
    assert template.matches(Examined(f'{{"x": {stored}}}')) == equal
    assert not template.matches(Examined(f'{{"y": {stored}}}'))


async def test_a_tuple_comes_back_exactly(team):
    value = b'{"n": 123456789012345678901234567890.10, "t": "\\u0000\\ud83d\\ude00", "e": 1E400}'
    await team.ana.post("S/tuples", b'{"value": %s}' % value)
    for how in ("read", "take"):
        assert value in (await team.bo.call("POST", f"S/tuples/{how}", b'{"template": {"e": 10e399}}')).body


def passes(value, name, bound):
    same = [type(value) is type(each) and value == each for each in (bound if name == "in" else [bound])]
    if name in ("in", "ne"):
        return any(same) == (name == "in")
    if type(value) is not type(bound):
        return False
    if name == "prefix":
        return value.startswith(bound)
    return {"gt": value > bound, "gte": value >= bound, "lt": value < bound, "lte": value <= bound}[name]


async def test_the_index_finds_what_a_scan_would(server, team):
    chance = random.Random(7)
    texts = ["", "a", "ab", "b", "续", "x" * 40 + "a", "x" * 40 + "b"]
    numbers = [*range(-20, 20), 2**70, 2**70 + 1]
    pools = {"a": [0, 1], "b": [0, 1, 2, True, None, [1], {"k": 2}], "n": numbers, "t": texts}

    def some(share):
        return {name: chance.choice(pool) for name, pool in pools.items() if chance.random() < share}

    free = []
    for turn in range(200):
        if turn % 50 == 0:
            added = [some(0.9) | {"id": turn * 1000 + n} for n in range(200)]
            await put_many(server, added)
            free += added
        template, where = some(0.45), {}
        if chance.random() < 0.5:
            names = chance.sample(["gt", "gte", "lt", "lte", "ne"], 2)
            where["n"] = {name: chance.choice(numbers) for name in names}
        if chance.random() < 0.4:
            where["t"] = {chance.choice(["gt", "gte", "lt", "lte", "ne", "prefix"]): chance.choice(texts)}
        if chance.random() < 0.2:
            where["b"] = chance.choice(
                [{"in": chance.sample(pools["b"], 2)}, {"ne": chance.choice(pools["b"])}]
            )
        tests = [(field, "in", [value]) for field, value in template.items()]
        tests += [(field, name, bound) for field, given in where.items() for name, bound in given.items()]
        for _ in range(2):
            matching = (v for v in free if all(f in v and passes(v[f], *test) for f, *test in tests))
            expected = next(matching, None)
            taken = await take(team.bo, template, where=where, lease=600)
            assert (taken and taken["value"]) == expected, (template, where)
            free = [value for value in free if value is not expected]


async def test_a_take_reads_few_rows_among_many_that_do_not_match(server, team, monkeypatch):
    await put_many(server, [{"kind": "job", "lang": "go", "size": n} for n in range(3000)])
    read, scan = [], server.node.board.store.scan_rows

    async def counting(keys, limit):
        rows = await scan(keys, limit)
        read.extend(rows)
        return rows

    monkeypatch.setattr(server.node.board.store, "scan_rows", counting)
    for template, where in [({"kind": "job", "lang": "py"}, {}), ({"kind": "job"}, {"size": {"lt": 0}})]:
        key = await put(team.ana, kind="job", lang="py", size=-1)
        assert (await take(team.bo, template, where=where))["key"] == key
    assert len(read) < 50


async def test_takers_are_served_in_order_of_arrival(server, team):
    takers = []
    for n in range(6):
        template = [{}, {"kind": "job"}, {"kind": "job", "lang": "py"}][n % 3]
        takers.append(asyncio.create_task(take(team.bo, template, wait=20)))
        await server.parked(n + 1)
    other = asyncio.create_task(take(team.bo, {"kind": "other"}, wait=20))
    reader = asyncio.create_task(team.bo.post("S/tuples/read", {"template": {"n": 0}, "wait": 20}))
    await server.parked(8)
    await put_many(server, [{"kind": "job", "lang": "py", "n": n} for n in range(6)])
    assert await take(team.ana) is None
    assert [(await taker)["value"]["n"] for taker in takers] == list(range(6))
    assert (await reader)["value"]["n"] == 0
    assert not other.done()
    other.cancel()


async def test_taken_once(server, team, database, http, tmp_path):
    nodes = [server] + ([await Server(http, tmp_path / "data", database).start()] if database else [])
    finished = []

    async def work(api):
        while len(finished) < 120:
            if taken := await take(api, {"kind": "job"}, wait=0.2):
                await api.post(f"/v1/leases/{taken['lease']}/ack")
                finished.append(taken["value"]["n"])

    try:
        await put_many(server, [{"kind": "job", "n": n} for n in range(60)])
        await asyncio.gather(
            *(work(team.bo.at(nodes[n % len(nodes)].url)) for n in range(12)),
            *(put(team.ana, kind="job", n=n) for n in range(60, 120)),
        )
    finally:
        await nodes[-1].stop()
    assert sorted(finished) == list(range(120))


async def test_a_lapsed_lease_has_one_successor_and_a_repeat_gets_the_same_lease(team, server):
    await put(team.ana, kind="job")
    old = await take(team.ana, lease=60)
    body = {"template": {}, "wait": 60}
    racing = {
        asyncio.create_task(team.bo.post("S/tuples/take", body, headers={"Idempotency-Key": key})): key
        for key in "ab"
    }
    server.skip(60)
    (winner,), (loser,) = await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
    key, won = racing[winner], winner.result()
    await put(team.ana, kind="consolation")
    assert (won["key"], (await loser)["value"]) == (old["key"], {"kind": "consolation"})
    for how in ("ack", "renew", "release"):
        assert (await team.ana.call("POST", f"/v1/leases/{old['lease']}/{how}")).refusal == (
            409,
            "lease_lost",
        )
    assert await team.bo.post("S/tuples/take", body, headers={"Idempotency-Key": key}) == won
    await put(team.ana, kind="second")
    assert await team.bo.post("S/tuples/take", body, headers={"Idempotency-Key": key}) == won
    assert (await take(team.ana))["value"] == {"kind": "second"}


async def test_a_taker_that_disconnects_loses_nothing(server, team):
    gone = asyncio.create_task(take(team.bo, wait=20))
    await server.parked()
    gone.cancel()
    await eventually(lambda: not server.node.board.watches)
    key = await put(team.ana, kind="job")

    # This one leaves at the worst moment: after its take is staged, and before it is committed.
    leaving = asyncio.create_task(take(team.bo, lease=600))

    async def leave(tx, events):
        if events[0].type == "tuple.taken" and not leaving.done():
            leaving.cancel()
            await eventually(lambda: not server.node.board.watches)
            left.set()

    left = asyncio.Event()
    server.node.board.triggers.append(leave)
    await left.wait()
    assert leaving.cancelled()
    assert (await take(team.ana, wait=20))["key"] == key


async def test_a_tuple_that_was_promised_and_not_taken_is_found_again(server, team):
    keys = [await put(team.ana, n=n) for n in range(3)]
    seekers = server.node.part(Seekers)
    with seekers.join("team", Template({}, {}), takes=True) as slow:
        await seekers.search(slow)
        assert (await take(team.bo))["key"] == keys[1]
        assert (await team.bo.post("S/tuples/read", {}))["key"] == keys[0]
    assert (await take(team.bo))["key"] == keys[0]


async def test_a_revoked_taker_is_passed_over(server, team):
    agent = await team.bo.add_agent("worker")
    parked = asyncio.create_task(agent.call("POST", "S/tuples/take", {"wait": 20}))
    await server.parked()
    await team.bo.delete(f"/v1/tokens/{agent.token_id}")
    key = await put(team.ana, kind="job")
    assert (await parked).status == 401
    assert (await take(team.ana))["key"] == key


async def test_a_lease_outlasts_a_restart(server, team):
    await put(team.ana, n=1)
    await put(team.ana, n=2)
    held = await take(team.bo)
    await server.restart()
    assert (await take(team.ana))["value"] == {"n": 2}
    await team.bo.post(f"/v1/leases/{held['lease']}/release")
    assert (await take(team.ana))["key"] == held["key"]


async def test_a_tuple_that_keeps_failing_goes_to_the_person_who_put_it(team):
    key = await put(await team.bo.add_agent("planner"), kind="poison")

    async def fail_until_set_aside(body):
        count = 0
        while taken := await take(team.ana):
            await team.ana.post(f"/v1/leases/{taken['lease']}/release", body)
            count += 1
        (escalation,) = (await team.bo.get("/v1/escalations"))["escalations"]
        return count, escalation

    count, escalation = await fail_until_set_aside({"error": "out of memory"})
    assert (count, escalation["question"]) == (5, key)
    assert "poison" in escalation["text"] and "out of memory" in escalation["reason"]
    await team.bo.post(f"/v1/escalations/{escalation['id']}/ruling", {"answer": "retry"})
    count, escalation = await fail_until_set_aside({})
    assert count == 20
    await team.bo.post(f"/v1/escalations/{escalation['id']}/ruling", {"answer": "discard"})
    assert (await team.bo.get("S/entries", prefix="_tuples/"))["entries"] == []


async def test_refusals(team):
    limited = await team.ana.add_agent("scribe", prefixes=["notes/"])
    reader = await team.ana.add_agent("reader", actions=["read"])
    for api, path, body, refusal in [
        (team.outsider, "S/tuples/take", {}, (403, "not_a_member")),
        (limited, "S/tuples/take", {}, (403, "outside_prefixes")),
        (limited, "S/tuples", {"value": {}}, (403, "outside_prefixes")),
        (reader, "S/tuples/take", {}, (403, "action_not_granted")),
        (team.ana, "S/tuples", {"value": [1]}, (422, "invalid_request")),
        (team.ana, "S/tuples", {"value": {str(n): n for n in range(129)}}, (422, "too_many_fields")),
        (team.ana, "S/tuples", b'{"value": {"n": 1e99999999999999999999}}', (422, "bad_number")),
        (team.ana, "S/tuples/take", {"where": {"n": {">": 1}}}, (422, "bad_comparison")),
        (team.ana, "S/tuples/take", {"where": {"n": {"gt": 1, "lt": "z"}}}, (422, "bad_comparison")),
        (team.ana, "S/tuples/take", {"where": {"n": {"gt": True}}}, (422, "bad_comparison")),
        (team.ana, "S/tuples/take", {"wait": 301}, (422, "wait_too_long")),
    ]:
        assert (await api.call("POST", path, body)).refusal == refusal, body
