import json

import pytest
from support import databases
from support.servers import ADMIN_TOKEN, Server, command
from support.tampering import blob, run_sql

from blackboard.board.history.redacting import Redactor

SECRET = "zq7wkfhv/4471xjpdmmtr"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            rb'{"n": 1.10, "t": "a zq7wkfhv/4471xjpdmmtr b", "u": "\u00e9"}',
            rb'{"n": 1.10, "t": "a [erased] b", "u": "\u00e9"}',
        ),
        (rb'["\u007aq7wkfhv\/4471xjpdmmtr"]', b'["[erased]"]'),
        (b'{"zq7wkfhv/4471xjpdmmtr": 1}', b'{"[erased]": 1}'),
        (rb'["zq7wkfhv", "\"4471xjpdmmtr"]', rb'["zq7wkfhv", "\"4471xjpdmmtr"]'),
    ],
)
def test_only_the_secret_changes(before, after):
    assert Redactor(SECRET).json(before, by_server=False) == after


def test_a_secret_in_a_number_or_in_pasted_json():
    assert Redactor("4111111111111111").json(b"[4111111111111111, 2]", by_server=False) == b'["[erased]", 2]'
    key = "first line\nsecond line"
    pasted = json.dumps(json.dumps({"key": key})).encode()
    assert json.loads(json.loads(Redactor(key).json(pasted, by_server=False))) == {"key": "[erased]"}


def test_a_key_of_many_lines_goes_however_it_was_pasted_or_split():
    lines = ["-----BEGIN KEY-----", "A" * 64, "B" * 64, "-----END KEY-----"]
    pasted = ["\r\n".join(lines), "  " + "\n  ".join(lines[1:3]), lines[2], lines[0]]
    left = Redactor("\n".join(lines)).json(json.dumps(pasted).encode(), by_server=False)
    assert json.loads(left) == ["[erased]", "  [erased]\n  [erased]", "[erased]", lines[0]]


async def stored_bytes(server):
    if not server.options.database:
        return b"".join(path.read_bytes() for path in server.options.data.rglob("*") if path.is_file())
    async with databases.connected(server.options.database) as connection:
        rows = await connection.fetch("SELECT value FROM events UNION ALL SELECT value FROM side_rows")
        keys = await connection.fetch("SELECT key FROM side_rows")
    return b"".join(row[0] or b"" for row in rows) + "".join(row[0] for row in keys).encode()


async def test_a_secret_is_erased_everywhere_and_the_chain_holds(server, team):
    agent = await team.ana.add_agent("checker")
    await team.ana.put("S/entries/note", {"text": f"{'Long. ' * 2000}The key is {SECRET} for now.", "n": 1})
    await team.ana.put("S/entries/note", {"text": "Oops."}, headers={"If-Match": "*"})
    await team.ana.ask("q", ["checker"])
    quotes = [f"is {SECRET}", f"key is {SECRET[:15]}", "for now"]
    await agent.opine(
        "q", "yes", evidence=[{"key": "note", "version": 1, "quote": quote} for quote in quotes]
    )
    await team.ana.post("S/memory", {"text": f"Deploy with {SECRET}", "tier": "private"})
    assert (await team.ana.post("S/memory/search", {"query": "4471xjpdmmtr"}))["results"]
    for kind in ("held", "free"):
        await team.ana.post("S/tuples", {"value": {"kind": kind, "key": SECRET}})
    repeat = {"headers": {"Idempotency-Key": "take"}}
    held = await team.bo.post("S/tuples/take", {}, **repeat)
    await team.ana.put("S/files/dump", b"x" * (2**20 - 5) + SECRET.encode())
    await team.ana.put("S/files/clean", b"nothing here")

    planned = await team.admin.post("/v1/erasures", {"text": SECRET, "dry_run": True})
    assert SECRET in (await team.bo.get("S/entries/note", version=1))["value"]["text"]
    erased = await team.admin.post("/v1/erasures", {"text": SECRET, "reason": f"Pasted {SECRET}"})
    assert erased == planned | {"dry_run": False} and [file["key"] for file in erased["files"]] == ["dump"]

    stored = await stored_bytes(server)
    for trace in (b"zq7wkfhv", b"4471xj", SECRET.encode().hex().encode()):
        assert trace not in stored
    assert "zq7wkfhv" not in json.dumps(await team.ana.all_events())
    note = (await team.bo.get("S/entries/note", version=1))["value"]
    assert note["text"].endswith("The key is [erased] for now.") and note["n"] == 1
    (opinion,) = (await team.bo.get("S/questions/q"))["opinions"]
    assert [item["quote"] for item in opinion["evidence"]] == ["is [erased]", "[erased]", "for now"]
    assert not (await team.ana.post("S/memory/search", {"query": "4471xjpdmmtr"}))["results"]
    assert (await team.bo.post("S/tuples/take", {}, **repeat))["value"]["key"] == "[erased]"
    await team.bo.post(f"/v1/leases/{held['lease']}/release")
    assert await team.bo.post("S/tuples/take", {"template": {"key": SECRET}}) is None
    for kind in ("free", "held"):
        taken = await team.bo.post("S/tuples/take", {"template": {"key": "[erased]"}})
        assert taken["value"] == {"kind": kind, "key": "[erased]"}
    assert (await team.bo.call("GET", "S/files/dump")).refusal == (410, "erased")
    assert (await team.bo.call("GET", "S/files/clean")).body == b"nothing here"

    (record,) = (await team.admin.get("/v1/audit", type="erasure.finished"))["events"]
    assert (record["actor"], record["value"]["reason"]) == ("admin", "Pasted [erased]")
    await team.admin.post("/v1/erasures", {"text": "The key is"})
    verified = await team.admin.get("/v1/verification")
    assert verified["ok"] and verified["erased"] == len(erased["values"])
    await run_sql(
        server, f"UPDATE events SET value = {blob(server, b'1')} WHERE key = 'note' AND version = 1"
    )
    assert "not what its erasure left" in (await team.admin.get("/v1/verification"))["faults"][0]


async def test_every_node_forgets(http, tmp_path, postgres):
    first, second = [await Server(http, tmp_path, postgres).start() for _ in range(2)]
    try:
        await first.admin.post("/v1/spaces", {"name": "team"})
        await first.admin.put("S/entries/note", SECRET)
        assert (await second.admin.get("S/entries/note"))["value"] == SECRET
        await first.admin.post("/v1/erasures", {"text": SECRET})
        assert (await second.admin.get("S/entries/note"))["value"] == "[erased]"
        assert [event["value"] for event in await second.admin.all_events()] == ["[erased]"]
    finally:
        await first.stop()
        await second.stop()


async def test_refusals_and_what_cannot_be_erased(server, team):
    assert (await team.ana.call("POST", "/v1/erasures", {"text": SECRET})).status == 403
    for text in ("short", "escalated", "question", " " * 9, "a" + "\n" * 9):
        assert (await team.admin.call("POST", "/v1/erasures", {"text": text})).status == 422
    await team.ana.put(f"S/entries/{SECRET}", SECRET)
    code, out, err = await command(
        "erase", "--url", server.url, "--token", ADMIN_TOKEN, input=f"\ufeff{SECRET}\r\n"
    )
    assert code == 0 and "Erased." in out and "cannot be erased" in err
    assert (await team.ana.get(f"S/entries/{SECRET}"))["value"] == "[erased]"
