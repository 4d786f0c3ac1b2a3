"""The JSON Schema of a rule file, for editors."""

from typing import Any

import msgspec

from blackboard.arbiter.files.loading import PRESETS
from blackboard.arbiter.sections.rules import Rules


def rule_file_schema() -> dict[str, Any]:
    """A file is a layer, so it may leave out, or remove, anything."""
    schema = msgspec.json.schema(Rules)
    shapes = schema["$defs"]
    for shape in shapes.values():
        shape.pop("required", None)
        properties = shape.get("properties", {})
        for name, field in properties.items():
            if isinstance(values := field.get("additionalProperties"), dict):
                field["additionalProperties"] = {"anyOf": [values, {"type": "null"}]}
            properties[name] = {"anyOf": [field, {"type": "null"}]}
        if "id" in properties:
            properties["remove"] = {"const": True, "description": "Remove the item with this id."}
            shape["required"] = ["id"]
    shapes["Rules"]["properties"]["extends"] = {"enum": ["default", *PRESETS]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
