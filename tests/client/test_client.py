import asyncio
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from msgspec import Raw
from support.servers import eventually

from blackboard.board import leases
from blackboard.client import AsyncClient, Client, Problem, Write


@pytest.fixture
async def client(team):
    async with AsyncClient(team.ana.url, team.ana.token, space="team") as client:
        yield client


@pytest.mark.parametrize(
    "key", ["a/../b", "..", ".", "a//b/", "%2F", "a b+c?d#e&f", "笔记/😀", "tab\tand\nline"]
)
async def test_a_key_is_exact_text(client, key):
    await client.put(key, 1)
    assert (await client.get(key)).key == key
    assert key in [entry.key for entry in (await client.entries(key)).entries]
    await client.delete(key, version=1)
    assert await client.find(key) is None


async def test_values_are_exact_even_through_update(client):
    text = b'{"big":123456789012345678901234567890,"fine":0.1234567890123456789012,"huge":1E+400,"plain":0.1}'
    await client.put("k", Raw(text))
    assert bytes((await client.get("k")).json) == text
    await client.update("k", lambda value: value)
    entry = await client.get("k")
    assert (entry.version, bytes(entry.json)) == (2, text)
    assert entry.value["fine"] == Decimal("0.1234567890123456789012")
    assert type(entry.value["plain"]) is float


@pytest.mark.parametrize("value", [float("nan"), {"a": [float("inf")]}, [Decimal("NaN")]])
async def test_what_json_cannot_hold_is_refused(client, value):
    with pytest.raises(Problem):
        await client.put("k", value)
    assert await client.find("k") is None


async def test_a_refusal_is_raised_with_its_code_and_fields(client):
    await client.put("k", "first")
    with pytest.raises(Problem) as raised:
        await client.put("k", "second", version=7)
    assert (raised.value.status, raised.value.code) == (412, "version_conflict")
    assert raised.value.extra["current"]["value"] == "first"
    with pytest.raises(Problem) as raised:
        await client.using(space="another").find("k")
    assert raised.value.status in (403, 404)


async def test_racing_updates_lose_nothing(client):
    await asyncio.gather(*(client.update("count", lambda count: count + 1, default=0) for _ in range(25)))
    assert (await client.get("count")).value == 25


async def test_listing_pages_through_and_watching_goes_on_from_it(client):
    for start in (0, 750):
        await client.txn([Write(f"n/{number:04}", None) for number in range(start, start + 750)])
    listing = await client.entries("n/")
    assert len({entry.key for entry in listing.entries}) == 1500
    await client.txn([Write("n/0000", delete=True)], checks={"n/0000": 1})
    event = await anext(client.watch("n/", cursor=listing.cursor))
    assert (event.key, event.deleted) == ("n/0000", True)


async def test_the_trace_and_the_model_are_recorded(client):
    await client.using(trace_id="ab" * 16, model="模型 1%").put("k", 1)
    entry = await client.get("k")
    assert (entry.trace_id, entry.model) == ("ab" * 16, "模型 1%")


async def test_a_watch_and_a_write_outlast_a_restart(server, client):
    events = client.watch("w/", cursor="0")
    await client.put("w/1", 1)
    assert (await anext(events)).key == "w/1"
    second = asyncio.ensure_future(anext(events))
    await server.parked()
    await server.stop()
    writing = asyncio.create_task(client.put("w/2", 2))
    await server.start()
    assert (await second).revision == (await writing).revision
    await events.aclose()


async def test_the_blocking_client_is_shared_by_threads(team):
    def work():
        with Client(team.ana.url, team.ana.token, space="team") as client, ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda _: client.update("count", lambda count: count + 1, default=0), range(12)))
            # The function may use the client too.
            client.update("count", lambda count: count + len(client.entries("count").entries))
            with pytest.raises(Problem):
                client.get("absent")
            events = client.watch("count", cursor="0")
            return client.get("count").value, [next(events).value for _ in range(3)]

    assert await asyncio.to_thread(work) == (13, [1, 2, 3])


def test_the_blocking_client_has_every_call():
    calls = {name for name in dir(AsyncClient) if not name.startswith("_")}
    assert calls - set(dir(Client)) == {"over", "stream", "token"}


async def test_a_take_outlasts_its_lease_and_is_finished_by_leaving_the_block(server, client):
    board = server.node.board
    server.stop_clock()
    await client.put_tuple({"kind": "job", "size": 50})
    added = await client.put_tuple({"kind": "job", "size": 5})
    async with client.take({"kind": "job"}, where={"size": {"lt": 10}}, lease=0.3) as held:

        async def renewed():
            return (await board.row(leases.row_key(held.lease))).due > board.now + 0.2

        for _ in range(3):
            server.skip(0.2)
            await eventually(renewed)
        assert await client.read_tuple({"size": 5}, wait=0) is None
        held.result = held.value["size"] * 2
    assert (await client.get(added["key"].replace("_tuples/", "_results/"))).value == 10
    with pytest.raises(TimeoutError):
        async with client.take({"size": 5}, wait=0):
            pass


async def test_an_exception_puts_the_tuple_back(team):
    def work():
        with Client(team.ana.url, team.ana.token, space="team") as client:
            client.put_tuple({"kind": "job"})
            with pytest.raises(KeyError), client.take({"kind": "job"}) as held:
                held.value["absent"]
            with client.take({"kind": "job"}, wait=0) as again:
                assert again.key == held.key
            return client.read_tuple({"kind": "job"})

    assert await asyncio.to_thread(work) is None


async def test_a_lost_lease_is_an_error_and_not_a_finish(server, client):
    server.stop_clock()
    await client.put_tuple({"kind": "job"})
    with pytest.raises(Problem) as raised:
        async with client.take({"kind": "job"}, lease=0.1) as held:
            await client.request("POST", f"/v1/leases/{held.lease}/release", {})
            await eventually(lambda: held.lost)
    assert raised.value.code == "lease_lost"
    assert await client.read_tuple({"kind": "job"})
