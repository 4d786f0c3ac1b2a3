"""Coverage by outline: is there a section for the topic, with something real in it?

It knows nothing of the topic's vocabulary, so it misses a topic that is dealt with in passing.
"""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from agents_plugins.review.reading import Reading, Verdict, is_placeholder, is_waiver, listed, opening
from blackboard.text import Passage, Topic, TopicFinder, terms

# Text on the document's own subject repeats its words. Filler under a good heading does not.
_LEAST_SHARED = 0.25
_ENOUGH_TO_COMPARE = 150


def check(reading: Reading, topic: Topic) -> Verdict:
    verdicts = [_judge(reading, title, body) for title, body in _sections(reading, TopicFinder(topic))]
    if verdicts:
        return max(verdicts, key=lambda verdict: (verdict.answer != "missing", verdict.confidence))
    if not any(section.level for section in reading.document.sections):
        return reading.not_found(topic, 0.6, "The document has no headings.")
    return reading.not_found(
        topic, 0.6, f"No heading like {listed(topic.headings[:3] or [topic.topic], 'or')}."
    )


def _sections(reading: Reading, finder: TopicFinder) -> Iterator[tuple[str, list[Passage]]]:
    document = reading.document
    bodies: dict[str, list[Passage]] = {
        title: [] for title in document.topic_titles if finder.is_title(title)
    }
    for passage in document.passages:
        if passage.kind == "comment":
            continue
        for title in bodies.keys() & passage.headings:
            bodies[title].append(passage)
    yield from bodies.items()
    prose = document.prose
    for position, passage in enumerate(prose):
        if (label := passage.label) and finder.is_title(label[0]):
            title, rest = label
            yield title, [replace(passage, text=rest)] if rest else prose[position + 1 : position + 2]


def _judge(reading: Reading, title: str, body: list[Passage]) -> Verdict:
    written = [passage for passage in body if not is_placeholder(passage.text)]
    if not written:
        left = tuple(opening(passage) for passage in body[:1])
        return Verdict("missing", 0.9, f'"{title}" is a heading with nothing written under it yet.', left)
    quote = opening(next((passage for passage in written if passage.kind == "prose"), written[0]))
    if is_waiver(written[0].text):
        return Verdict("not_applicable", 0.95, f'"{title}" says that it does not apply.', (quote,))
    own = Counter(term for passage in written for term in terms(passage.text))
    shared = sum(reading.term_counts[term] > count for term, count in own.items())
    comparable = len(own) >= 8 and reading.term_counts.total() - own.total() >= _ENOUGH_TO_COMPARE
    if comparable and shared < _LEAST_SHARED * len(own):
        reason = f'The text under "{title}" shares almost no words with the rest of the document.'
        return Verdict("missing", 0.6, reason, (quote,))
    # Among several sections that would do, the fullest is the one to quote.
    confidence = round(0.8 + 0.15 * min(own.total(), 40) / 40, 2)
    return Verdict("covered", confidence, f'It has a section "{title}".', (quote,))
