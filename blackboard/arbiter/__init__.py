"""Rule files, weighing and learning. Decisions here are pure: data in, data out."""

from blackboard.arbiter.authority import authority_notice, is_suggestion
from blackboard.arbiter.case import Answer, Case, Seat, Verdict, Vote
from blackboard.arbiter.decision import decide, decide_recommendation
from blackboard.arbiter.files.layers import Layer
from blackboard.arbiter.files.loading import load_rules, read_layer
from blackboard.arbiter.sections.rules import Domain, Rule, Rules

__all__ = [
    "Answer",
    "Case",
    "Domain",
    "Layer",
    "Rule",
    "Rules",
    "Seat",
    "Verdict",
    "Vote",
    "authority_notice",
    "decide",
    "decide_recommendation",
    "is_suggestion",
    "load_rules",
    "read_layer",
]
