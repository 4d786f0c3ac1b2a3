"""Others' Markdown as HTML that runs nothing and loads nothing."""

import html
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

import nh3
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

# HTML in the source is shown as text, and an image becomes a link. The cleaner is a second line of defence.
PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
TINTS = ("plain", "good", "bad", "waiting", "active", "quiet", "c0", "c1", "c2", "c3", "c4", "c5", "c6")
"""The classes that a highlight may have."""
_TAGS = "a blockquote br code em hr li mark ol p pre s strong table tbody td th thead tr ul"
_CLEANER = nh3.Cleaner(
    tags=set(_TAGS.split()),
    attributes={"a": {"href"}, "ol": {"start"}, "*": set()},
    allowed_classes={"p": {f"h{level}" for level in range(1, 7)}, "mark": set(TINTS)},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
    link_rel="noopener noreferrer nofollow",
)
_TAG = re.compile(r"(<[^>]*>)")


def clean(markup: str) -> Markup:
    return Markup(_CLEANER.clean(markup))


def as_html(tokens: Sequence[Token]) -> str:
    """A heading is drawn like one, but stays out of the page's own outline."""
    for token in tokens:
        if token.type.startswith("heading_") and token.tag != "p":
            token.attrs, token.tag = {"class": token.tag} if token.nesting > 0 else {}, "p"
    return str(PARSER.renderer.render(tokens, PARSER.options, {}))


@lru_cache(maxsize=1024)
def markdown(text: str) -> Markup:
    return clean(as_html(PARSER.parse(text)))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


@lru_cache(maxsize=256)
def highlighted(markup: str, quotes: tuple[tuple[str, str], ...]) -> Markup:
    """Mark quotes of the source in its HTML, each in its tint. The two have letters and digits in common."""
    parts = _TAG.split(markup)
    texts = [html.unescape(part) for part in parts[::2]]
    whole = "".join(texts)
    letters, places = _letters(whole), [place for place, each in enumerate(whole) if each.isalnum()]
    marked = bytearray(len(whole))
    for quote, tint in quotes:
        start, end = 0, len(whole)
        for wanted in map(_letters, (quote, Markup(as_html(PARSER.parse(quote))).striptags())):
            if wanted and (found := letters.find(wanted)) >= 0:
                start, end = places[found], places[found + len(wanted) - 1] + 1
                break
        marked[start:end] = bytes([TINTS.index(tint) + 1]) * (end - start)
    flags = iter(marked)
    for position, text in enumerate(texts):
        runs = groupby(zip(text, flags, strict=False), key=lambda pair: pair[1])
        pieces = ((on, html.escape("".join(each for each, _ in run))) for on, run in runs)
        parts[2 * position] = "".join(
            f'<mark class="{TINTS[on - 1]}">{run}</mark>' if on and run.strip() else run for on, run in pieces
        )
    return clean("".join(parts))
