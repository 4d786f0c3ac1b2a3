"""Choosing the store. The driver of PostgreSQL is an extra, and is imported only if it is wanted."""

from importlib.util import find_spec
from pathlib import Path

from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store.base import Store
from blackboard.store.objects import FolderOrBucket, Objects
from blackboard.store.postgres_objects import DatabaseObjects
from blackboard.store.sqlite import SqliteStore

_MOVED_FILE = "moved-to-postgresql"


def mark_moved(folder: Path) -> None:
    """A forgotten --database would otherwise serve the old board, and split the history in two."""
    (folder / _MOVED_FILE).write_text("Delete this file to use the SQLite board in this folder again.\n")


def objects_of(store: Store, setting: str, folder: Path) -> Objects:
    return DatabaseObjects(store) if store.shared and not setting else FolderOrBucket(setting, folder)


async def open_store(
    folder: Path, database: str | None, settings: Settings, *, moved_too: bool = False
) -> Store:
    if database is None:
        if not moved_too and (folder / _MOVED_FILE).exists():
            raise Problem(
                409,
                "board_moved",
                f"The board in {folder} has moved to PostgreSQL. Start `blackboard serve` with --database, "
                f"or delete {folder / _MOVED_FILE} to go back to the board as it was before the move.",
            )
        return SqliteStore(folder, settings.unindexed_events)
    if find_spec("asyncpg") is None:
        raise Problem(
            500, "missing_extra", "PostgreSQL needs an extra. In the checkout, run: pip install '.[postgres]'"
        )
    from blackboard.store.postgres import PostgresStore

    return await PostgresStore.open(database, settings.database_timeout)
