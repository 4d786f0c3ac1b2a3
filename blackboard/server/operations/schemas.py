"""Setting the JSON Schema that the values under a key prefix must fit."""

from collections.abc import AsyncIterator

from msgspec import Raw, Struct

from blackboard.access.spaces import require_space
from blackboard.board import Transaction, as_entry
from blackboard.board.content.schemas import SCHEMAS, set_schema
from blackboard.board.limits import check_key_text, check_value
from blackboard.errors import Problem
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node

feature = Feature("Schemas")


@feature.service
async def stop_workers(node: Node) -> AsyncIterator[None]:
    try:
        yield
    finally:
        await node.schemas.close()


class Schema(Struct):
    prefix: str
    version: int
    schema: Raw


async def _check_may_set(call: Call, space: str, prefix: str) -> None:
    check_key_text(prefix, call.node.settings)
    owner = (await require_space(call.board, space)).owner
    if call.caller.actor != owner and not call.caller.admin:
        raise Problem(403, "owner_only", f"Only {owner}, who owns this space, or the admin sets its schemas.")
    if prefix.startswith("_"):
        raise Problem(422, "reserved_key", "Keys that start with _ are the server's, and take no schema.")


# A schema may well name the field that marks paragraphs, and has none of its own.
@feature.operation("PUT S/schemas/{prefix*}", "schemas.put", who=Who.PERSON, action="write", withholds=True)
async def put_schema(call: Call, space: str, prefix: str, body: Raw) -> Schema:
    """Require later writes under a prefix to fit a JSON Schema, which is the body. For the space's owner."""
    schema = bytes(body)
    await _check_may_set(call, space, prefix)
    check_value(schema, call.node.settings)
    await call.node.schemas.check_schema(space, schema)

    async def work(tx: Transaction) -> Schema:
        event = await set_schema(tx, space, prefix, schema)
        assert event is not None
        return Schema(prefix, event.version, Raw(schema))

    return await call.write(work)


@feature.operation("DELETE S/schemas/{prefix*}", "schemas.delete", who=Who.PERSON, action="write")
async def delete_schema(call: Call, space: str, prefix: str) -> None:
    """Stop checking the values under a prefix."""
    await _check_may_set(call, space, prefix)

    async def work(tx: Transaction) -> None:
        if not await set_schema(tx, space, prefix, None):
            raise Problem(404, "no_such_schema", f"There is no schema for the prefix {prefix}.")

    await call.write(work)


class SchemaList(Struct):
    schemas: list[Schema]


@feature.operation("GET S/schemas", "schemas.list", action="read")
async def list_schemas(call: Call, space: str) -> SchemaList:
    """List the schemas that bear on keys that you may use."""
    caller, found = call.caller, []
    async for event in call.board.entries(space, SCHEMAS):
        prefix = event.key.removeprefix(SCHEMAS)
        if caller.covers(prefix) or any(own.startswith(prefix) for own in caller.prefixes or ()):
            found.append(Schema(prefix, event.version, as_entry(event).value))
    return SchemaList(found)
