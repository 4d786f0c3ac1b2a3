"""Every length that the OpenAPI document states, however deep in a body: at its edge, and above it."""

import json
import re

import msgspec
import pytest

from blackboard.server.catalogue import load_catalogue

LENGTHS = {"string": "maxLength", "array": "maxItems", "object": "maxProperties"}
FAR_ABOVE = 50
QUESTION = {"text": "x", "options": ["yes", "no"], "panel": ["x"]}
# What a schema does not show to be needed, by the name of its struct.
ALSO_NEEDED = {
    "NewQuestion": QUESTION,
    "PlannedQuestion": QUESTION,
    "PlannedSession": {"questions": [QUESTION]},
}


@pytest.fixture
def database():
    """No request gets as far as the store."""


def greatest_length(schema):
    """A name or an id has its length in its pattern, perhaps after a first letter."""
    if count := re.search(r",(\d+)}\$", schema.get("pattern", "")):
        lengths = int(count[1]) + 1, int(count[1])
        return next((length for length in lengths if re.search(schema["pattern"], "x" * length)), None)
    return schema.get(LENGTHS.get(schema.get("type")))


class Requests:
    def __init__(self, document):
        self.schemas = document["components"]["schemas"]

    def choices(self, schema):
        if "$ref" in schema:
            return self.choices(self.schemas[schema["$ref"].rpartition("/")[2]])
        union = schema.get("anyOf") or schema.get("oneOf")
        return [each for part in union for each in self.choices(part)] if union else [schema]

    def valid(self, schema, length=None):
        """A value of that length, or else the least that fits."""
        schema = self.choices(schema)[0]
        if "enum" in schema:
            return schema["enum"][0]
        match schema.get("type"):
            case "string":
                return "x" * (length or schema.get("minLength", 1))
            case "array" if "prefixItems" in schema:
                return [self.valid(item) for item in schema["prefixItems"]]
            case "array":
                item, count = self.valid(schema.get("items", {})), length or schema.get("minItems", 0)
                return [f"x{n}" if item == "x" else item for n in range(count)]
            case "object" if "properties" in schema:
                return self.filled(schema, {})
            case "object":
                value = self.valid(schema.get("additionalProperties", {}))
                return {f"x{n}": value for n in range(length or 0)}
            case "boolean":
                return True
        return 1

    def filled(self, schema, given):
        least = {field: self.valid(schema["properties"][field]) for field in schema["required"]}
        if "milestone" in schema["properties"] and not given.keys() & {"question", "session"}:
            least["capability"] = "x"
        return least | ALSO_NEEDED.get(schema["title"], {}) | given

    def limits(self, whole, where="$"):
        """Each limit's place and size, and a function that gives the whole with a length in that place."""
        for schema in self.choices(whole):
            if "prefixItems" not in schema and (most := greatest_length(schema)):
                yield where, most, lambda length, schema=schema: self.valid(schema, length)
            for step, part, wrap in self.parts(schema):
                for place, most, make in self.limits(part, where + step):
                    yield place, most, lambda length, make=make, wrap=wrap: wrap(make(length))

    def parts(self, schema):
        for field, part in schema.get("properties", {}).items():
            yield f".{field}", part, lambda value, field=field: self.filled(schema, {field: value})
        if items := schema.get("items"):
            yield "[0]", items, lambda value: [value, "y"] if isinstance(value, str) else [value]
        if values := schema.get("additionalProperties"):
            yield "[...]", values, lambda value: {"x": value}
        if names := schema.get("propertyNames"):
            yield "", {"type": "string"} | names, lambda name: {name: self.valid(values or {})}


def every_limit(document):
    requests = Requests(document)
    for template, methods in document["paths"].items():
        path = re.sub(r"{.*?}", "t1", template.replace("{space}", "team").replace("{idea}", "1"))
        for method, operation in methods.items():
            content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            for place, most, make in requests.limits(content.get("schema", {})):
                yield method.upper(), path, place, most, make


async def test_each_length_in_a_request_at_its_edge_and_far_above(capped):
    callers, wrong = [capped.ana, await capped.ana.add_agent("helper"), capped.admin], []
    limits = list(every_limit(await capped.ana.get("/openapi.json")))
    for method, path, place, most, make in limits:
        for length in most, most + 1, most * FAR_ABOVE:
            # A body that breaks off is refused only once all of it has passed, and so none takes effect.
            body = json.dumps(make(length)).encode()[:-1]
            for caller in callers:
                if (reply := await caller.call(method, path, body)).status != 403:
                    break
            status, blamed = (400, "truncated") if length == most else (422, f"`{place}`")
            if reply.status != status or blamed not in reply.json["detail"] or len(reply.body) > 2048:
                wrong.append(f"{method} {path}, {place} of {length}: {reply.body[:300]}")
    assert len(limits) > 150 and not wrong, "\n".join(wrong)


def test_a_misspelt_field_is_refused_at_any_depth():
    """A host's report is the exception: no person or agent writes one."""
    operations = load_catalogue().operations
    bodies = [
        each.body_type for name, each in operations.items() if each.body_type and name != "hosts.report"
    ]
    _, structs = msgspec.json.schema_components(bodies)
    fields = {name: schema for name, schema in structs.items() if "properties" in schema}
    assert [name for name, schema in fields.items() if schema.get("additionalProperties", True)] == []
