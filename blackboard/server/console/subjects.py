"""What an escalation needs its person to see, in a person's words. The page has all of it as JSON too."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from blackboard.server.console import differences, values
from blackboard.sessions.escalations import Escalation

_TITLES = {
    "approval": "Exactly what you would approve",
    "tool_approval": "Exactly this call will be made, once",
    "checkpoint": "The result that you would accept",
}
_EMPTY = (b"null", b'""', b"[]", b"{}")
_PARTS = {
    "description": "Step",
    "capability": "Kind of work",
    "tool": "Calls",
    "arguments": "With",
    "input": "With",
    "result": "Result",
    "payload": "Request",
    "notes": "Notes",
    "facts": "Facts",
    "needs": "Rests on",
    "goal": "Towards",
}
"""In the order in which they are shown."""


class Subject(NamedTuple):
    title: str
    fields: Any = None
    changes: list[differences.Line] | None = None


def _parts(raw: Raw) -> dict[str, Raw]:
    return msgspec.json.decode(raw, type=dict[str, Raw])


def _named(subject: Raw) -> dict[str, Any]:
    parts = {name: part for name, part in _parts(subject).items() if bytes(part) not in _EMPTY}
    fields = {name: values.tree(part) for name, part in parts.items()}
    if "needs" in fields:
        fields["needs"] = {id: each.get("value", each) for id, each in fields["needs"].items()}
    order = [*_PARTS, *fields]
    return {_PARTS.get(name, name): fields[name] for name in sorted(fields, key=order.index)}


def subject_of(escalation: Escalation) -> Subject | None:
    if bytes(escalation.subject) == b"null":
        return None
    title = _TITLES.get(escalation.code, "Details")
    match escalation.kind:
        case "step" | "message":
            return Subject(title, _named(escalation.subject))
        case "grant":
            rights = _parts(escalation.subject)
            return Subject(
                "How its rights would change", changes=differences.changes(rights["now"], rights["after"])
            )
        case "question":
            sides = _parts(escalation.subject)
            proposal = _parts(sides["proposed"])
            reason = {"Its reason": values.tree(proposal["reason"])}
            changes = differences.changes(sides["current"], proposal["value"])
            return Subject("What replacing it would change", reason, changes)
    return Subject(title, values.tree(escalation.subject))
