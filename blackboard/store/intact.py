"""Telling a damaged SQLite board from a whole one.

SQLite takes an empty file for a new database, and a lost or cut journal for commits that never happened.
So a small file beside it records how far the log has reached.
"""

import os
from contextlib import suppress
from pathlib import Path

import apsw

from blackboard.errors import Problem

MARK_FILE = "board.reached"
_CHECKED_WHOLE_BYTES = 128 * 1024 * 1024
"""Reading every page of a larger board would hold up each start. ``blackboard verify`` reads it all."""


def damaged(path: Path, cause: str) -> Problem:
    return Problem(
        500,
        "store_damaged",
        f"{path} is damaged: {cause}. Use `blackboard restore` to put a backup in a new folder.",
    )


class Mark:
    """It is written after each commit and not flushed: a power cut may leave it behind, but never ahead."""

    def __init__(self, database: Path) -> None:
        self._database = database
        descriptor = os.open(database.with_name(MARK_FILE), os.O_RDWR | os.O_CREAT, 0o600)
        self._file = os.fdopen(descriptor, "r+b", buffering=0)
        text = self._file.read(64).strip()
        self.revision = int(text) if text.isdigit() else 0

    def check(self, found: int) -> None:
        if found < self.revision:
            raise Problem(
                500,
                "store_damaged",
                f"{self._database} holds {found} events, but the board had {self.revision}: the file or its "
                "-wal file was cut short, lost or replaced. Put them back, or restore a backup into a new "
                f"folder. To go on with what is left, delete {self._database.with_name(MARK_FILE)}.",
            )

    def advance(self, revision: int) -> None:
        with suppress(OSError):  # The commit is durable, and must not be reported as failed.
            self._write(revision)

    def reset(self) -> None:
        """Before a commit that may make the log shorter."""
        self._write(0)
        os.fsync(self._file.fileno())

    def _write(self, revision: int) -> None:
        self._file.seek(0)
        self._file.write(b"%20d\n" % revision)

    def close(self) -> None:
        self._file.close()


def check_pages(connection: apsw.Connection, path: Path) -> None:
    size, page_size = path.stat().st_size, connection.pragma("page_size")
    journal = Path(f"{path}-wal")
    journal_size = journal.stat().st_size if journal.exists() else 0
    # With a journal, part of a page may be a copy that a full disk broke off and that the journal still has.
    if size + journal_size < connection.pragma("page_count") * page_size:
        raise damaged(path, "it is cut short")
    if size <= _CHECKED_WHOLE_BYTES and connection.execute("PRAGMA quick_check(1)").get != "ok":
        raise damaged(path, "some of its pages are unreadable")
