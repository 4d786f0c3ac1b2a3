"""Text and sizes that a database may choke on get the same answers on either store."""

import asyncio
import random
import re
from functools import partial

import pytest

from blackboard.board import Origin

LONG = random.Random(1).randbytes(1600).hex()


async def test_no_long_name_in_a_path_fails_the_server(server, team, caplog):
    agent = await team.ana.add_agent("scout")
    for operation in server.node.catalogue.operations.values():
        if "{" not in operation.path:
            continue
        for path in {operation.path, operation.path.replace("{space}", "team")}:
            for caller in (team.admin, agent):
                body = {} if operation.method == "GET" else {"body": {}}
                odd = re.sub(r"\{.*?\}", LONG, path)
                wait = (
                    {"wait": 0} if operation.method == "GET" and "wait" in operation.parameter_names else {}
                )
                reply = await caller.call(operation.method, odd, **body, **wait)
                assert reply.status < 500, (operation.name, reply.body)
    await server.node.board.flush()
    assert "commit failed" not in caplog.text


async def test_a_model_s_name_that_cannot_be_stored_is_refused(team):
    agent = await team.ana.add_agent("scout")
    await team.ana.ask("q", ["scout"])
    assert (await agent.opine("q", "yes", model="a\0b")).status == 422
    assert (await agent.call("PUT", "S/entries/n", 1, headers={"Blackboard-Model": "a%00b"})).status == 400


@pytest.mark.parametrize("key", ["a\0b", LONG], ids=["nul", "long"])
async def test_a_key_that_cannot_be_stored_fails_its_own_write_alone(server, key):
    async def entry(key, tx):
        await tx.put("team", key, 1, type="test")

    async def row(key, tx):
        await tx.row(key)
        tx.set_row(key)

    writes = [partial(entry, "before"), partial(entry, key), partial(row, key), partial(row, "after")]
    results = await asyncio.gather(
        *(server.node.board.write(Origin.of_server("test"), work) for work in writes), return_exceptions=True
    )
    assert [result and result.code for result in results] == [None, "bad_key", "bad_key", None]


async def test_a_page_ends_at_its_size(start):
    admin = (await start(page_bytes=250)).admin
    await admin.post("/v1/spaces", {"name": "team"})
    await admin.post("S/txn", {"writes": [{"key": f"n/{n}", "value": "x" * 98} for n in range(7)]})
    sizes, after = [], ""
    while after is not None:
        page = await admin.get("S/entries", after=after)
        sizes, after = [*sizes, len(page["entries"])], page["next"]
    assert sizes == [3, 3, 1]


async def test_a_transaction_of_many_megabytes_is_whole(team, server):
    writes = [{"key": f"n/{n:02}", "value": chr(97 + n) * 1_000_000} for n in range(12)]
    await team.ana.post("S/txn", {"writes": writes})
    await server.restart()
    assert [{"key": e["key"], "value": e["value"]} for e in await team.ana.all_events("n/")] == writes
