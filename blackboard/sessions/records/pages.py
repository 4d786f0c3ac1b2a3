"""A report as a few kinds of block, which are then written as Markdown or HTML, or drawn on a terminal.

Blocks hold plain text only. Each writer escapes all of it, so nobody's words can become markup.
"""

import html
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from blackboard.prose import one_line

Tone = Literal["plain", "good", "bad", "waiting", "quiet"]


class Heading(NamedTuple):
    text: str
    level: int = 2
    tone: Tone = "plain"


class Paragraph(NamedTuple):
    text: str
    tone: Tone = "plain"


class Items(NamedTuple):
    """A list in which each item has a label."""

    items: list[tuple[str, str]]


class Quotes(NamedTuple):
    """Each quote with where it is from."""

    quotes: list[tuple[str, str]]


Block = Heading | Paragraph | Items | Quotes

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=^\d)[.)]|(?<=:)/(?=/)|@")
_SPOKEN = {name: name.replace("_", " ") for name in ("not_applicable", "cannot_check", "changes_requested")}
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.55 system-ui, sans-serif }
main { max-width: 50rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.25 } h2 { font-size: 1.2rem; margin: 1.8rem 0 .5rem }
h3 { font-size: 1rem; margin: 1.5rem 0 .3rem } p { margin: .4rem 0 }
dl { display: grid; grid-template-columns: minmax(7rem, 12rem) 1fr; gap: .4rem 1rem; margin: .5rem 0 }
dt { font-weight: 600 } dd { margin: 0 }
blockquote { margin: .5rem 0; padding: 0 .9rem; border-left: 3px solid #8886 }
cite { font-style: normal; font-size: .85rem; margin-left: .4rem }
.good { color: light-dark(#116329, #56d364) } .bad { color: light-dark(#b3261e, #ff8a80) }
.waiting { color: light-dark(#7d4e00, #e3b341) } .quiet, cite { color: light-dark(#57606a, #a5adb8) }
@media (max-width: 32rem) { dl { display: block } dd { margin-bottom: .6rem } }
"""


def section(title: str, items: list[tuple[str, str]], tone: Tone = "plain") -> list[Block]:
    """A heading over a list, or nothing if the list is empty."""
    return [Heading(title, tone=tone), Items(items)] if items else []


def spoken(answer: str | float | None) -> str:
    """An answer as it reads in a sentence. A phrase that someone wrote as an option stays as it is."""
    if answer is None:
        return "abstained"
    return _SPOKEN.get(answer, answer) if isinstance(answer, str) else f"{answer:.10g}"


def as_markdown(blocks: Iterable[Block]) -> str:
    def plain(text: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", one_line(text))

    parts = []
    for block in blocks:
        match block:
            case Heading(text, level):
                parts.append(f"{'#' * level} {plain(text)}")
            case Paragraph(text):
                parts.append(plain(text))
            case Items(items):
                parts.append("\n".join(f"- **{plain(label)}:** {plain(text)}" for label, text in items))
            case Quotes(quotes):
                parts += [f"> {plain(text)} ({plain(source)})" for source, text in quotes]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_html(blocks: list[Block]) -> str:
    """One file that loads nothing and runs nothing."""
    plain, parts = html.escape, []
    for block in blocks:
        match block:
            case Heading(text, level, tone):
                parts.append(f'<h{level} class="{tone}">{plain(text)}</h{level}>')
            case Paragraph(text, tone):
                parts.append(f'<p class="{tone}">{plain(text)}</p>')
            case Items(items):
                pairs = "".join(f"<dt>{plain(label)}</dt><dd>{plain(text)}</dd>" for label, text in items)
                parts.append(f"<dl>{pairs}</dl>")
            case Quotes(quotes):
                parts += [f"<blockquote>{plain(q)} <cite>{plain(at)}</cite></blockquote>" for at, q in quotes]
    title = next((block.text for block in blocks if isinstance(block, Heading)), "")
    body = "\n".join(parts)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{plain(title)}</title>
<style>{_STYLE}</style>
<main>
{body}
</main>
</html>
"""
