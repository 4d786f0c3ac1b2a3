"""The OpenAPI document, drawn from the catalogue."""

from collections.abc import Iterable
from importlib.metadata import version
from types import NoneType
from typing import Any, get_args

import msgspec
from aiohttp import web
from msgspec import Struct

from blackboard.server.catalogue import Operation, Who

Json = dict[str, Any]


class ProblemDocument(Struct):
    """An RFC 9457 problem. Programs go by the code; the detail says what to do."""

    type: str
    title: str
    status: int
    code: str
    detail: str


_HEADERS = {
    "traceparent": "A W3C trace context, which sets the trace of what is written.",
    "Blackboard-Model": "The model or method behind a write, percent-encoded.",
    "Idempotency-Key": "Repeating a write with the same key returns the first answer and does nothing more.",
}


def _json_answer(operation: Operation) -> Any:
    """The answer's type, less the None that stands for 204. None if it is never JSON."""
    answer = operation.answer_type
    if (others := {NoneType, web.StreamResponse}).intersection(get_args(answer)):
        (answer,) = set(get_args(answer)) - others
    streams = isinstance(answer, type) and issubclass(answer, web.StreamResponse)
    return None if streams or answer is NoneType else answer


def _parameters(operation: Operation) -> list[Json]:
    (own,), named = msgspec.json.schema_components([operation.parameters_type], ref_template="{name}")
    schema, parameters = named[own["$ref"]], []
    for name, shape in schema["properties"].items():
        place = "path" if name in operation.path_names else "header" if name == "if_match" else "query"
        # An optional parameter is left out, never sent as null.
        shape = next((kind for kind in shape.get("anyOf", ()) if kind.get("type") != "null"), shape)
        shape = named[shape["$ref"]] if "$ref" in shape else shape
        parameters.append(
            {
                "name": "If-Match" if place == "header" else name,
                "in": place,
                "required": name in schema.get("required", ()),
                "schema": shape,
            }
        )
    if operation.method != "GET":
        parameters += [{"$ref": f"#/components/parameters/{name}"} for name in _HEADERS]
    return parameters


def _describe(operation: Operation, schemas: dict[Any, Json]) -> Json:
    summary, _, description = operation.description.partition("\n\n")
    needs = f", with the action `{operation.action}`" if operation.action else ""
    problem = {"application/problem+json": {"schema": schemas[ProblemDocument]}}
    responses: Json = {"default": {"description": "A refusal.", "content": problem}}
    if operation.answer_type is NoneType or NoneType in get_args(operation.answer_type):
        responses["204"] = {"description": "Nothing to return."}
    if (answer := _json_answer(operation)) is not None:
        responses["200"] = {
            "description": "Done.",
            "content": {"application/json": {"schema": schemas[answer]}},
        }
    elif operation.answer_type is not NoneType:
        responses["200"] = {"description": "The content.", "content": {"*/*": {}}}
    described: Json = {
        "operationId": operation.name,
        "tags": [operation.tag],
        "summary": " ".join(summary.split()),
        "description": f"{description}\n\nFor {operation.who.value}{needs}.".strip(),
        "parameters": _parameters(operation),
        "responses": responses,
    }
    if operation.body_type is not None:
        content = {"application/json": {"schema": schemas[operation.body_type]}}
        described["requestBody"] = {"required": True, "content": content}
    if operation.who is Who.PUBLIC:
        described["security"] = []
    return described


def openapi_document(operations: Iterable[Operation]) -> Json:
    operations = list(operations)
    used = (shape for operation in operations for shape in (operation.body_type, _json_answer(operation)))
    types = [ProblemDocument, *dict.fromkeys(shape for shape in used if shape is not None)]
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    by_type = dict(zip(types, schemas, strict=True))
    paths: dict[str, Json] = {}
    for operation in operations:
        methods = paths.setdefault(operation.path.replace("*}", "}"), {})
        methods[operation.method.lower()] = _describe(operation, by_type)
    headers = {
        name: {"name": name, "in": "header", "description": about, "schema": {"type": "string"}}
        for name, about in _HEADERS.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Blackboard", "version": version("agent-blackboard")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "parameters": headers,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
