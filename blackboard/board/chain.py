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

_encode = msgspec.json.Encoder().encode


def salts(count: int) -> list[bytes]:
    """Many for one system call."""
    return list(struct.unpack(f"{SALT_BYTES}s" * count, os.urandom(count * SALT_BYTES)))


def digest(salt: bytes, value: bytes | None) -> bytes:
    return sha256(salt + (value or b"")).digest()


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
