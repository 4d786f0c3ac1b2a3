"""Every operation, called with values drawn from its own schemas and then spoilt. None may fail with 500."""

import json
import random
from urllib.parse import quote

from faults.length import EXAMPLES, LONG
from support.api import Team
from support.tasks import inbox, step, submit

ROUNDS = EXAMPLES // 10
TEXTS = [
    "",
    " ",
    "\0",
    "a\0b",
    "a/b",
    "_",
    "..",
    "%",
    "\n",
    "é" * 700,
    "x" * 30_000,
    "\U0010ffff",
    "*",
    "0",
    "'\"<{",
]
TEXTS += [
    "1-000000000000",
    "9" * 18 + "-abcdef012345",
    "0001-01-01T00:00:00+23:59",
    "9999-12-31T23:59:59-23:59",
]
NUMBERS = [0, -1, 1, 2, 0.5, 1e-320, 2**31, 2**53, 2**63, 10**30, 1e308, -1e308]
# Named one by one, so that no feature which makes the server call an address is ever given a made-up one.
FEATURES = {
    "Access",
    "Audit",
    "Confirming and rolling back",
    "Entries",
    "Escalations",
    "Files",
    "Ideas",
    "Leases",
}
FEATURES |= {"Mediation", "Memory", "Messages", "Models", "Overview", "Plugins", "Questions", "Records"}
FEATURES |= {"Registry", "Reviews", "Rules", "Schemas", "Sessions", "Signing in", "Tasks", "Tuning", "Tuples"}
FEATURES |= {"Watching"}
# These would end the test's own tokens, or take words out of its board.
SPARED = ("/v1/users/", "/members/", "/v1/agents/", "/v1/erasures")


class Drawing:
    def __init__(self, document, known, seed):
        self.schemas, self.known, self.chance = document["components"]["schemas"], known, random.Random(seed)

    def draw(self, schema, name, depth=0):
        chance = self.chance
        if "$ref" in schema:
            return self.draw(self.schemas[schema["$ref"].rpartition("/")[2]], name, depth)
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return self.draw(chance.choice(choices), name, depth)
        if "enum" in schema:
            return chance.choice(schema["enum"])
        spoilt = chance.random() < 0.2
        match schema.get("type"):
            case "string":
                return chance.choice(
                    TEXTS if spoilt else self.known.get(name, ["word", f"n{chance.randrange(99)}"])
                )
            case "integer" | "number":
                return 0 if name == "wait" else chance.choice(NUMBERS) if spoilt else 1
            case "boolean":
                return chance.random() < 0.3
            case "null":
                return None
            case "array":
                items = schema.get("prefixItems") or [schema.get("items", {})] * chance.choice([1, 1, 2])
                return [self.draw(item, name, depth + 1) for item in items if depth < 5]
            case "object" if "properties" in schema:
                return {
                    field: self.draw(part, field, depth + 1)
                    for field, part in schema["properties"].items()
                    if field in schema.get("required", ()) or field == "options" or chance.random() < 0.3
                }
            case "object":
                return {
                    self.draw({"type": "string"}, name): self.draw(
                        schema.get("additionalProperties") or {}, name
                    )
                }
        return chance.choice([None, {"a": chance.choice(TEXTS)}, {"a": chance.choice(NUMBERS)}, [], "word"])

    def request(self, path, operation):
        query = {}
        for parameter in (each for each in operation.get("parameters", ()) if "$ref" not in each):
            name = parameter["name"]
            value = self.draw(parameter["schema"], name)
            text = value if isinstance(value, str) else json.dumps(value)
            if parameter["in"] == "path":
                fitting = self.known.get(path.partition(f"/{{{name}}}")[0].rpartition("/")[2] + "/", [text])
                text = "team" if name == "space" else self.chance.choice([text[:900], *fitting * 3])
                path = path.replace(f"{{{name}}}", quote(text, safe=""))
            elif name == "wait":
                query[name] = 0
            elif parameter["in"] == "query" and (parameter.get("required") or self.chance.random() < 0.4):
                query[name] = text[:900]
        content = operation.get("requestBody", {}).get("content", {}).get("application/json")
        return path, json.dumps(self.draw(content["schema"], "")).encode() if content else b"", query


async def test_no_request_meets_an_internal_error(start, caplog):
    server = await start()
    team = await Team.gather(server.admin)
    ana, agent = team.ana, await team.ana.add_agent("helper", capabilities={"work": 1})
    await ana.ask("q", ["helper", "ana"])
    await ana.post("S/sessions", {"id": "s", "topic": "Launch", "panel": ["helper"], "kind": "brainstorm"})
    task = await submit(ana, step("a"), step("b", risk="spending"))
    names = ["helper", "ana", "bo"]
    known = {
        **dict.fromkeys(
            ["panel", "agent", "person", "recipient", "members", "participants", "assignee"], names
        ),
        "space": ["team"],
        "spaces": ["team"],
        "key": ["brief", "word"],
        "answer": ["yes", "approve"],
        "options": ["yes", "no", "maybe"],
        "capability": ["work"],
        "quote": ["ship"],
        "task": [task],
        "questions/": ["q"],
        "sessions/": ["s"],
        "tasks/": [task],
        "steps/": ["a"],
        "agents/": ["helper"],
        "escalations/": [each["id"] for each in await inbox(ana)],
    }
    document = await ana.get("/openapi.json")
    drawing = Drawing(document, known, random.random() if LONG else 1)
    failed, succeeded = {}, set()
    for _ in range(ROUNDS):
        for template, methods in document["paths"].items():
            for method, operation in methods.items():
                if operation["tags"][0] not in FEATURES or any(part in template for part in SPARED):
                    continue
                path, body, query = drawing.request(template, operation)
                for caller in (*drawing.chance.sample([ana, agent], 2), team.admin):
                    reply = await caller.call(method.upper(), path, body, **query)
                    if reply.status != 403:
                        break
                if reply.status >= 500:
                    failed[operation["operationId"]] = path[:200], body[:300], reply.body[:200]
                elif reply.status < 300:
                    succeeded.add(operation["operationId"])
    assert not failed, failed
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []
    assert len(succeeded) > 50, "The values should get past the first checks."
    assert (await team.admin.get("/v1/verification"))["ok"]
