"""A restore over a board does not bring back what was taken away for safety."""

import gzip
from functools import partial

import pytest
from support.api import Team
from support.servers import Server, command, eventually
from support.tasks import do, inbox, rule_on_only, step, submit, take, worker

from blackboard.board.content.files import UNFINISHED, stored_objects
from blackboard.board.history.archive import unpacked
from blackboard.board.history.restoring import restore
from blackboard.errors import Problem
from blackboard.server.operations.files import Storage
from blackboard.server.restoring import Access


async def status_once_back(api, path="S/entries/brief"):
    async def answer():
        try:
            status = (await api.call("GET", path)).status
        except OSError:
            return None
        return status != 503 and status

    return await eventually(answer)


async def test_rights_that_were_withdrawn_stay_withdrawn(spawn):
    team = await Team.gather((await spawn()).admin)
    leaked, sound = await team.ana.add_agent("leaked"), await team.ana.add_agent("sound")
    backup = (await team.admin.call("GET", "/v1/backup")).body
    await team.ana.delete(f"/v1/tokens/{leaked.token_id}")
    await team.ana.delete("S/members/bo")
    await team.admin.delete("/v1/users/outsider")
    await team.ana.delete("S/entries/brief", headers={"If-Match": "*"})
    for _ in range(2):
        await team.admin.post("/v1/restore", backup, replace="true")
        statuses = [await status_once_back(api) for api in (sound, leaked, team.bo, team.outsider)]
        assert statuses == [200, 401, 403, 401]
    assert (await team.admin.get("/v1/verification"))["ok"]


async def test_a_backup_that_holds_an_erased_secret_is_refused(spawn):
    team = await Team.gather((await spawn()).admin)
    clean = (await team.admin.call("GET", "/v1/backup")).body
    await team.ana.put("S/files/pasted", b"the password is hunter-1000")
    with_file = (await team.admin.call("GET", "/v1/backup")).body
    await team.ana.put("S/entries/pasted-too", "the password is hunter-2000")
    with_both = (await team.admin.call("GET", "/v1/backup")).body
    for text, backup in (("hunter-2000", with_both), ("hunter-1000", with_file)):
        await team.admin.post("/v1/erasures", {"text": text})
        refused = await team.admin.call("POST", "/v1/restore", backup, replace="true")
        assert refused.refusal == (422, "backup_has_secrets")
    await team.admin.post("/v1/restore", clean, replace="true")
    assert await status_once_back(team.ana, "S/files/pasted") == 404


async def restore_and_restart(server, backup):
    answer = await server.admin.post("/v1/restore", backup, replace="true")
    await server.restart()
    return answer


async def test_no_number_from_the_lost_history_is_used_again(server, team):
    ana, admin, overwrite = team.ana, team.admin, {"If-Match": "*"}
    await ana.put("S/files/report", b"kept")
    await ana.put("S/entries/untouched", 1)
    await admin.put("/v1/rules", {"name": "rules.yaml", "text": "weights: {a: 1}"})
    cursor = (await ana.get("S/entries"))["cursor"]
    backup = (await admin.call("GET", "/v1/backup")).body
    for n in range(4):
        await ana.put("S/entries/brief", f"lost {n}", headers=overwrite)
    await ana.post("S/txn", {"writes": [{"key": f"new/{n}", "value": "lost"} for n in range(600)]})
    await ana.put("S/files/report", b"lost", headers=overwrite)
    await admin.put("/v1/rules", {"name": "rules.yaml", "text": "weights: {a: 2}"})
    for _ in range(3):
        last = await ana.post("S/tuples", {"value": {}})

    assert (await restore_and_restart(server, backup))["lost"] > 600
    seen = [(event["key"], event["type"], event["version"]) for event in await ana.all_events(cursor=cursor)]
    assert seen == [("brief", "entry.restored", 6), ("report", "entry.restored", 3)]
    assert (await ana.get("S/entries/brief"))["value"] == {"text": "We plan to ship on Monday."}
    assert (await ana.call("GET", "S/files/report")).body == b"kept"
    assert (await ana.get("S/entries/untouched"))["version"] == 1
    assert (await ana.call("GET", "S/entries/brief", version=5)).status == 404
    assert (await ana.get("S/entries", prefix="new/"))["entries"] == []
    assert (await ana.put("S/entries/new/0", "another"))["version"] > 1
    for key, held in (("brief", 5), ("new/0", 1)):
        assert (await ana.call("PUT", f"S/entries/{key}", 0, headers={"If-Match": f'"{held}"'})).status == 412
    assert (await ana.post("S/tuples", {"value": {}}))["key"] > last["key"]
    stale = {"name": "rules.yaml", "text": "weights: {a: 3}", "if_version": 2}
    assert (await admin.call("PUT", "/v1/rules", stale)).refusal == (412, "rules_changed")
    assert [each["version"] for each in (await admin.get("/v1/rules/history"))["versions"]] == [3, 1]
    assert (await admin.get("/v1/verification"))["ok"] and await admin.get("/v1/audit")

    await restore_and_restart(server, backup)
    assert (await ana.get("S/entries/brief"))["version"] == 7


async def test_a_watcher_sees_an_entry_expire_whose_later_version_was_lost(server, team):
    await team.ana.put("S/entries/note", 1, ttl=3600)
    server.skip(-7200)
    await team.ana.put("S/entries/note", 2, ttl=3600, headers={"If-Match": "*"})
    cursor, backup = (await team.ana.get("S/entries"))["cursor"], await team.admin.call("GET", "/v1/backup")
    await team.ana.put("S/entries/note", 3, headers={"If-Match": "*"})
    await restore_and_restart(server, backup.body)
    assert [event["type"] for event in await team.ana.all_events(cursor=cursor)] == ["entry.expired"]


async def connect_things(team):
    """Gives the id of the webhook, and the secrets."""
    admin, nowhere = team.admin, f"{team.admin.url}/url-secret"
    await admin.post("/v1/addresses", {"address": admin.url})
    hook = await team.ana.post("S/webhooks", {"url": nowhere, "prefix": "never/"})
    receiver = await team.ana.post("S/receivers", {"agent": "ci"})
    chat = await admin.put("/v1/chats/office", {"kind": "plugin"})
    await admin.post("/v1/channels", {"url": nowhere.replace("http", "json")})
    await admin.post("/v1/invitations", {"name": "cy"})
    return hook["id"], ["url-secret", hook["secret"], receiver["secret"], chat["secret"]]


async def connected(admin):
    kinds = ("webhooks", "receivers", "chats", "channels", "invitations", "addresses")
    return {kind for kind in kinds if (await admin.get(f"/v1/{kind}"))[kind]}


async def test_a_backup_holds_no_secret_and_a_restore_revives_no_connection(server, team):
    hook, secrets = await connect_things(team)
    backup = (await team.admin.call("GET", "/v1/backup")).body
    assert not [secret for secret in secrets if secret.encode() in gzip.decompress(backup)]
    (invitation,) = (await team.admin.get("/v1/invitations"))["invitations"]
    await team.admin.delete(f"/v1/invitations/{invitation['id']}")
    await team.ana.delete(f"/v1/webhooks/{hook}")
    await team.admin.delete("/v1/addresses", address=team.admin.url)
    await team.ana.put("S/entries/patients", {"sensitive": True})
    await restore_and_restart(server, backup)
    assert await connected(team.admin) == {"receivers", "chats", "channels"}
    assert (await team.ana.get("S/entries/_sensitivity"))["value"] == {"sensitive": True}


async def test_a_restore_elsewhere_lets_nobody_in_on_an_old_token(server, team, http, tmp_path):
    await connect_things(team)
    agent, file = await team.ana.add_agent("leaked"), tmp_path / "board.backup"
    file.write_bytes((await team.admin.call("GET", "/v1/backup")).body)
    code, out, err = await command("restore", file, "--data", tmp_path / "new")
    assert code == 0 and "people new-token" in out and "the chat tool office" in out, err
    restored = await Server(http, tmp_path / "new").start()
    try:
        for api in (team.ana, team.bo, agent):
            assert (await api.at(restored.url).call("GET", "S/entries/brief")).status == 401
        assert await connected(restored.admin) == {"addresses"}
        ana = team.ana.at(restored.url)
        ana.token = (await restored.admin.post("/v1/users/ana/token"))["token"]
        assert (await ana.get("S/entries/brief"))["version"] == 1
    finally:
        await restored.stop()


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_an_approval_that_may_have_been_used_is_asked_for_again(
    server, team, http, tmp_path, elsewhere
):
    bot = await worker(team.ana, "bot")
    await submit(team.ana, step("pay", risk="spending"))
    await rule_on_only(team.ana, "approve")
    backup = (await team.admin.call("GET", "/v1/backup")).body
    assert (await do(bot))["approved_by"] == "ana"
    place = await Server(http, tmp_path / "new").start() if elsewhere else server
    try:
        await restore_and_restart(place, backup)
        ana = team.ana.at(place.url)
        ana.token = (await place.admin.post("/v1/users/ana/token"))["token"]
        assert await take(await worker(ana, "bot")) is None
        assert [each["code"] for each in await inbox(ana)] == ["approval"]
    finally:
        await place.stop()


async def test_a_restore_that_fails_at_its_end_was_seen_by_nobody(start, database, tmp_path):
    if database:
        pytest.skip("On PostgreSQL readers wait for the restore.")
    server = await start(unindexed_events=10_000)
    team, file = await Team.gather(server.admin), tmp_path / "board.backup"
    file.write_bytes((await team.admin.call("GET", "/v1/backup")).body)
    await team.ana.put("S/entries/later", 1)
    board, meanwhile = server.node.board, []
    board.forget()

    class Failing(Access):
        async def carry(self, tx, known):
            meanwhile.append((await team.ana.call("GET", "S/entries/later")).status)
            raise OSError

    with pytest.raises(OSError):
        await restore(partial(unpacked, file), board.store, None, Failing(keep_tokens=False), replace=True)
    assert (await team.ana.call("PUT", "S/entries/later", 2)).status == 428
    assert meanwhile == [200]


async def test_a_secret_that_is_erased_while_the_files_are_restored_stays_erased(server, team, tmp_path):
    await team.ana.put("S/files/report", b"kept")
    await team.ana.put("S/entries/pasted", "the password is hunter-3000")
    file = tmp_path / "board.backup"
    file.write_bytes((await team.admin.call("GET", "/v1/backup")).body)

    async def objects():
        await team.admin.post("/v1/erasures", {"text": "hunter-3000"})
        return await server.node.part(Storage).objects()

    store, access = server.node.board.store, Access(keep_tokens=False)
    with pytest.raises(Problem, match="erased since"):
        await restore(partial(unpacked, file), store, objects, access, replace=True)


async def test_the_files_of_a_failed_restore_are_swept_and_a_retry_keeps_its_own(
    server, team, http, tmp_path
):
    await team.ana.put("S/files/report", b"kept")
    file = tmp_path / "board.backup"
    file.write_bytes((await team.admin.call("GET", "/v1/backup")).body)
    (name,) = [name async for name, _ in stored_objects(server.node.board.store)]

    class Failing(Access):
        async def carry(self, tx, known):
            raise OSError

    async def attempt(on, carrier):
        store, objects = on.node.board.store, on.node.part(Storage).objects
        await restore(partial(unpacked, file), store, objects, carrier(keep_tokens=True), replace=True)

    async def is_stored_after_failing(on):
        with pytest.raises(OSError):
            await attempt(on, Failing)
        store = on.node.board.store
        on.node.board.alarm_set(0)

        async def swept():
            return not await store.rows([UNFINISHED + name])

        await eventually(swept)
        return await (await on.node.part(Storage).objects()).exists(name)

    assert await is_stored_after_failing(server), "The board still names it."
    other = await Server(http, tmp_path / "other", None).start()
    try:
        assert not await is_stored_after_failing(other)
        with pytest.raises(OSError):
            await attempt(other, Failing)
        await attempt(other, Access)
        assert await (await other.node.part(Storage).objects()).exists(name)
        assert not await other.node.board.store.rows([UNFINISHED + name])
    finally:
        await other.stop()
