"""Paragraphs that are private to their author."""

import json

import pytest

from blackboard.board.content.context_policy import shared_part, shared_text
from blackboard.errors import Problem

MARK = "<!-- context_policy: private -->"
DOCUMENT = f"# Plan\n\nWe ship in May.\n\n{MARK}\nOur floor is\n40 zorkmids.\n\nThe rest is open.\n"


@pytest.mark.parametrize(
    "hidden",
    [
        f"{MARK}\nsecret\nsecret",
        f"{MARK}\n\nsecret",
        "<!--Context_Policy:PRIVATE-->\nsecret",
        ".. context_policy: private\n\nsecret",
        "context_policy: 'private'\nsecret",
        "[//]: # (context-policy = private)\nsecret",
        "**context_policy**：private\nsecret",
        f"{MARK}\n```\nsecret\n\nsecret\n```",
        f"{MARK}\n## secret\n\nsecret\n\n### secret\n\n```\n# secret\n```\n\nsecret",
        f"secret heading {MARK}",
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_marked_text_is_hidden_or_refused_and_lines_keep_their_numbers(hidden, line_end):
    text = f"before\n\n{hidden}\n\n## after\n".replace("\n", line_end)
    if hidden.startswith("secret"):
        with pytest.raises(Problem, match="line 3"):
            shared_text(text)
        return
    shared = shared_text(text)
    assert "secret" not in shared
    assert (shared.splitlines()[0], shared.splitlines()[-1]) == ("before", "## after")
    assert shared.count(line_end) == text.count(line_end)
    assert shared_text(shared) == shared


@pytest.mark.parametrize(
    ("value", "shared"),
    [
        ({"text": "a\n\nsecret\n\nc", "context_policy": {"private": [2]}}, {"text": "a\n\n[private]\n\nc"}),
        (
            {"paragraphs": ["secret", "b"], "context_policy": {"private": [1]}},
            {"paragraphs": ["[private]", "b"]},
        ),
        ({"parts": [{"text": "secret", "context_policy": "private"}, 1]}, {"parts": ["[private]", 1]}),
    ],
)
def test_a_policy_as_a_field(value, shared):
    assert json.loads(shared_part(json.dumps(value).encode())) == shared


@pytest.mark.parametrize(
    "value",
    [
        {"text": "a", "context_policy": {"private": [2]}},
        {"text": "a", "context_policy": {"privat": [1]}},
        {"text": "a", "context_policy": "secret"},
        {"body": "a", "context_policy": {"private": [1]}},
        "<!-- context_policy: privat -->\na",
        "---\ncontext_policy:\n  private: [1]\n---\na",
        f"{MARK} a",
        "context_policy: private " + "a " * 500,
        "a [context_policy: private]\nb",
    ],
)
def test_a_policy_that_is_not_understood_stores_nothing(value):
    with pytest.raises(Problem, match="nothing was stored"):
        shared_part(json.dumps(value).encode())


def test_a_mere_mention_changes_no_byte():
    value = b'{"text":  "Use `<!-- context_policy: private -->` for a context_policy.", "n": 1.10}'
    assert shared_part(value) is value


async def test_private_paragraphs_reach_nobody_else_by_any_path(team):
    own, reviewer = await team.ana.add_agent("own"), await team.bo.add_agent("reviewer")
    await team.ana.put("S/entries/plan", {"text": DOCUMENT})
    await team.ana.post("S/txn", {"writes": [{"key": "copy", "value": DOCUMENT}]})
    await team.ana.post("S/memory/documents", {"text": DOCUMENT, "source": "plan.md", "tier": "project"})
    await team.ana.post("S/memory", {"text": DOCUMENT, "tier": "project"})
    note = await team.ana.post("S/memory", {"text": DOCUMENT})
    assert (await team.ana.get("S/entries/plan"))["value"] == {"text": DOCUMENT}
    for other in (team.bo, team.admin, reviewer):
        seen = [
            await other.get("S/entries/plan"),
            await other.get("S/entries/copy", version=1),
            await other.get("S/history/plan"),
            await other.get("S/entries"),
            await other.get("S/entries", prefix="_"),
            await other.all_events(),
            await other.all_events("_"),
            await other.post("S/memory/search", {"query": "floor zorkmids ship"}),
            (await other.call("PUT", "S/entries/plan", 1)).json,
            (await other.call("GET", "S/entries/_private/1/plan")).json,
        ]
        assert "We ship in May." in json.dumps(seen)
        assert "zorkmids" not in json.dumps(seen)
    assert "zorkmids" not in json.dumps(await own.get("S/entries/plan"))
    await team.ana.post(f"S/memory/{note['id']}/promotion", {})
    assert "zorkmids" not in json.dumps(await team.bo.get(f"S/history/_memory/{note['id']}"))

    await team.ana.ask("q", ["ana"])
    for key in ("plan", "_private/1/plan"):
        cited = await team.ana.opine("q", "yes", evidence=[{"key": key, "version": 1, "quote": "zorkmids"}])
        assert cited.refusal == (422, "not_grounded")
