"""Taking the paragraphs that a ``context_policy`` marks private out of a document.

They are taken out before the value is written, and the whole document goes to a second key that only its
author may read. So no list, watch, history, citation or prompt has to know about them.
"""

import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from blackboard.board.callers import Caller, agent_of
from blackboard.board.limits import nesting, too_deep
from blackboard.board.shapes import Details, Reference
from blackboard.board.transaction import Transaction
from blackboard.board.view import View
from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store import Event

FIELD = "context_policy"
WITHHELD = "[private]"
ORIGINALS = "_private/"
_ENVELOPE_LEVELS = 4
"""A request wraps a value in this many levels at most."""

_NAME = "context[-_]policy"
_MENTION = re.compile(_NAME, re.IGNORECASE)
_WITHHELD_IN_JSON = re.compile(re.escape(WITHHELD.encode()))
_MENTION_IN_JSON = re.compile(_NAME.encode())
# It opens a line, in whatever punctuation makes a comment there. In backticks it is only being talked about.
_MARK = re.compile(rf"[^\w`]*{_NAME}[\s*]*[:=：]+(.*)", re.IGNORECASE | re.DOTALL)
_INSIDE_A_LINE = re.compile(rf"(?<!`)(?:<!--|[\[({{])\s*{_NAME}\s*[:=：]", re.IGNORECASE)
_MARK_IN_FILE = re.compile(rf"[\r\n][^\w`\r\n]{{0,40}}{_NAME}\W{{1,20}}private".encode(), re.IGNORECASE)
_LONGEST_MARK = 100
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_HASHES = re.compile(r" {0,3}(#{1,6})\s")
_UNDERLINE = re.compile(r"([=\-~^\"'*+#])\1{2,}\s*")
_FENCE = re.compile(r"\s*(```|~~~)")


class _Numbered(Struct, forbid_unknown_fields=True):
    private: list[Annotated[int, Meta(ge=1)]]


def _unclear(what: str) -> Problem:
    return Problem(
        422,
        "bad_context_policy",
        f"{what}, so nothing was stored. Put a line `<!-- {FIELD}: private -->` above the paragraph, "
        f'or give "{FIELD}": {{"private": [2]}} beside "text" or "paragraphs".',
    )


def _original_key(shared: Event) -> str:
    return f"{ORIGINALS}{shared.version}/{shared.key}"


async def keep_original(tx: Transaction, shared: Event, value: bytes) -> None:
    """A person's own agents are not among its readers: what they read, they may repeat."""
    author = [shared.principal, agent_of(shared.principal, shared.actor)]
    details = Details(inputs=(Reference(shared.key, shared.version),))
    await tx.put(
        shared.space, _original_key(shared), value, type="entry.withheld", audience=author, details=details
    )


async def carry_original(tx: Transaction, old: Event, new: Event) -> None:
    """A version that is brought back keeps its private paragraphs, for the same author."""
    if original := await tx.get(old.space, _original_key(old)):
        author = (original.audience or "").split()
        await tx.put(new.space, _original_key(new), original.value, type="entry.withheld", audience=author)


async def as_written(view: View, caller: Caller, shared: Event) -> Event:
    """The version with its private paragraphs, if the caller is their author."""
    if not _WITHHELD_IN_JSON.search(shared.value or b""):
        return shared
    original = await view.get(shared.space, _original_key(shared))
    return replace(shared, value=original.value) if original and caller.in_audience(original) else shared


def _mentions_policy(json: bytes) -> bool:
    return _MENTION_IN_JSON.search(json.lower()) is not None


def _not_shareable() -> Problem:
    return Problem(
        422,
        "private_value",
        f"Others will read this, and a {FIELD} marks some of it private. Leave that out, "
        "or write it as an entry and refer to that.",
    )


async def with_nothing_private(document: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Pass on a text file, which is stored as it is, unless it has a mark."""
    seen = b"\n"
    async for chunk in document:
        seen = seen[-_LONGEST_MARK:] + chunk
        if _mentions_policy(seen) and _MARK_IN_FILE.search(seen):
            raise _not_shareable()
        yield chunk


def check_nothing_private(request: bytes, settings: Settings) -> None:
    """For a request whose text others will read, and which has no place to keep a part back."""
    if not _mentions_policy(request):
        return
    if nesting(request) > settings.max_nesting + _ENVELOPE_LEVELS:
        raise too_deep(settings)
    if shared_part(request) is not request:
        raise _not_shareable()


def shared_part(value: bytes) -> bytes:
    """The JSON text that others may see. It is ``value`` itself if nothing is private."""
    if not _mentions_policy(value):
        return value
    try:
        return _shared_part(value)
    except msgspec.DecodeError as error:
        raise _unclear(f"A value that mentions a {FIELD} could not be read ({error})") from None


def _shared_part(value: bytes) -> bytes:
    match value.lstrip()[:1]:
        case b'"':
            text = msgspec.json.decode(value, type=str)
            shared = shared_text(text)
            return value if shared == text else msgspec.json.encode(shared)
        case b"[":
            items = msgspec.json.decode(value, type=list[Raw])
            parts = [Raw(shared_part(bytes(item))) for item in items]
            return value if parts == items else msgspec.json.encode(parts)
        case _:
            fields = msgspec.json.decode(value, type=dict[str, Raw])
            kept = _apply_policy(dict(fields))
            if kept is None:
                return msgspec.json.encode(WITHHELD)
            kept = {name: Raw(shared_part(bytes(part))) for name, part in kept.items()}
            return value if kept == fields else msgspec.json.encode(kept)


def _apply_policy(fields: dict[str, Raw]) -> dict[str, Raw] | None:
    """The policy goes with what it hides, so that saving the shared part again hides nothing else."""
    name = next((name for name in fields if _MENTION.fullmatch(name)), None)
    policy = None if name is None else msgspec.json.decode(fields[name])
    if name is None or policy in (None, "shared", "public"):
        return fields
    if policy == "private":
        return None
    del fields[name]
    try:
        numbers = set(msgspec.convert(policy, _Numbered).private)
        if "paragraphs" in fields and "text" not in fields:
            paragraphs: list[Any] = msgspec.json.decode(fields["paragraphs"], type=list[Raw])
            _check_numbers(numbers, len(paragraphs))
            shared = [WITHHELD if n in numbers else part for n, part in enumerate(paragraphs, 1)]
            return fields | {"paragraphs": Raw(msgspec.json.encode(shared))}
        if "text" in fields and "paragraphs" not in fields:
            lines = _LINE.findall(msgspec.json.decode(fields["text"], type=str))
            spans = list(_paragraphs(lines))
            _check_numbers(numbers, len(spans))
            hidden = [*(spans[n - 1] for n in numbers), *_marked(lines)]
            return fields | {"text": Raw(msgspec.json.encode(_without(lines, hidden)))}
    except msgspec.ValidationError as error:
        raise _unclear(f"The {FIELD} is not understood ({error})") from None
    raise _unclear(f"The {FIELD} needs either a `text` or a list of `paragraphs` beside it")


def _check_numbers(numbers: set[int], count: int) -> None:
    if max(numbers, default=0) > count:
        raise _unclear(f"The {FIELD} names paragraph {max(numbers)} of {count}")


def shared_text(text: str) -> str:
    """The text without its marked paragraphs and sections. Every other line keeps its number."""
    if not _MENTION.search(text):
        return text
    lines = _LINE.findall(text)
    return _without(lines, list(_marked(lines)))


def _marked(lines: list[str]) -> Iterator[range]:
    position = 0
    while position < len(lines):
        line = lines[position]
        start, position = position, position + 1
        mark = _MARK.match(line)
        said = re.findall(r"\w+", mark[1].lower()) if mark else None
        if said == ["private"]:
            position = _end_of_block(lines, position)
            yield range(start, position)
        elif said not in (["shared"], ["public"]) and (mark or _INSIDE_A_LINE.search(line)):
            raise _unclear(f"The {FIELD} on line {start + 1} is not `private` on a line of its own")


def _end_of_block(lines: list[str], start: int) -> int:
    """Where the paragraph, or the whole section, that begins at or after ``start`` ends."""
    start = _first(lines, start, lambda n: bool(lines[n].strip()))
    if start == len(lines):
        raise _unclear(f"A {FIELD} mark has nothing below it")
    if _UNDERLINE.fullmatch(lines[start]) and _heading(lines, start + 1):
        start += 1
    fenced = False

    def outside_code(n: int) -> bool:
        nonlocal fenced
        fenced ^= bool(_FENCE.match(lines[n]))
        return not fenced

    if style := _heading(lines, start):
        return _first(lines, start + 1, lambda n: outside_code(n) and _closes(_heading(lines, n), style))
    return _first(lines, start, lambda n: outside_code(n) and not lines[n].strip())


def _first(lines: list[str], start: int, wanted: Callable[[int], bool]) -> int:
    return next((n for n in range(start, len(lines)) if wanted(n)), len(lines))


def _heading(lines: list[str], n: int) -> str:
    """The hashes before a title, or the character that underlines it."""
    if n < len(lines) and (hashes := _HASHES.match(lines[n])):
        return hashes[1]
    underlined = n + 1 < len(lines) and lines[n].strip() and _UNDERLINE.fullmatch(lines[n + 1])
    return f"_{lines[n + 1][0]}" if underlined else ""


def _closes(heading: str, opened: str) -> bool:
    """Where levels are unclear the section goes on: hiding too much is the safe mistake."""
    return bool(heading) and opened.startswith(heading)


def _paragraphs(lines: list[str]) -> Iterator[range]:
    end = 0
    while (start := _first(lines, end, lambda n: bool(lines[n].strip()))) < len(lines):
        end = _first(lines, start, lambda n: not lines[n].strip())
        yield range(start, end)


def _without(lines: list[str], hidden: list[range]) -> str:
    kept = list(lines)
    for span in hidden:
        for n in span:
            kept[n] = (WITHHELD if n == span.start else "") + lines[n][len(lines[n].rstrip("\r\n")) :]
    return "".join(kept)
