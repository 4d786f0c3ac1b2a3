"""The life of a session, as a table. Nothing here does I/O, and the manual's diagram is drawn from it.

Every state that is not an end has a way out when the session runs out of time or tokens, which is why a
session always ends. An end is not a tomb: a late ruling can still conclude an expired session, and a new or
reopened question starts one again, with a new budget. Only closing is final.
"""

from typing import Literal

State = Literal["proposing", "ranking", "open", "waiting", "concluded", "expired", "closed"]
Cause = Literal["proposed", "ranked", "asked", "escalated", "settled", "ran_out", "closed"]

MEANINGS: dict[Cause, str] = {
    "proposed": "ideas are in",
    "ranked": "critiques are in",
    "asked": "question added or reopened",
    "escalated": "only rulings are left",
    "settled": "every question is settled",
    "ran_out": "out of time or tokens",
    "closed": "owner closes it",
}

TRANSITIONS: dict[State, dict[Cause, State]] = {
    "proposing": {"proposed": "ranking", "ran_out": "expired", "closed": "closed"},
    "ranking": {"ranked": "concluded", "ran_out": "expired", "closed": "closed"},
    "open": {"escalated": "waiting", "settled": "concluded", "ran_out": "expired", "closed": "closed"},
    "waiting": {"asked": "open", "settled": "concluded", "ran_out": "expired", "closed": "closed"},
    "concluded": {"asked": "open", "closed": "closed"},
    "expired": {"asked": "open", "settled": "concluded", "closed": "closed"},
    "closed": {},
}

ENDS: frozenset[State] = frozenset({"concluded", "expired", "closed"})


def first_state(kind: str) -> State:
    return "proposing" if kind == "brainstorm" else "open"


def diagram() -> str:
    """The table in Mermaid's notation."""
    lines = [f"[*] --> {first_state(kind)}: {kind}" for kind in ("brainstorm", "review")]
    lines += [
        f"{state} --> {target}: {MEANINGS[cause]}"
        for state, exits in TRANSITIONS.items()
        for cause, target in exits.items()
    ]
    return "\n    ".join(["stateDiagram-v2", *lines])


if __name__ == "__main__":
    print(diagram())
