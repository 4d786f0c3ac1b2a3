"""What makes a key or a value acceptable, and how often something may be done."""

import math
import re
from collections.abc import Collection
from itertools import accumulate

from blackboard.board.transaction import Transaction
from blackboard.errors import Problem
from blackboard.settings import Settings

# PostgreSQL's text cannot hold U+0000, surrogates are not text, and U+10FFFF bounds every range of keys.
_NOT_TEXT = re.compile("[\x00\ud800-\udfff\U0010ffff]")
_ESCAPE = re.compile(rb"\\.")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


def check_key_text(text: str, settings: Settings) -> None:
    """Check a key, or part of one such as a prefix."""
    if _NOT_TEXT.search(text):
        raise Problem(422, "bad_key", "A key cannot hold U+0000, U+10FFFF or half of a surrogate pair.")
    if len(text.encode()) > settings.max_key_bytes:
        raise Problem(
            422, "key_too_long", f"A key may be {settings.max_key_bytes} bytes at most (max_key_bytes)."
        )


def as_key(text: str) -> str:
    """Any text, made fit to be recorded where a key goes."""
    return _NOT_TEXT.sub("\ufffd", text[:256])


def check_keys(keys: Collection[str], settings: Settings) -> None:
    if "" in keys:
        raise Problem(422, "bad_key", "The key is empty. Name one.")
    if keys and (not "".join(keys).isprintable() or 4 * max(map(len, keys)) > settings.max_key_bytes):
        for key in keys:
            check_key_text(key, settings)


def check_key(key: str, settings: Settings) -> None:
    check_keys((key,), settings)


def nesting(json: bytes) -> int:
    """How deep arrays and objects go in valid JSON text, found without decoding it."""
    structure = _ESCAPE.sub(b"", json).translate(None, _NOT_STRUCTURE)
    brackets = b"".join(structure.split(b'"')[::2])
    return max(accumulate(map(_STEP.__getitem__, brackets)), default=0)


def too_deep(settings: Settings) -> Problem:
    return Problem(422, "too_deep", f"A value may nest {settings.max_nesting} levels at most (max_nesting).")


def check_value(json: bytes, settings: Settings) -> None:
    if len(json) > settings.max_value_bytes:
        raise Problem(
            413,
            "value_too_large",
            f"A value may be {settings.max_value_bytes} bytes at most (max_value_bytes), and this one is "
            f"{len(json)}. Store it as a file and write its reference.",
        )
    most = settings.max_nesting
    if json[:1] != b'"' and json.count(b"[") + json.count(b"{") > most and nesting(json) > most:
        raise too_deep(settings)


def check_size(json: bytes, what: str, settings: Settings) -> None:
    """Hold an entry that the server makes out of a request to the limit on any other value."""
    if len(json) > settings.max_value_bytes:
        raise Problem(
            413,
            "value_too_large",
            f"{what} may be {settings.max_value_bytes} bytes at most (max_value_bytes), and this one is "
            f"{len(json)}. Write the long parts as entries, and refer to them.",
        )


async def spend(tx: Transaction, counter: str, *, burst: int, per_minute: float, what: str) -> None:
    """Take one from a rate limit that all nodes share and a restart keeps, or refuse with 429.

    ``counter`` is the key of a row that expires when the allowance is whole again.
    """
    interval = 60 / per_minute
    row = await tx.row(counter)
    # The cap keeps a clock that was set back from locking anyone out for longer than a full allowance.
    owed = min(row.expires - tx.now, burst * interval) if row and row.expires else 0
    early = owed - (burst - 1) * interval
    if early > 1e-3:
        seconds = math.ceil(early)
        raise Problem(
            429,
            "rate_limited",
            f"The limit on {what} is {burst} at once, then {per_minute:g} a minute. Wait {seconds} s.",
            retry_after=seconds,
        )
    tx.set_row(counter, expires=tx.now + owed + interval)
