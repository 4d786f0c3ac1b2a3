"""What the index does for itself on PostgreSQL."""

from support.databases import connected

from blackboard.store.memory import Indexed
from blackboard.store.memory_postgres import PostgresMemoryIndex

VACUUMS = "SELECT pg_stat_get_vacuum_count('memory_unembedded'::regclass)"


async def test_the_backlog_is_vacuumed_as_it_is_worked_off(postgres, monkeypatch):
    monkeypatch.setattr("blackboard.store.memory_postgres._VACUUM_AFTER", 2)
    index, vacuums = await PostgresMemoryIndex.open(postgres), []
    try:
        await index.replace({("s", f"k{id}"): Indexed(id, "scope", "s", f"k{id}", "word") for id in range(3)})
        async with connected(postgres) as database:
            for id in range(3):
                await index.set_vectors("", {id: None})
                vacuums.append(await database.fetchval(VACUUMS))
        assert await index.unembedded(10) == []
    finally:
        await index.close()
    assert vacuums == [0, 1, 1]
