"""Inserting many records."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import apsw

_TOGETHER = 25


def insert(connection: apsw.Connection, into: str, records: Sequence[tuple[Any, ...]]) -> None:
    """Many to a statement, since running one costs about as much as the record in it."""
    if not records:
        return
    marks = f"({', '.join('?' * len(records[0]))})"
    together = len(records) - len(records) % _TOGETHER
    if together:
        groups = (records[start : start + _TOGETHER] for start in range(0, together, _TOGETHER))
        connection.executemany(
            f"{into} VALUES {', '.join([marks] * _TOGETHER)}",
            [tuple(chain.from_iterable(group)) for group in groups],
        )
    if together < len(records):
        connection.executemany(f"{into} VALUES {marks}", records[together:])
