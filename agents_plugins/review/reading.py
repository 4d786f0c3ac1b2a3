"""A document as the reviewers read it, and what they make of one question."""

import re
from collections import Counter
from functools import cached_property
from typing import NamedTuple

from blackboard.text import Document, Passage, Topic, TopicFinder, language, sentences, terms

LONGEST_QUOTE = 320

_WAIVER = re.compile(
    r"\W*(n/a\b|not applicable|does not apply|none\b[^\n]{0,25}$|无\W*$|不适用|不涉及)", re.IGNORECASE
)
_PLACEHOLDER = re.compile(
    r"\W*(tbd|tba|tbc|todo|to do\W*$|to be (written|done|added)|wip\b|lorem ipsum|待补充|待完善)",
    re.IGNORECASE,
)


class Verdict(NamedTuple):
    answer: str | None
    """``covered``, ``weak``, ``missing`` or ``not_applicable``. None abstains."""
    confidence: float
    rationale: str
    quotes: tuple[str, ...] = ()


CANNOT_READ = Verdict(
    None,
    0,
    "Cannot check: The text is too terse, or much of it is in neither English nor simplified Chinese.",
)


class Reading:
    """What all questions about one document have in common, worked out once."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.prose = [passage for passage in document.prose if not is_placeholder(passage.text)]
        self.held = [terms(passage.text, stop_words=True) for passage in self.prose]

    @cached_property
    def readable(self) -> bool:
        """Whether failing to find a word means anything. A third in another language is too much."""
        judged = [passage.text for passage in self.prose if len(passage.text) > 150]
        foreign = sum(len(text) for text in judged if language(text) is None)
        everything = "\n".join(passage.text for passage in self.prose)
        return not everything or (language(everything) is not None and foreign < len(everything) / 3)

    @cached_property
    def term_counts(self) -> Counter[str]:
        return Counter(term for passage in self.document.passages for term in terms(passage.text))

    def not_found(self, topic: Topic, confidence: float, rationale: str, *quotes: str) -> Verdict:
        """Finding nothing means "missing" only if the document can be read and the topic applies."""
        if not self.readable:
            return CANNOT_READ
        finder = TopicFinder(topic)
        if not any(finder.applies_to(held) for held in self.held or [[]]):
            return Verdict("not_applicable", 0.8, f"Nothing mentions {listed(topic.applies_if[:4], 'or')}.")
        return Verdict("missing", confidence, rationale, quotes)


def is_waiver(text: str) -> bool:
    return bool(_WAIVER.match(text))


def is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.match(text)) and (len(text) < 120 or "ipsum" in text)


def opening(passage: Passage) -> str:
    """The passage's first sentence, and the second too if the first says little."""
    first, *rest = sentences(passage.text)
    if len(first) < 50 and rest:
        first = passage.text[: passage.text.index(rest[0], len(first)) + len(rest[0])]
    return shortened(first)


def shortened(quote: str) -> str:
    if len(quote) <= LONGEST_QUOTE:
        return quote
    return quote[: max(quote.rfind(" ", 0, LONGEST_QUOTE), LONGEST_QUOTE // 2)]


def listed(words: "list[str] | tuple[str, ...]", conjunction: str = "and") -> str:
    *others, last = [f'"{word}"' for word in words]
    return f"{', '.join(others)} {conjunction} {last}" if others else last
