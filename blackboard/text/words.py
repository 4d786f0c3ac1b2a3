"""The terms by which English and Chinese text is searched."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from Stemmer import Stemmer

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
# Scripts that are written without spaces, or that join endings to a word: Han, kana, Thai and Hangul.
_UNSPACED = _HAN + "\u3040-\u30ff\u0e00-\u0e7f\uac00-\ud7af"
_RUN = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
_SIMPLIFIED = re.compile("[这个们为说与会对时从实现应发统数务]")
_TRADITIONAL = re.compile("[這個們為說與會對時從實現應發統數務]")

STOP_WORDS = frozenset(
    "a about after all also an and any are as at be been before being but by can could did do does each "  # noqa: SIM905
    "for from had has have he her his how i if in into is it its may more most must my no not of on only "
    "or other our s she should so some such t than that the their them then there these they this those to "
    "us was we were what when where which while who why will with would you your".split()
)
# Common words that other languages in the Latin alphabet do not share. The last line is for terse notes.
_ONLY_ENGLISH = frozenset(
    "about after and any been before being but could does each from how if into it its more must not only "  # noqa: SIM905
    "other our should some such than that the their them then there these they this those were what when "
    "where which while who why with would you your need "
    "add allow change goal goals keep make needs new remove risk risks use users uses using without".split()
)

_STEMMER = Stemmer("english", 0)
# The stemmer would make these "author", "limit", "object", "observe" and "perform".
_OWN_STEMS = ("authoris", "authoriz", "limitation", "objective", "observability", "performance")


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return next((kept for kept in _OWN_STEMS if word.startswith(kept)), None) or str(_STEMMER.stemWord(word))


def _runs(text: str) -> list[tuple[str, str]]:
    return _RUN.findall(unicodedata.normalize("NFKC", text).casefold())


def terms(text: str, *, stop_words: bool = False) -> list[str]:
    """Lower-case word stems in order, without words like "the" unless ``stop_words`` asks for them.

    Chinese gives every pair of neighbouring characters, so that words of two characters are found.
    """
    found: list[str] = []
    for unspaced, word in _runs(text):
        if unspaced:
            found.extend(unspaced[n : n + 2] for n in range(max(1, len(unspaced) - 1)))
        elif stop_words or word not in STOP_WORDS:
            found.append(_stem(word))
    return found


class Phrases:
    """Finds given words and phrases in a text, whatever their case and endings."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._by_first_term: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
        for phrase in phrases:
            if wanted := terms(phrase, stop_words=True):
                self._by_first_term[wanted[0]].append((wanted, phrase))

    def found_in(self, text: str) -> list[str]:
        """The phrases that ``text`` holds, each once, in order of appearance."""
        return self.found_among(terms(text, stop_words=True))

    def found_among(self, held: list[str]) -> list[str]:
        """The same for a text that is already split by ``terms(text, stop_words=True)``."""
        if self._by_first_term.keys().isdisjoint(held):
            return []
        matches = (
            phrase
            for n, term in enumerate(held)
            for wanted, phrase in self._by_first_term.get(term, ())
            if held[n : n + len(wanted)] == wanted
        )
        return list(dict.fromkeys(matches))


def language(text: str) -> Literal["en", "zh"] | None:
    """``en`` or ``zh`` if the text is mainly English or simplified Chinese, and otherwise None."""
    runs = _runs(text)
    words = [word for _, word in runs if word and not word.isdigit()]
    unspaced = "".join(run for run, _ in runs)
    if len(unspaced) > len(words):
        if len(_TRADITIONAL.findall(unspaced)) > len(_SIMPLIFIED.findall(unspaced)):
            return None
        # Japanese shares the Han characters, but is never nearly all of them.
        return "zh" if len(_HAN_CHARACTER.findall(unspaced)) > 0.9 * len(unspaced) else None
    return "en" if sum(word in _ONLY_ENGLISH for word in words) > 0.04 * len(words) else None
