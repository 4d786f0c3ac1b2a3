import asyncio
import random
from hashlib import sha256
from pathlib import Path

import pytest
from support.api import Team
from support.s3 import s3_server
from support.servers import Server, command, eventually

from blackboard.client import AsyncClient, Problem

LARGE = random.Random(1).randbytes(6_000_000)


def objects(server):
    return [path for path in Path(server.options.settings.files).glob("*") if "marker" not in path.name]


async def test_a_file_is_stored_fetched_versioned_and_cited(team):
    path = "S/files/data/%E5%9B%BE%201.bin"
    stored = await team.ana.put(path, LARGE)
    assert (stored["size"], stored["sha256"]) == (len(LARGE), sha256(LARGE).hexdigest())
    assert (await team.ana.call("PUT", path, b"")).refusal == (428, "version_required")
    await team.ana.put(path, b"<script>", headers={"If-Match": '"1"', "Content-Type": "text/html"})
    page = await team.bo.call("GET", path)
    assert (page.body, page.headers["Content-Type"]) == (b"<script>", "text/html")
    assert page.headers["Content-Disposition"].startswith("attachment")
    assert (await team.bo.call("GET", path, version=1)).body == LARGE
    for span, part in [("10-19", LARGE[10:20]), ("-7", LARGE[-7:]), ("5999990-", LARGE[5999990:])]:
        reply = await team.bo.call("GET", path, version=1, headers={"Range": f"bytes={span}"})
        assert (reply.status, reply.body) == (206, part)
    await team.ana.put("S/files/empty", b"")
    assert (await team.bo.call("GET", "S/files/empty")).body == b""

    agent = await team.ana.add_agent("checker")
    await team.ana.ask("q", ["checker"])
    assert (await agent.opine("q", "yes", evidence=[{"key": stored["key"], "version": 1}])).status == 200


async def test_a_file_is_reached_only_through_its_own_entry(team):
    await team.ana.put("S/files/hr/pay", b"figures")
    entry = await team.ana.get("S/entries/hr/pay")
    agent = await team.ana.add_agent("scribe", prefixes=["notes/"])
    await agent.put("S/entries/notes/forged", entry["value"] | {"file": entry["file"]})
    assert (await agent.call("GET", "S/files/notes/forged")).status == 404
    assert (await agent.call("GET", "S/files/hr/pay")).status == 403
    assert (await team.outsider.call("GET", "S/files/hr/pay")).status == 403


async def test_uploads_that_fail_or_repeat_leave_nothing_behind(start, http, tmp_path):
    server = await start(max_file_bytes=7_000_000, files=str(tmp_path / "files"))
    admin, once = server.admin, {"Idempotency-Key": "k"}
    await admin.post("/v1/spaces", {"name": "team"})
    first = await admin.put("S/files/a", b"one", headers=once)
    assert await admin.put("S/files/a", b"one", headers=once) == first
    assert (await admin.call("PUT", "S/files/a", b"two", headers=once)).refusal == (
        422,
        "idempotency_key_reused",
    )

    async def upload(*chunks, then=None):
        async def body():
            for chunk in chunks:
                yield chunk
            await (then or asyncio.sleep(0))

        url, headers = f"{server.url}/v1/spaces/team/files/b", {"Authorization": f"Bearer {admin.token}"}
        async with http.put(url, data=body(), headers=headers) as response:
            return response.status

    assert await upload(LARGE, LARGE) == 413
    leaving = asyncio.create_task(upload(LARGE, then=asyncio.Future()))
    await eventually(lambda: any(path.stat().st_size > 3 for path in objects(server)))
    leaving.cancel()
    await eventually(lambda: len(objects(server)) == 1)
    assert (await admin.call("GET", "S/files/b")).status == 404


async def test_the_client_and_the_commands(start, tmp_path):
    server = await start(files=str(tmp_path / "files"))
    team = await Team.gather(server.admin)
    source, copy = tmp_path / "report.pdf", tmp_path / "copy.pdf"
    source.write_bytes(LARGE)
    variables = {"BLACKBOARD_URL": server.url, "BLACKBOARD_TOKEN": team.bo.token, "BLACKBOARD_SPACE": "team"}
    assert (await command("upload", "report", source, **variables))[0] == 0
    assert (await command("download", "report", copy, **variables))[0] == 0
    assert copy.read_bytes() == LARGE
    objects(server)[0].write_bytes(bytes(len(LARGE)))
    async with AsyncClient(server.url, team.bo.token, space="team") as client:
        assert (await client.get("report")).value["media_type"] == "application/pdf"
        with pytest.raises(Problem, match="not as it was stored"):
            await client.get_file("report", copy)
        assert (await client.put_file("report", b"new", version=1)).cite().version == 2
    assert copy.read_bytes() == LARGE


async def test_nodes_that_share_only_a_database_share_their_files(http, tmp_path, postgres):
    nodes = [await Server(http, tmp_path / name, postgres, max_file_bytes=2**22).start() for name in "ab"]
    try:
        first, second = (each.admin for each in nodes)
        await first.post("/v1/spaces", {"name": "team"})
        await first.put("S/files/a", content := LARGE[: 2**21])
        assert (await second.call("GET", "S/files/a")).body == content
        for start, end in [(2**20 - 1, 2**20), (5, 2**20 - 1), (2**20, 2**21 - 1)]:
            part = await second.call("GET", "S/files/a", headers={"Range": f"bytes={start}-{end}"})
            assert part.body == content[start : end + 1]

        async def too_long():
            yield LARGE

        url, headers = f"{first.url}/v1/spaces/team/files/b", {"Authorization": f"Bearer {first.token}"}
        async with http.put(url, data=too_long(), headers=headers) as response:
            assert response.status == 413
        kept = await nodes[0].node.board.store.fetch("SELECT DISTINCT name FROM file_chunks")
        assert len([name for (name,) in kept if "marker" not in name]) == 1
    finally:
        for each in nodes:
            await each.stop()


async def test_start_up_checks_that_nodes_share_their_storage(http, tmp_path, postgres):
    def node(name, **settings):
        return Server(http, tmp_path / name, postgres, **settings)

    shared = str(tmp_path / "shared")
    nodes = [await node("early").start(), *[await node(name, files=shared).start() for name in "ab"]]
    try:
        early, first, second = (each.admin for each in nodes)
        await first.post("/v1/spaces", {"name": "team"})
        await first.put("S/files/a", b"content")
        assert (await second.call("GET", "S/files/a")).body == b"content"
        assert (await early.call("PUT", "S/files/b", b"lost?")).refusal == (409, "files_not_shared")

        for files in (str(tmp_path / "own"), ""):
            nodes.append(node("c", files=files))
            with pytest.raises(Problem, match="is not the one that this board's other servers use"):
                await nodes[-1].start()
    finally:
        for each in nodes:
            await each.stop()


async def test_a_real_s3_server(http, tmp_path, monkeypatch):
    with s3_server(tmp_path / "s3") as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        server = await Server(http, tmp_path / "data", files="s3://board/files").start()
        try:
            admin = server.admin
            await admin.post("/v1/spaces", {"name": "team"})
            await admin.put("S/files/large", LARGE)
            await admin.put("S/files/secret", b"the password is hunter-2000")
            assert (await admin.call("GET", "S/files/large")).body == LARGE
            assert (await admin.call("GET", "S/files/large", headers={"Range": "bytes=5-9"})).body == LARGE[
                5:10
            ]
            assert len((await admin.post("/v1/erasures", {"text": "hunter-2000"}))["files"]) == 1
            assert len((await admin.call("GET", "/v1/backup")).body) > len(LARGE)
            assert not (tmp_path / "data" / "files").exists()
        finally:
            await server.stop()
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with pytest.raises(Problem, match="file storage"):
            await Server(http, tmp_path / "data", files="s3://board/files").start()
