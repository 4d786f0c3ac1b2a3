"""Fitting a document into a model's context: in several parts if need be, and never by leaving text out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from blackboard.models import ModelError
from blackboard.text import Document, Passage, Topic, WordIndex, fuse, rank_by_headings


def by_relevance(passages: Sequence[Passage], topic: Topic) -> list[Passage]:
    """All of ``passages``, the likeliest to answer the question first."""
    words = WordIndex(each.text for each in passages).rank(" ".join([topic.query, *topic.terms]))
    headings = rank_by_headings(" ".join([topic.topic, *topic.headings]), passages)
    likely = dict(fuse(headings, words))
    return [passages[n] for n in (*likely, *(n for n in range(len(passages)) if n not in likely))]


def within(document: Document, lines: Iterable[tuple[int, int]]) -> list[Passage]:
    """The passages that begin in any of these ranges of lines."""
    wanted = {line for first, last in lines for line in range(first, last + 1)}
    return [passage for passage in document.everything if passage.line in wanted]


def parts(passages: Sequence[Passage], room: int, count_tokens: Callable[[str], int]) -> Iterator[str]:
    """Texts of at most ``room`` tokens, filled in the order given and laid out in the document's."""
    part: list[Passage] = []
    used = 0
    for passage in passages:
        # Charging every passage for its headings wastes a little room, and can never overfill.
        size = count_tokens(_laid_out([passage])) + 2
        if size > room:
            raise ModelError("model_too_long", "The model's context is too small for even one paragraph.")
        if used + size > room:
            yield _laid_out(part)
            part, used = [], 0
        part.append(passage)
        used += size
    if part:
        yield _laid_out(part)


def _laid_out(passages: list[Passage]) -> str:
    blocks = []
    for headings, section in groupby(
        sorted(passages, key=lambda each: each.start), lambda each: each.headings
    ):
        if headings:
            blocks.append("# " + " > ".join(headings[-3:]))
        blocks += [passage.text for passage in section]
    return "\n\n".join(blocks)
