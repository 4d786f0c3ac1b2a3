import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.api import Team, escaped

from blackboard.board.limits import nesting


def version(number):
    return {"If-Match": f'"{number}"'}


async def test_no_lost_update(team):
    """Of writes that race with the same version one wins, and the others are shown the winner."""
    await team.ana.put("S/entries/note", "first")
    replies = await asyncio.gather(
        *(team.bo.call("PUT", "S/entries/note", n, headers=version(1)) for n in range(20))
    )
    (winner,) = [n for n, reply in enumerate(replies) if reply.status == 200]
    losers = [reply for reply in replies if reply.status != 200]
    assert {(reply.status, reply.json["current"]["value"]) for reply in losers} == {(412, winner)}


async def test_a_change_names_its_version(team):
    ana = team.ana
    created = await ana.call("PUT", "S/entries/note", 1)
    assert (created.json["version"], created.headers["ETag"]) == (1, '"1"')
    assert (await ana.call("PUT", "S/entries/note", 2)).refusal == (428, "version_required")
    assert (await ana.call("DELETE", "S/entries/note")).refusal == (428, "version_required")
    assert (await ana.call("PUT", "S/entries/note", 2, headers={"If-Match": "one"})).status == 400
    assert (await ana.put("S/entries/note", 2, headers={"If-Match": "*"}))["version"] == 2


async def test_versions_never_repeat_after_a_delete(team, server):
    ana = team.ana
    await ana.put("S/entries/note", "old")
    await ana.delete("S/entries/note", headers=version(1))
    await server.restart()
    assert (await ana.call("GET", "S/entries/note")).status == 404
    assert (await ana.put("S/entries/note", "new"))["version"] == 3
    assert (await ana.call("PUT", "S/entries/note", "stale", headers=version(1))).status == 412
    assert (await ana.get("S/entries/note", version=1))["value"] == "old"
    history = (await ana.get("S/history/note"))["versions"]
    assert [entry["type"] for entry in history] == ["entry.created", "entry.deleted", "entry.created"]


VALUES = [
    b"123456789012345678901234567890123456789",
    b"0.1000000000000000000000000000001",
    b"1e999",
    b"-0.0",
    b"null",
    b'{"b":1,"a":2,"a":3}',
    '"\\u0000 \\ud83d\\ude00 锁 e\u0301"'.encode(),
]


async def test_exact_values(team, server):
    for number, value in enumerate(VALUES):
        await team.ana.put(f"S/entries/v/{number}", value)
        await team.ana.post("S/txn", b'{"writes":[{"key":"t/%d","value":%s}]}' % (number, value))
    await server.restart()
    for prefix in ("v/", "t/"):
        for number, value in enumerate(VALUES):
            key = f"{prefix}{number}"
            for reply in (
                await team.bo.call("GET", f"S/entries/{key}"),
                await team.bo.call("GET", f"S/history/{key}"),
                await team.bo.call("GET", "S/entries", prefix=key),
                await team.bo.call("GET", "S/events", prefix=key, cursor=0),
                await team.bo.call("POST", "S/read", {"keys": [key]}),
                await team.bo.call("PUT", f"S/entries/{key}", 0),
            ):
                assert b'"value":' + value + b"," in reply.body


async def test_exact_keys(team):
    keys = [
        "k/a/../b",
        "k//",
        "k/%",
        "k/_",
        "k/A",
        "k/a",
        "k/a b+c?#",
        "k/é",
        "k/e\u0301",
        "k/\n",
        "k/\uffff",
        "k/😀",
    ]
    for key in keys:
        assert (await team.ana.put(f"S/entries/{escaped(key)}", key))["key"] == key
    listed, after = [], {}
    while True:
        page = await team.ana.get("S/entries", prefix="k/", limit=5, **after)
        listed += [entry["value"] for entry in page["entries"]]
        if page["next"] is None:
            break
        after = {"after": page["next"]}
    assert listed == sorted(keys)
    assert [entry["key"] for entry in (await team.ana.get("S/entries", prefix="k/%"))["entries"]] == ["k/%"]


@pytest.mark.parametrize(
    ("key", "body", "refusal"),
    [
        ("_questions/q", b"1", (403, "reserved_key")),
        ("k" * 1025, b"1", (422, "key_too_long")),
        ("", b"1", (422, "bad_key")),
        ("%ff", b"1", (400, "bad_url")),
        ("%00", b"1", (400, "bad_url")),
        ("k", b"", (400, "bad_json")),
        ("k", b"NaN", (400, "bad_json")),
        ("k", b'"\xff"', (400, "bad_json")),
        ("k", b"[" * 65 + b"]" * 65, (422, "too_deep")),
        ("k", b"[" * 100_000, (422, "too_deep")),
        ("k", b'"' + b"x" * 2**20 + b'"', (413, "value_too_large")),
    ],
    ids=lambda value: repr(value)[:20],
)
async def test_bad_writes_name_their_cause(team, key, body, refusal):
    assert (await team.ana.call("PUT", f"S/entries/{key}", body)).refusal == refusal


def depth(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if children is None else 1 + max(map(depth, children), default=0)


tricky = st.text('[]{}"\\a')


@settings(derandomize=True, deadline=None)
@given(st.recursive(tricky, lambda inner: st.lists(inner) | st.dictionaries(tricky, inner), max_leaves=15))
def test_nesting_ignores_brackets_in_strings(value):
    assert nesting(json.dumps(value).encode()) == depth(value)


async def test_a_transaction_is_all_or_nothing(team):
    ana = team.ana
    writes = [{"key": "a", "value": 1}, {"key": "brief", "delete": True, "if_version": 2}]
    assert (await ana.call("POST", "S/txn", {"writes": writes})).refusal == (412, "version_conflict")
    assert (await ana.call("GET", "S/entries/a")).status == 404
    stale = {"checks": [{"key": "brief", "version": 0}], "writes": writes[:1]}
    assert (await ana.call("POST", "S/txn", stale)).status == 412
    await ana.post("S/txn", {"checks": [{"key": "brief", "version": 1}], "writes": writes[:1]})
    assert (await ana.get("S/entries/a"))["inputs"] == [{"key": "brief", "version": 1}]
    misspelt = await ana.call("POST", "S/txn", {"writes": [{"key": "a", "value": 2, "if_verison": 1}]})
    assert misspelt.status == 422 and "if_verison" in misspelt.json["detail"]


async def test_an_entry_expires_unless_it_is_rewritten(team, server):
    ana = team.ana
    await ana.put("S/entries/kept", 1, ttl=60)
    await ana.put("S/entries/kept", 2, headers={"If-Match": "*"})
    cursor = (await ana.get("S/entries"))["cursor"]
    await ana.put("S/entries/brief", 1, ttl=60, headers=version(1))
    cursor = (await ana.get("S/events", cursor=cursor, limit=1))["cursor"]
    server.skip(60)
    (event,) = (await ana.get("S/events", cursor=cursor))["events"]
    assert (event["type"], event["key"], event["principal"]) == ("entry.expired", "brief", "ana")
    assert (await ana.get("S/entries/kept"))["value"] == 2


async def test_repeatable(team, server):
    once = {"Idempotency-Key": "a"}
    firsts = await asyncio.gather(
        *(team.ana.call("PUT", "S/entries/note", 1, headers=once) for _ in range(5))
    )
    await server.restart()
    again = await team.ana.call("PUT", "S/entries/note", 1, headers=once)
    assert {(reply.status, reply.body, reply.headers["ETag"]) for reply in firsts} == {
        (200, again.body, '"1"')
    }
    assert len(await team.ana.all_events("note")) == 1
    assert (await team.ana.call("PUT", "S/entries/note", 2, headers=once)).refusal == (
        422,
        "idempotency_key_reused",
    )
    assert (await team.bo.call("PUT", "S/entries/note", 1, headers=once)).status == 428


async def test_a_secret_answer_is_not_repeated(team):
    request = "POST", "/v1/tokens", {"agent": "bot", "spaces": ["team"]}
    assert (await team.ana.call(*request, headers={"Idempotency-Key": "a"})).status == 200
    assert (await team.ana.call(*request, headers={"Idempotency-Key": "a"})).refusal == (409, "already_done")


async def test_a_page_ends_at_its_size_limit(start):
    ana = (await Team.gather((await start(page_bytes=1000)).admin)).ana
    await ana.post("S/txn", {"writes": [{"key": f"big/{n}", "value": "x" * 600} for n in range(5)]})
    page = await ana.get("S/entries", prefix="big/")
    assert (len(page["entries"]), page["next"]) == (2, "big/1")
    assert len(await ana.all_events("big/")) == 5
