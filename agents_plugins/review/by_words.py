"""Coverage by vocabulary: do a few neighbouring paragraphs use the topic's words?

It needs no headings, and a heading alone does not satisfy it. It misses a topic put in other words.
"""

from typing import NamedTuple

from agents_plugins.review.reading import Reading, Verdict, is_waiver, listed, shortened
from blackboard.text import Topic, TopicFinder, sentences, terms

_NEIGHBOURS = 3
# Points: one for each term, one for a fitting title, and a third for each of up to three cues.
# A phrase elsewhere in the document adds two thirds: unlike a word, it is seldom there by chance.
_CUE = 1 / 3
_PHRASE_ELSEWHERE = 2 / 3
_COVERED = 1.6


class Stretch(NamedTuple):
    points: float
    positions: list[int]
    words: list[str]
    titled: bool


def check(reading: Reading, topic: Topic) -> Verdict:
    finder = TopicFinder(topic)
    titles = {title for title in reading.document.topic_titles if finder.is_title(title)}
    best = max(_stretches(reading, finder, titles), key=lambda each: each.points + each.titled, default=None)
    for passage in reading.prose:
        if passage.headings and passage.headings[-1] in titles and is_waiver(passage.text):
            return Verdict("not_applicable", 0.8, "The author says so.", (shortened(passage.text),))
    if best is None:
        sought = listed((topic.terms or topic.headings)[:4] or [topic.topic], "or")
        return reading.not_found(topic, 0.8, f"No words like {sought}.")
    quotes = _telling_sentences(reading, finder, best)
    words = listed(best.words[:5])
    if best.points >= _COVERED or best.titled:
        confidence = round(min(0.95, max(0.65, 0.6 + (best.points - 2) / 3)), 2)
        return Verdict("covered", confidence, f"It speaks of {words}.", quotes)
    # One word alone is too often meant in another sense to be worth a reader's time.
    nearest = quotes[:1] if best.points > 1 or _is_phrase(best.words[0]) else ()
    return reading.not_found(topic, 0.7, f"Only a passing mention: {words}.", *nearest)


def _stretches(reading: Reading, finder: TopicFinder, titles: set[str]) -> list[Stretch]:
    signs = [finder.signs(held) for held in reading.held]
    phrases = list(filter(_is_phrase, dict.fromkeys(term for each in signs for term in each.terms)))
    stretches = []
    for first, passage in enumerate(reading.prose):
        titled = not titles.isdisjoint(passage.headings)
        if not (titled or signs[first].terms):
            continue
        following = range(first, min(first + _NEIGHBOURS, len(signs)))
        near = [n for n in following if reading.prose[n].headings == passage.headings]
        found = list(dict.fromkeys(term for n in near for term in signs[n].terms))
        # Away from a fitting title, a cue counts only in a paragraph that also holds a term.
        cues = list(dict.fromkeys(cue for n in near if titled or signs[n].terms for cue in signs[n].cues))
        if found or cues:
            points = len(found) + titled + _CUE * min(len(cues), 3)
            elsewhere = [phrase for phrase in phrases if found and phrase not in found][:1]
            points += _PHRASE_ELSEWHERE * (bool(elsewhere) and points < _COVERED)
            stretches.append(Stretch(points, near, found + elsewhere + cues, titled))
    return stretches


def _is_phrase(term: str) -> bool:
    return len(terms(term)) > 1


def _telling_sentences(reading: Reading, finder: TopicFinder, stretch: Stretch) -> tuple[str, ...]:
    def points(sentence: str) -> float:
        signs = finder.signs(terms(sentence, stop_words=True))
        return len(signs.terms) + _CUE * len(signs.cues)

    candidates = [sentence for n in stretch.positions for sentence in sentences(reading.prose[n].text)]
    return tuple(shortened(each) for each in sorted(candidates, key=points, reverse=True)[:2] if points(each))
