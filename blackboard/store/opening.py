"""Choosing the store. The driver of PostgreSQL is an extra, and is imported only if it is wanted."""

from importlib.util import find_spec
from pathlib import Path

from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store.base import Store
from blackboard.store.sqlite import SqliteStore


async def open_store(folder: Path, database: str | None, settings: Settings) -> Store:
    if database is None:
        return SqliteStore(folder)
    if find_spec("asyncpg") is None:
        raise Problem(
            500, "missing_extra", "PostgreSQL needs an extra. In the checkout, run: pip install '.[postgres]'"
        )
    from blackboard.store.postgres import PostgresStore

    return await PostgresStore.open(database, settings.database_timeout)
