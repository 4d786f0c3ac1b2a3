"""A plan that is made while the tables are small stays in use as they grow, so it must suit large ones."""

import pytest
from support.databases import connected

from blackboard.settings import Settings
from blackboard.store import Event, KeyRange, Row, landmarks
from blackboard.store.opening import open_store

FILL = """
INSERT INTO events SELECT n, 's', 'k/' || n, 1, '', '', '', NULL, '', '', 0, NULL, NULL, '', '', '', '1'
FROM generate_series({0}, {1}) n;
INSERT INTO entries SELECT 's', 'k/' || n, n FROM generate_series({0}, {1}) n;
INSERT INTO side_rows SELECT 'r/' || n, n, n, n, '' FROM generate_series({0}, {1}) n;
"""
ROWS_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class
WHERE relnamespace = current_schema()::regnamespace
"""


async def rows_read_by_each_query(store):
    keys = KeyRange.under("k/")
    written = Event(10**6, "s", "k/1", 2, "", "", "", None, "", "", 0, None, None, b"", b"", b"", b"2")
    deleted = Event(10**6 + 1, "s", "k/2", 2, "", "", "", None, "", "", 0, None, None, b"", b"", b"", None)
    async with store.lock() as lock:
        queries = {
            "latest": lambda: lock.latest([("s", "k/1"), ("s", "none")], 1000),
            "version": lambda: lock.version("s", "k/1", 1),
            "history": lambda: lock.history("s", "k/1", 0, 10, 1000),
            "entries": lambda: lock.entries("s", keys, 10, 1000),
            "changes": lambda: lock.changes("s", keys, 100, 150, 10, 1000),
            "log": lambda: lock.log(100, 10, 1000),
            "hash_at": lambda: lock.hash_at(100),
            "lives": lambda: landmarks.lives(lock, [("s", "k/1")]),
            "rows": lambda: lock.rows(["r/1", "none"]),
            "scan_rows": lambda: lock.scan_rows(KeyRange.under("r/"), 10),
            "next_alarms": lambda: lock.next_alarms(10),
            "expired_rows": lambda: lock.expired_rows(0, 10),
            "append": lambda: lock.append([written, deleted], {"r/1": None, "r/2": Row("r/2", b"")}),
        }
        read = {}
        for name, query in queries.items():
            ((before,),) = await lock.fetch(ROWS_READ)
            await query()
            read[name] = (await lock.fetch(ROWS_READ))[0][0] - before
    return read


@pytest.mark.parametrize("analysed_at", [None, 0, 1, 3, 60])
async def test_no_query_walks_a_table(postgres, tmp_path, analysed_at):
    store = await open_store(tmp_path, postgres, Settings())
    try:
        async with connected(postgres) as database:
            if analysed_at is not None:
                await database.execute(FILL.format(1, analysed_at) + "ANALYZE events, entries, side_rows")
            await rows_read_by_each_query(store)
            await database.execute(FILL.format(61, 2000))
        read = await rows_read_by_each_query(store)
    finally:
        await store.close()
    assert read["log"] >= 10
    assert {name: count for name, count in read.items() if count > 100} == {}
