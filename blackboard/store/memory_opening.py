"""Opening the memory index that belongs with a board."""

import asyncio
from importlib import import_module
from pathlib import Path

from blackboard.store.memory import MemoryIndex


async def open_memory_index(folder: Path, database: str | None) -> MemoryIndex:
    # This brings in numpy, which is too slow to import on the event loop.
    await asyncio.to_thread(import_module, "blackboard.store.memory_signs")
    if database:
        from blackboard.store.memory_postgres import PostgresMemoryIndex

        return await PostgresMemoryIndex.open(database)
    from blackboard.store.memory_sqlite import SqliteMemoryIndex

    return await SqliteMemoryIndex.open(folder)
