"""Grouping ideas that say nearly the same, and ranking the groups. No I/O."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from blackboard.sessions.brainstorm.ideas import Critique, Idea

_NEUTRAL = 3


class Group(Struct, kw_only=True):
    """An idea and its near-duplicates. Its id and text are those of the first."""

    id: int
    text: str
    authors: list[str]
    ideas: list[Idea]
    critiques: list[Critique] = []
    score: float | None = None
    """The mean of each person's voice and one neutral 3, so that one fan does not outrank a whole room."""
    voices: int = 0


def grouped(ideas: Sequence[Idea]) -> list[Group]:
    from blackboard.text import near_duplicates

    groups = []
    for positions in near_duplicates([idea.text for idea in ideas]):
        alike = [ideas[position] for position in positions]
        authors = list(dict.fromkeys(idea.agent for idea in alike))
        groups.append(Group(id=alike[0].id, text=alike[0].text, authors=authors, ideas=alike))
    return groups


def ranked(ideas: Sequence[Idea], critiques: Sequence[Critique]) -> list[Group]:
    """The best first. A person and their agents share one voice, and no agent scores its own idea."""
    groups = grouped(ideas)
    group_of = {idea.id: group.id for group in groups for idea in group.ideas}
    latest: dict[int | None, dict[str, Critique]] = defaultdict(dict)
    for critique in critiques:
        latest[group_of.get(critique.idea)][critique.agent] = critique
    for group in groups:
        group.critiques = list(latest[group.id].values())
        scores: dict[str, list[float]] = defaultdict(list)
        for critique in group.critiques:
            if critique.agent == critique.person or critique.agent not in group.authors:
                scores[critique.person].append(critique.score)
        if scores:
            group.score, group.voices = round(fmean([_NEUTRAL, *map(fmean, scores.values())]), 2), len(scores)
    return sorted(groups, key=lambda group: (-(group.score or _NEUTRAL), -len(group.authors), group.id))
