"""What changed between two versions of a document, and which questions that bears on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from blackboard.prose import one_line
from blackboard.text import Document, Passage, Topic, TopicFinder, language, sentences, terms

Lines = list[tuple[int, int]]

_ENOUGH_TO_TELL_LANGUAGE = 150
_ENOUGH_TO_SAY_SOMETHING = 4
"""New words. Fewer are a correction."""


class Change(NamedTuple):
    """The sentences of one passage that the other version lacks."""

    passage: Passage
    held: list[str]
    """Their terms."""
    context: list[str]
    """The terms of the whole passage."""


def _sentences(passage: Passage) -> Iterator[tuple[tuple[str, ...], str]]:
    """Rewrapping a paragraph changes nothing. Moving a sentence under another heading does."""
    for sentence in sentences(passage.text):
        yield passage.headings[-1:], one_line(sentence)


def _altered(document: Document, other: Document) -> list[Passage]:
    """The passages that the other version does not have word for word. Most edits leave few."""
    unmatched = Counter((passage.headings[-1:], passage.text) for passage in other.everything)
    altered = []
    for passage in document.everything:
        unmatched[placed := (passage.headings[-1:], passage.text)] -= 1
        if unmatched[placed] < 0:
            altered.append(passage)
    return altered


def _only_in(passages: list[Passage], others: list[Passage]) -> list[Change]:
    unmatched = Counter(sentence for passage in others for sentence in _sentences(passage))
    changes = []
    for passage in passages:
        own = Counter(_sentences(passage))
        if fresh := [text for (under, text), count in own.items() if count > unmatched[under, text]]:
            held, context = (terms(text, stop_words=True) for text in (" ".join(fresh), passage.text))
            changes.append(Change(passage, held, context))
        unmatched.subtract({sentence: min(count, unmatched[sentence]) for sentence, count in own.items()})
    return changes


class Edit:
    def __init__(self, before: Document, after: Document, topics: Iterable[Topic]) -> None:
        self.after = after
        new, old = _altered(after, before), _altered(before, after)
        self._added, self._removed = _only_in(new, old), _only_in(old, new)
        self._new_titles = set(after.topic_titles) - set(before.topic_titles)
        self._lost_titles = set(before.topic_titles) - set(after.topic_titles)
        self._finders = {topic: TopicFinder(topic) for topic in topics}
        titles = set(before.topic_titles) | set(after.topic_titles)
        self._fitting = {
            topic: {title for title in titles if finder.is_title(title)}
            for topic, finder in self._finders.items()
        }

    @property
    def changes_anything(self) -> bool:
        return bool(self._added or self._removed or self._new_titles or self._lost_titles)

    def touches(self, topic: Topic, quotes: Iterable[str], *, found: bool) -> bool:
        """Whether a finding that cites ``quotes``, and ``found`` the topic or not, may now be wrong."""
        changes = self._added + self._removed
        for quote in quotes:
            if self.after.exact(quote) is None or any(quote in change.passage.text for change in changes):
                return True
        if self._fitting[topic] & (self._new_titles | self._lost_titles):
            return True
        if any(self._bears_on(topic, change) for change in changes):
            return True
        return not found and self._may_fill_any_gap

    @cached_property
    def says_something_new(self) -> bool:
        """In any words, and outside the new sections that a topic claims. Only a model can tell of what."""
        claimed = self._new_titles.intersection(chain.from_iterable(self._fitting.values()))
        added = [change for change in self._added if claimed.isdisjoint(change.passage.headings)]
        words = {term for change in added for term in change.held}
        words.difference_update(*(change.held for change in self._removed))
        return len(words) >= _ENOUGH_TO_SAY_SOMETHING

    @cached_property
    def _may_fill_any_gap(self) -> bool:
        return any(self._may_be_about_anything(change) for change in self._added)

    def _bears_on(self, topic: Topic, change: Change) -> bool:
        finder, passage = self._finders[topic], change.passage
        signs = finder.signs(change.held)
        return bool(
            signs.terms
            or not self._fitting[topic].isdisjoint(passage.headings)
            or (signs.cues and finder.signs(change.context).terms)
            or (topic.applies_if and finder.applies_to(change.held))
            or ((label := passage.label) and finder.is_title(label[0]))
        )

    def _may_be_about_anything(self, change: Change) -> bool:
        """A new section that no topic claims, or text that cannot be searched, could fill any gap."""
        passage = change.passage
        if (
            len(passage.text) > _ENOUGH_TO_TELL_LANGUAGE
            and passage.kind == "prose"
            and not language(passage.text)
        ):
            return True
        is_new = not self._new_titles.isdisjoint(passage.headings)
        return is_new and not any(titles.intersection(passage.headings) for titles in self._fitting.values())

    def added_lines(self) -> Lines:
        return [(change.passage.line, change.passage.last_line) for change in self._added]

    def lines_to_reread(self, topic: Topic, quotes: Iterable[str]) -> Lines:
        """What is new, the opening, the topic's own sections, and the passages that were cited."""
        cited = [exact for quote in quotes if (exact := self.after.exact(quote))]
        opening = [(passage.line, passage.last_line) for passage in self.after.prose[:1]]
        return (
            self.added_lines()
            + opening
            + [
                (passage.line, passage.last_line)
                for passage in self.after.everything
                if not self._fitting[topic].isdisjoint(passage.headings)
                or any(q in passage.text for q in cited)
            ]
        )
