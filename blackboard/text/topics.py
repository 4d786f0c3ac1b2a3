"""A subject that a document should deal with, and the signs by which it is recognised."""

from typing import NamedTuple

from msgspec import Struct

from blackboard.text.words import Phrases, terms

# "Deployment" is about deploying; "Why deploying large models is hard today" is not.
_SHARE_OF_TITLE = 0.3


class Topic(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    topic: str = ""
    """Its name in a report, in a few words."""
    query: str = ""
    """A short description, to search by meaning."""
    headings: tuple[str, ...] = ()
    """Titles that a section on it may have."""
    terms: tuple[str, ...] = ()
    """Words and phrases that are seldom used for anything else."""
    cues: tuple[str, ...] = ()
    """Everyday words that count only beside a term."""
    applies_if: tuple[str, ...] = ()
    """If given, the topic does not apply to a document that holds none of these."""


class Signs(NamedTuple):
    terms: list[str]
    cues: list[str]


class TopicFinder:
    def __init__(self, topic: Topic) -> None:
        # A question that an admin adds with no search terms is still looked for, by its name.
        name = [topic.topic]
        self._headings = Phrases(topic.headings or name)
        self._terms = Phrases(topic.terms or topic.headings or name)
        self._cues = Phrases(topic.cues)
        sought = (*(topic.terms or topic.headings or name), *topic.cues)
        stems = {phrase: set(terms(phrase, stop_words=True)) for phrase in sought}
        self._parts = {whole: {part for part in stems if stems[part] < stems[whole]} for whole in stems}
        self._triggers = Phrases(topic.applies_if) if topic.applies_if else None

    def is_title(self, title: str) -> bool:
        """Whether a section with this title is about the topic."""
        if not (phrases := self._headings.found_in(title)):
            return False
        matched = {term for phrase in phrases for term in terms(phrase)}
        named = [term for term in terms(title) if not term.isdigit()]
        # Chinese is counted in overlapping pairs, which makes a title look twice as long.
        length = sum(1 if term.isascii() else 0.6 for term in named)
        return max(len(matched), 1) >= _SHARE_OF_TITLE * length

    def signs(self, held: list[str]) -> Signs:
        """What points to the topic in a text split by ``terms(text, stop_words=True)``."""
        found = self._terms.found_among(held)
        cues = self._cues.found_among(held)
        if not found:
            return Signs(found, cues)
        # "Backward compatible" is one sign, although "compatible" is a term too.
        parts = set().union(*(self._parts[phrase] for phrase in found))
        return Signs(
            [each for each in found if each not in parts], [each for each in cues if each not in parts]
        )

    def applies_to(self, held: list[str]) -> bool:
        return self._triggers is None or bool(self._triggers.found_among(held))
