"""Opening the memory index that belongs with a board."""

import asyncio
from pathlib import Path

from blackboard.store.memory import MemoryIndex


async def open_memory_index(folder: Path, database: str | None) -> MemoryIndex:
    if database:
        from blackboard.store.memory_postgres import PostgresMemoryIndex

        return await PostgresMemoryIndex.open(database)

    def open_file() -> MemoryIndex:
        # This brings in numpy, which is too slow to import on the event loop.
        from blackboard.store.memory_sqlite import SqliteMemoryIndex

        return SqliteMemoryIndex(folder)

    return await asyncio.to_thread(open_file)
