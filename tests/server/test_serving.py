import asyncio
import itertools
import stat

import aiohttp
import apsw
import pytest
from support.api import Team
from support.servers import command

from blackboard.errors import Problem
from blackboard.server.node import Options
from blackboard.server.running import running


async def test_durable(spawn):
    """Every write that was acknowledged before a kill -9 under load is there after it."""
    server = await spawn()
    ana = (await Team.gather(server.admin)).ana
    acknowledged, numbers, loaded = set(), itertools.count(), asyncio.Event()

    async def write():
        with pytest.raises(aiohttp.ClientError):
            for number in numbers:
                await ana.put(f"S/entries/n/{number}", number)
                acknowledged.add(number)
                if len(acknowledged) > 500:
                    loaded.set()

    writers = asyncio.gather(*(write() for _ in range(16)))
    await loaded.wait()
    await server.kill()
    await writers
    await server.start()
    assert acknowledged <= {event["value"] for event in await ana.all_events("n/")}


async def test_a_second_server_on_a_folder_is_refused(tmp_path):
    async with running(Options(data=tmp_path, port=0, agents=False)):
        code, _, error = await command("serve", "--data", tmp_path, "--port", 0)
    assert code == 1 and "Another server is already using" in error and "Traceback" not in error


async def test_the_admin_token_is_private_and_lasts(tmp_path):
    options = Options(data=tmp_path, port=0, agents=False)
    async with running(options) as node:
        token = node.admin_token
    async with running(options) as node:
        assert (await node.admit(token)).admin
    assert (tmp_path / "admin.token").read_text().strip() == token
    for name in ("admin.token", "board.sqlite"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    assert token.encode() not in (tmp_path / "board.sqlite").read_bytes()

    options.admin_token = "another"
    async with running(options) as node:
        with pytest.raises(Problem, match="revoked"):
            await node.admit(token)


async def test_a_later_format_is_refused(tmp_path):
    apsw.Connection(str(tmp_path / "board.sqlite")).pragma("user_version", 99)
    with pytest.raises(Problem, match="format 99"):
        async with running(Options(data=tmp_path, port=0)):
            pass


async def test_the_openapi_document_lists_every_operation(server):
    server.admin.token = None
    document = await server.admin.get("/openapi.json")
    described = {
        operation["operationId"] for path in document["paths"].values() for operation in path.values()
    }
    assert described == set(server.node.catalogue.operations)


async def test_wrong_paths_and_parameters_are_problems(team):
    assert (await team.ana.call("GET", "/v2")).refusal == (404, "no_such_path")
    reply = await team.ana.call("POST", "S/entries/a", 1)
    assert reply.status == 405 and "PUT" in reply.headers["Allow"]
    reply = await team.ana.call("GET", "S/entries", prefx="a")
    assert reply.headers["Content-Type"] == "application/problem+json" and "prefx" in reply.json["detail"]
