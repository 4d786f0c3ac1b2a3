import asyncio
import gzip
import itertools

from support.api import Team
from support.servers import ADMIN_TOKEN, Server, command, eventually
from support.tampering import run_sql

ANY = {"If-Match": "*"}


async def fill(team):
    await team.ana.put("S/entries/exact", b'{"n": 1.10, "t": "\\u0000"}')
    await team.ana.put("S/files/report", b"%PDF" * 400_000)
    await team.ana.put("S/files/empty", b"")
    await team.ana.post("S/memory", {"text": "zebras are striped", "tier": "project"})
    for n in range(2):
        await team.ana.post("S/tuples", {"value": {"n": n}})
    await team.ana.put("S/entries/pasted", "the password is hunter-2000")
    await team.admin.post("/v1/erasures", {"text": "hunter-2000"})
    return await team.bo.post("S/tuples/take", {"lease": 600})


async def check_filled(team, url, held):
    bo = team.bo.at(url)
    assert b'{"n": 1.10, "t": "\\u0000"}' in (await bo.call("GET", "S/entries/exact")).body
    assert (await bo.call("GET", "S/files/report")).body == b"%PDF" * 400_000
    assert (await bo.call("GET", "S/files/empty")).status == 200
    assert len((await bo.post("S/memory/search", {"query": "zebras"}))["results"]) == 1
    assert (await bo.post("S/tuples/take", {}))["value"] == {"n": 1}
    await bo.post(f"/v1/leases/{held['lease']}/ack")
    assert (await team.admin.at(url).get("/v1/verification"))["ok"]


async def test_backup_and_restore_while_serving(spawn, tmp_path):
    server = await spawn()
    team, file = await Team.gather(server.admin), tmp_path / "board.backup"
    held = await fill(team)
    past = (await team.bo.get("S/entries"))["cursor"]
    variables = {"BLACKBOARD_URL": server.url, "BLACKBOARD_TOKEN": ADMIN_TOKEN}

    saving = asyncio.create_task(command("backup", file, **variables))
    for n in itertools.takewhile(lambda _: not saving.done(), itertools.count()):
        pair = [{"key": key, "value": n, "if_version": "*"} for key in ("left", "right")]
        await team.ana.post("S/txn", {"writes": pair})
    assert (await saving)[0] == 0 and file.stat().st_mode & 0o077 == 0
    await team.ana.put("S/files/lost", b"after the backup")
    await team.ana.post("S/memory", {"text": "zebras are lost", "tier": "project"})
    await team.bo.post("S/memory/search", {"query": "zebras"})
    future = (await team.bo.get("S/entries"))["cursor"]

    code, _, err = await command("restore", file, **variables)
    assert code == 1 and "--replace" in err
    code, out, err = await command("restore", file, "--replace", **variables)
    assert code == 0 and "2 files" in out, err
    assert (await team.bo.call("GET", "S/files/lost")).status == 404
    assert not any(path.read_bytes() == b"after the backup" for path in server.data.glob("files/*"))
    left, right = [(await team.bo.get(f"S/entries/{key}"))["value"] for key in ("left", "right")]
    assert left == right
    await check_filled(team, server.url, held)
    assert (await team.bo.get("S/events", cursor=past, wait=0))["events"]

    # Even once the log has grown past the revision that the lost cursor names.
    assert (await team.bo.call("GET", "S/events", cursor=future, wait=0)).refusal == (410, "resync")
    while int((await team.bo.get("S/entries"))["cursor"].split("-")[0]) <= int(future.split("-")[0]):
        await team.ana.post(
            "S/txn", {"writes": [{"key": str(n), "value": 0, "if_version": "*"} for n in range(500)]}
        )
    assert (await team.bo.call("GET", "S/events", cursor=future, wait=0)).refusal == (410, "resync")


async def test_a_backup_of_either_store_restores_into_a_new_folder(server, team, tmp_path, http, database):
    held, file = await fill(team), tmp_path / "board.backup"
    await server.stop()
    place = ["--data", server.options.data, *(["--database", database] if database else [])]
    assert (await command("backup", file, *place))[0] == 0
    assert (await command("restore", file, "--data", tmp_path / "new", "--keep-tokens"))[0] == 0
    restored = await Server(http, tmp_path / "new").start()
    try:
        await check_filled(team, restored.url, held)
    finally:
        await restored.stop()


async def test_a_damaged_backup_changes_nothing(server, team):
    await team.ana.put("S/files/report", b"the figures")
    whole = (await team.admin.call("GET", "/v1/backup")).body
    await team.ana.put("S/entries/later", 1)
    plain = gzip.decompress(whole)
    for content, code in [
        (b"", "bad_backup"),
        (b"not a backup", "bad_backup"),
        (whole[:-4], "bad_backup"),
        (whole[:200] + bytes([whole[200] ^ 1]) + whole[201:], "bad_backup"),
        (gzip.compress(plain[:-13]), "bad_backup"),
        (gzip.compress(plain.replace(b"Monday", b"Friday")), "backup_has_faults"),
        (gzip.compress(plain.replace(b"the figures", b"new figures")), "backup_has_faults"),
    ]:
        assert (await team.admin.call("POST", "/v1/restore", content, replace="true")).refusal == (422, code)
    assert await team.ana.get("S/entries/later")
    for method, path in [("GET", "/v1/backup"), ("POST", "/v1/restore")]:
        assert (await team.ana.call(method, path)).refusal == (403, "admin_only")


async def test_a_board_with_a_fault_is_still_saved_and_says_so(server, team, tmp_path):
    await run_sql(server, "UPDATE events SET actor = 'bo' WHERE key = 'brief'")
    code, out, _ = await command("backup", tmp_path / "saved", "--url", server.url, "--token", ADMIN_TOKEN)
    assert code == 1 and "was altered" in out and (tmp_path / "saved").exists()


async def test_copying_sqlite_to_postgresql(http, tmp_path, postgres):
    data = tmp_path / "data"
    server = await Server(http, data).start()
    team = await Team.gather(server.admin)
    held = await fill(team)
    history, cursor = await team.bo.all_events(), (await team.bo.get("S/entries"))["cursor"]
    head = (await team.admin.get("/v1/verification"))["head"]
    arguments = "copy", "--data", data, "--database", postgres
    assert "Stop it" in (await command(*arguments))[2]
    await server.stop()
    code, out, err = await command(*arguments)
    assert code == 0 and head in out, err
    code, _, err = await command("put", "late", 1, "--data", data)
    assert code == 1 and "has moved to PostgreSQL" in err

    moved = await Server(http, data, postgres).start()
    try:
        assert await team.bo.at(moved.url).all_events() == history
        assert await team.bo.at(moved.url).all_events(cursor=cursor) == []
        await check_filled(team, moved.url, held)
    finally:
        await moved.stop()


async def test_every_node_starts_afresh_after_a_restore(http, tmp_path, postgres):
    nodes = [await Server(http, tmp_path, postgres).start() for _ in range(2)]
    try:
        admin = nodes[0].admin
        backup = (await admin.call("GET", "/v1/backup")).body
        await admin.post("/v1/spaces", {"name": "team"})
        await nodes[1].admin.put("S/entries/lost", 1)
        await admin.post("/v1/restore", backup, replace="true")
        assert (await nodes[1].admin.call("GET", "S/entries/lost")).refusal == (503, "restarting")
        await eventually(lambda: all(node.node.board.superseded.is_set() for node in nodes))
    finally:
        for node in nodes:
            await node.stop()
