import asyncio
import json

from msgspec.structs import replace
from support.servers import eventually

TICKET = {
    "type": "object",
    "required": ["title"],
    "properties": {"title": {"type": "string"}, "tags": {"items": {"pattern": "^[a-z]+$"}}},
    "additionalProperties": False,
}


async def test_errors_point_at_the_field_on_every_path(team):
    await team.ana.put("S/schemas/tickets/", TICKET)
    await team.bo.put("S/entries/tickets/1", {"title": "Fine", "tags": ["a"]})
    await team.bo.put("S/entries/notes/1", 7)
    for value, pointer in [
        ({"title": "x", "tags": ["a", "B"]}, "/tags/1"),
        ({}, "/title"),
        ({"title": "x", "a/b": 1}, "/a~1b"),
    ]:
        reply = await team.bo.call("PUT", "S/entries/tickets/2", value)
        assert reply.refusal == (422, "schema_violation")
        assert reply.json["errors"][0]["pointer"] == pointer and pointer in reply.json["detail"]
    writes = [{"key": "notes/2", "value": 1}, {"key": "tickets/2", "value": {"title": 5}}]
    reply = await team.bo.call("POST", "S/txn", {"writes": writes})
    assert (reply.refusal, reply.json["key"]) == ((422, "schema_violation"), "tickets/2")
    assert (await team.bo.call("GET", "S/entries/notes/2")).status == 404
    assert (await team.bo.call("PUT", "S/files/tickets/3", b"text")).refusal == (422, "schema_violation")
    conflict = {"key": "tickets/1", "version": 1, "value": 5}
    assert (await team.bo.call("POST", "S/conflicts", conflict)).refusal == (422, "schema_violation")
    await team.bo.post("S/txn", {"writes": [{"key": "tickets/1", "delete": True, "if_version": 1}]})

    assert (await team.bo.get("S/schemas"))["schemas"] == [
        {"prefix": "tickets/", "version": 1, "schema": TICKET}
    ]
    await team.ana.delete("S/schemas/tickets/")
    await team.bo.put("S/entries/tickets/2", 5)


async def test_every_prefix_applies_and_numbers_are_exact(team):
    await team.ana.put("S/schemas/", {"maximum": 2**70})
    await team.ana.put("S/schemas/price/", b'{"multipleOf": 0.01}')
    for value, status in [(b"19.99", 200), (b"19.990000000000000000001", 422), (b"%d" % (2**70 + 1), 422)]:
        assert (await team.bo.call("PUT", f"S/entries/price/{len(value)}", value)).status == status


async def test_bad_schemas_are_refused(team, tmp_path, server):
    (tmp_path / "local.json").write_text("{}")
    for schema in [
        {"type": "strng"},
        {"pattern": "("},
        {"$ref": f"{server.url}/openapi.json"},
        {"$ref": (tmp_path / "local.json").as_uri()},
        {"$ref": "#/$defs/absent"},
        json.dumps(TICKET),
    ]:
        assert (await team.ana.call("PUT", "S/schemas/a", schema)).refusal == (422, "bad_schema"), schema
    assert (await team.bo.call("PUT", "S/schemas/a", {})).refusal == (403, "owner_only")
    assert (await team.ana.call("PUT", "S/schemas/_tuples/", {})).refusal == (422, "reserved_key")


async def test_a_costly_schema_is_cut_off_and_holds_up_no_other_write(start):
    server = await start()
    admin = server.admin
    await admin.post("/v1/spaces", {"name": "team"})
    await admin.put("S/schemas/deep/", {"allOf": [{"contains": {"const": -n}} for n in range(5000)]})
    costly = ("PUT", "S/entries/deep/1", [1] * 300_000 + list(range(0, -5000, -1)))
    checking = asyncio.create_task(admin.call(*costly))
    await eventually(lambda: server.node.schemas._turns)
    await admin.put("S/entries/plain", 1)
    assert checking.cancel()

    # Only this check has a short limit, which a busy machine could make any other miss.
    board, patient = server.node.board, server.node.settings
    board.settings = replace(patient, schema_seconds=0.1)
    assert (await admin.call(*costly)).refusal == (422, "schema_too_costly")
    board.settings = patient
    await admin.put("S/entries/deep/2", "no array")
