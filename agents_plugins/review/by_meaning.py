"""Coverage by meaning: is some section close to a description of the topic, in any words or language?

It tells what a section is about, and is easily fooled by a good title, so it has the least weight.
"""

from typing import TYPE_CHECKING

from agents_plugins.review.reading import Reading, Verdict, is_placeholder, is_waiver, opening
from blackboard.models import Embedder
from blackboard.text import Passage, Topic, rank_by_meaning

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# A cosine, set for the default embedding model.
_CLOSE = 0.52
# A section's opening says what it is about, and embedding the rest would take five times as long.
_OPENING = 400


class Meanings:
    """A document's sections as vectors. Where no heading stands, each paragraph is a section."""

    def __init__(self, reading: Reading, embedder: Embedder) -> None:
        self._reading, self._embedder = reading, embedder
        self._units: list[tuple[str, list[Passage]]] = []
        titles = set(reading.document.topic_titles)
        sections = reading.document.sections
        for section, following in zip(sections, [*sections[1:], None], strict=False):
            passages = section.passages
            if not passages and following and following.level > section.level and section.title in titles:
                passages = following.passages
            prose = [each for each in passages if each.kind == "prose" and not is_placeholder(each.text)]
            if section.title not in titles:
                self._units += [("", [passage]) for passage in prose]
            elif prose:
                self._units.append((section.title, prose))
        self._titles: ArrayLike = []
        self._openings: ArrayLike = []

    async def prepare(self) -> "Meanings":
        self._titles = await self._embedder.embed([title for title, _ in self._units])
        texts = (" ".join([f"{title}.", *(each.text for each in prose)]) for title, prose in self._units)
        self._openings = await self._embedder.embed([text[:_OPENING] for text in texts])
        return self

    async def check(self, topic: Topic) -> Verdict:
        query, *names = await self._embedder.embed(
            [topic.query or topic.topic, topic.topic, *topic.headings[:4]]
        )
        by_title = [dict(rank_by_meaning(name, self._titles)) for name in names]
        closeness = {
            n: (cosine + max(each[n] for each in by_title)) / 2 if self._units[n][0] else cosine
            for n, cosine in rank_by_meaning(query, self._openings)
        }
        best = max(closeness, key=closeness.__getitem__, default=None)
        if best is None or closeness[best] < _CLOSE:
            return self._reading.not_found(topic, 0.55, "No section as a whole is close to it in meaning.")
        title, prose = self._units[best]
        answer = "not_applicable" if is_waiver(prose[0].text) else "covered"
        confidence = round(min(0.9, 0.6 + 2 * (closeness[best] - _CLOSE)), 2)
        subject = f'"{title}"' if title else "A paragraph"
        return Verdict(answer, confidence, f"{subject} is close to it in meaning.", (opening(prose[0]),))
