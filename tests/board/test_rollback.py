from support.servers import command
from support.tampering import traced

from blackboard.board.content.confirming import vouched_for

TRACE, IN_TRACE = traced(1)
ANY = {"If-Match": "*"}


async def values(api):
    return {entry["key"]: entry["value"] for entry in (await api.get("S/entries"))["entries"]}


def roll_back(api, trace=TRACE, headers=None, **body):
    return api.post(f"/v1/traces/{trace}/rollback", body, headers=headers)


def reasons(rollback):
    return {kept["key"]: kept["reason"] for kept in rollback["kept"]}


async def test_what_is_undone_and_what_is_kept(team):
    agent = await team.bo.add_agent("scribe")
    await team.ana.put("S/entries/edited", b"1.10")
    await team.ana.put("S/entries/deleted", "was here")
    for key in ("edited", "edited", "new", "confirmed", "changed", "partly", "partly"):
        await agent.put(f"S/entries/{key}", "by agent", headers=IN_TRACE | ANY)
    await agent.delete("S/entries/deleted", headers=IN_TRACE | ANY)
    for key in ("confirmed", "partly"):
        await team.ana.post("S/confirmations", {"key": key, "version": 1})
    await team.ana.put("S/entries/changed", "by ana", headers=ANY)
    await team.ana.post(
        "S/txn", {"checks": [{"key": "new", "version": 1}], "writes": [{"key": "sum", "value": 1}]}
    )
    before = await team.ana.all_events()

    planned = await roll_back(team.bo, dry_run=True)
    assert await team.ana.all_events() == before
    done = await roll_back(team.bo, headers=IN_TRACE)
    assert done == planned | {"dry_run": False}
    assert {each["key"]: (each["versions"], each["restores"]) for each in done["undone"]} == {
        "edited": ([3, 2], 1),
        "new": ([1], None),
        "partly": ([2], 1),
        "deleted": ([2], 1),
    }
    assert reasons(done) == {"confirmed": "confirmed", "changed": "changed", "partly": "confirmed"}
    assert done["citing"] == [
        {"space": "team", "key": "sum", "version": 1, "cites": [{"key": "new", "version": 1}]}
    ]
    now = await values(team.ana)
    assert "new" not in now and (now["deleted"], now["changed"]) == ("was here", "by ana")
    assert b'"value":1.10,"version":4' in (await team.ana.call("GET", "S/entries/edited")).body
    after = await team.ana.all_events()
    assert after[: len(before)] == before
    assert [event["type"] for event in after[len(before) :]] == ["entry.restored"] * 4 + ["trace.rolled_back"]
    assert (await roll_back(team.bo, headers=IN_TRACE))["undone"] == []
    assert await team.ana.all_events() == after


async def test_who_may(team):
    agent = await team.bo.add_agent("scribe")
    await team.ana.put("S/entries/anas", 1, headers=IN_TRACE)
    path = f"/v1/traces/{TRACE}/rollback"
    assert (await team.bo.call("POST", path)).refusal == (403, "not_yours_to_undo")
    assert (await team.outsider.call("POST", path)).refusal == (404, "no_such_trace")
    assert (await team.ana.call("POST", "/v1/traces/nope/rollback")).refusal == (404, "no_such_trace")
    assert (await agent.call("POST", path)).refusal == (403, "person_only")
    assert (await agent.call("POST", "S/confirmations", {"key": "anas", "version": 1})).status == 403
    assert (await team.bo.call("POST", "S/confirmations", {"key": "anas", "version": 2})).status == 404
    await agent.put("S/entries/bos", 1, headers=IN_TRACE)
    assert reasons(await roll_back(team.bo, dry_run=True)) == {"anas": "not_yours"}
    assert len((await roll_back(team.ana))["undone"]) == 2


async def test_tokens_members_and_finished_work_stay_and_free_tuples_go(team):
    agent = await team.ana.post("/v1/tokens", {"agent": "scribe", "spaces": ["team"]}, headers=IN_TRACE)
    await team.ana.put("S/members/outsider", {}, headers=IN_TRACE)
    keys = [(await team.ana.post("S/tuples", {"value": {}}, headers=IN_TRACE))["key"] for _ in range(3)]
    finished, held = [await team.ana.post("S/tuples/take", {}, headers=IN_TRACE) for _ in range(2)]
    await team.ana.post(f"/v1/leases/{finished['lease']}/ack", headers=IN_TRACE)
    await team.ana.post("S/memory", {"text": "zebras", "tier": "project"}, headers=IN_TRACE)
    done = await roll_back(team.ana)
    assert [each["key"][:8] for each in done["undone"]] == ["_tuples/", "_memory/"]
    assert reasons(done).keys() >= {f"_tokens/{agent['id']}", "_spaces/team", keys[0], keys[1]}
    assert await team.outsider.post("S/tuples/take", {}) is None
    assert (await team.ana.post("S/memory/search", {"query": "zebras"}))["results"] == []
    await team.ana.post(f"/v1/leases/{held['lease']}/ack")


async def test_traces_are_undone_in_turn_and_a_rollback_can_be_undone(server, team):
    agent = await team.ana.add_agent("scribe")
    (second, in_second), (undoing, in_undoing) = traced(2), traced(3)
    await agent.put("S/entries/brief", "first", headers=IN_TRACE | ANY)
    await agent.put("S/entries/brief", "second", headers=in_second | ANY)
    board = server.node.board
    await roll_back(team.ana, second)
    assert not await vouched_for(board, await board.get("team", "brief"))
    await roll_back(team.ana, headers=in_undoing)
    assert "Monday" in (await values(team.ana))["brief"]["text"]
    assert await vouched_for(board, await board.get("team", "brief"))
    await roll_back(team.ana, undoing)
    assert (await values(team.ana))["brief"] == "first"


async def test_a_version_comes_back_whole_or_not_at_all(team):
    text = "Open.\n\n<!-- context_policy: private -->\nHidden."
    await team.bo.put("S/entries/doc", text)
    await team.bo.put("S/files/file", b"first")
    await team.bo.put("S/entries/brief-lived", 1, ttl=500)
    await team.bo.put("S/entries/typed", "text")
    await team.ana.put("S/schemas/typed", {"type": "number"})
    for key in ("doc", "file", "brief-lived", "typed"):
        await team.bo.put(f"S/entries/{key}", 2, headers=IN_TRACE | ANY)
    assert reasons(await roll_back(team.ana)) == {"typed": "schema"}
    assert (await team.bo.get("S/entries/doc"))["value"] == text
    assert "Hidden" not in (await team.ana.get("S/entries/doc"))["value"]
    assert (await team.ana.call("GET", "S/files/file")).body == b"first"
    assert (await team.ana.get("S/entries/brief-lived"))["expires_at"]


async def test_a_trace_larger_than_one_commit(start):
    admin = (await start(max_writes=10)).admin
    await admin.post("/v1/spaces", {"name": "team"})
    for n in range(25):
        await admin.put(f"S/entries/{n}", n, headers=IN_TRACE)
    done = await roll_back(admin, headers={"Idempotency-Key": "undo"})
    assert len(done["undone"]) == 25 and await values(admin) == {}
    assert await roll_back(admin, headers={"Idempotency-Key": "undo"}) == done


async def test_the_commands(server, team):
    for key in "ab":
        await team.bo.put(f"S/entries/{key}", 1, headers=IN_TRACE)
    variables = {"BLACKBOARD_URL": server.url, "BLACKBOARD_TOKEN": team.bo.token}
    assert (await command("confirm", "a", "--version", 1, "-s", "team", **variables))[0] == 0
    code, out, _ = await command("rollback", TRACE, **variables)
    assert code == 0 and "A person confirmed" in out and "Deleted." in out
    assert (await values(team.bo)).keys() == {"a", "brief"}
