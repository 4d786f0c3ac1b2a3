"""The log's hash chain.

A link covers a salted digest of the value and not the value itself, so a value can be erased with its
salt, the chain still holds, and the digest that stays behind gives nothing away.
"""

import os
import struct
from hashlib import sha256

import msgspec

from blackboard.store import Event

SALT_BYTES = 16

Seal = tuple[bytes, bytes]
"""A new salt, and a value's digest with it."""

_AT_ONCE = 256
"""Salts drawn with one system call."""
_salts: list[bytes] = []
_encode = msgspec.json.Encoder().encode


def digest(salt: bytes, value: bytes | None) -> bytes:
    return sha256(salt + (value or b"")).digest()


def seal(value: bytes | None) -> Seal:
    try:
        salt = _salts.pop()
    except IndexError:
        salt, *more = struct.unpack(f"{SALT_BYTES}s" * _AT_ONCE, os.urandom(_AT_ONCE * SALT_BYTES))
        _salts.extend(more)
    return salt, digest(salt, value)


def link(previous: bytes, event: Event) -> bytes:
    facts = (
        event.revision,
        event.space,
        event.key,
        event.version,
        event.type,
        event.actor,
        event.principal,
        event.model,
        event.action,
        event.trace_id,
        round(event.time * 1e6),
        event.audience,
    )
    return sha256(previous + event.digest + _encode(facts) + (event.details or b"")).digest()
