"""A tool's input schema, drawn from its operations' own."""

from collections.abc import Mapping
from typing import Any

import msgspec

from blackboard.server.catalogue import Operation
from blackboard.server.mcp.tools import Tool, Use

Json = dict[str, Any]

# Patterns are Python's, which not every client can compile. The server checks them all the same.
_LEFT_OUT = ("title", "pattern", "default")


def _inlined(schema: Any, definitions: Json) -> Any:
    """Several model providers refuse a schema that has references."""
    if isinstance(schema, list):
        return [_inlined(part, definitions) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    inlined = {word: _inlined(part, definitions) for word, part in schema.items() if word not in _LEFT_OUT}
    return {"type": "string", **inlined} if "enum" in inlined else inlined


def _without_null(shape: Json) -> Json:
    kinds = [kind for kind in shape.get("anyOf", ()) if kind.get("type") != "null"]
    return kinds[0] if len(kinds) == 1 else shape


def _offered(operation: Operation, use: Use) -> tuple[Json, set[str]]:
    """The arguments' schemas, and which are required."""
    shapes: Json = {"body": {}}
    required = {"body"}
    for struct in (operation.parameters_type, operation.body_type):
        if struct not in (None, msgspec.Raw):
            whole = msgspec.json.schema(struct)
            fields = _inlined(whole, whole["$defs"])
            shapes |= fields["properties"]
            required.update(fields.get("required", ()))
    shapes["if_match"] = {"type": "integer"}
    names = use.names.items()
    return (
        {
            argument: shapes[name] if name in required else _without_null(shapes[name])
            for argument, name in names
        },
        {argument for argument, name in names if name in required},
    )


def input_schema(tool: Tool, operations: Mapping[str, Operation], longest_wait: float) -> Json:
    offers = {what: _offered(operations[use.operation], use) for what, use in tool.uses.items()}
    hints = {"wait": f"Seconds to wait. More than {longest_wait:g} counts as {longest_wait:g}.", **tool.hints}
    properties: Json = {}
    if len(offers) > 1:
        properties["what"] = {"type": "string", "enum": list(offers), "default": next(iter(offers))}
    for shapes, _ in offers.values():
        for argument, shape in shapes.items():
            users = [what for what, (theirs, _) in offers.items() if argument in theirs]
            only = f"For {', '.join(users)}. " if len(users) < len(offers) else ""
            description = (only + hints.get(argument, shape.get("description", ""))).strip()
            properties.setdefault(argument, shape | ({"description": description} if description else {}))
    if any("space" in operations[use.operation].path_names for use in tool.uses.values()):
        properties["space"] = {"type": "string", "description": "Needed only if you have several."}
    if not tool.read_only:
        properties["trace_id"] = {
            "type": "string",
            "description": "That of the work item, if this is for one.",
        }
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if all(name in needed for _, needed in offers.values())],
        "additionalProperties": False,
    }
