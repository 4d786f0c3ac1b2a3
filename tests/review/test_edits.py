"""Which questions an edit reopens."""

import pytest

from blackboard.arbiter import load_rules
from blackboard.sessions.review.edits import Edit
from blackboard.text import split

BEFORE = """\
# Plan

## Colours

The page is blue.

The link is green. It is underlined.

## Security

Only members see it.
"""
CHECKS = {id: load_rules().checklist[id] for id in ("security", "rollout", "usage")}


def reopened(after, cited=()):
    """Security was found and cites its section; the others were not found, and cite ``cited``."""
    edit = Edit(split(BEFORE), split(after), CHECKS.values())
    quotes = {"security": ["Only members see it."], "rollout": cited, "usage": []}
    return {id for id, check in CHECKS.items() if edit.touches(check, quotes[id], found=id == "security")}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("is blue", "is red", set()),
        ("members see", "members\nsee", set()),
        ("Only members", "All members", {"security"}),
        ("see it.\n", "see it.\n\nGuests too.\n", {"security"}),
        ("## Security\n", "", {"security"}),
        ("is blue.", "is blue. An attacker can repaint it.", {"security"}),
        ("is blue.", "is blue. We can roll back.", {"rollout"}),
        ("## Security", "## Launch\n\nOn Monday.\n\n## Security", {"rollout"}),
        ("## Security", "## On the day\n\nOn Monday.\n\n## Security", {"rollout", "usage"}),
    ],
)
def test_an_edit_reopens_what_it_bears_on(old, new, expected):
    assert reopened(BEFORE.replace(old, new)) == expected


def test_a_change_beside_a_quote_reopens_the_finding_that_cites_it():
    assert reopened(BEFORE.replace("is underlined", "is hidden"), ["The link is green."]) == {"rollout"}


def test_a_short_line_that_is_added_is_read_though_it_passes_for_a_heading():
    before = "Exports run at night.\n\n"
    edit = Edit(split(before, "text"), split(before + "Card numbers go in the log", "text"), [])
    assert edit.added_lines() == [(3, 3)]
