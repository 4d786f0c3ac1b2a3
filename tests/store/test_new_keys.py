"""On SQLite new keys wait in memory for the index, which no read may ever show."""

import random
from contextlib import suppress

import apsw
import pytest

from blackboard.board import Origin, Transaction
from blackboard.board.cache import EntryCache
from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store import KeyRange
from blackboard.store.audit import stray_entries
from blackboard.store.sqlite import SqliteStore

MUCH = 1 << 30
SPACES = ["a", "ab"]


async def agrees(store, log, chance):
    last = {(event.space, event.key): event for event in log}
    asked = {(chance.choice(SPACES), f"{chance.randrange(600):03}") for _ in range(30)}
    found, _ = await store.latest(asked, MUCH)
    assert {event.revision for event in found} == {last[each].revision for each in asked & last.keys()}

    space, prefix, limit = chance.choice(SPACES), chance.choice(["", "1", "25"]), chance.choice([1, 7, 900])
    keys = KeyRange.under(prefix)
    live = sorted((s, k, e.revision) for (s, k), e in last.items() if k.startswith(prefix) and e.value)
    listed = [revision for s, _, revision in live if s == space]
    found, more = await store.entries(space, keys, limit, MUCH)
    assert ([event.revision for event in found], more) == (listed[:limit], len(listed) > limit)
    assert await store.spaces_with(SPACES, keys) == {s for s, _, _ in live}
    assert {revision for (revision,) in await store.fetch(*store.revisions_under(space, keys))} == {
        event.revision for event in log if event.space == space and event.key.startswith(prefix)
    }

    for space, key in asked:
        found, _ = await store.history(space, key, 0, 1000, MUCH)
        assert [e.revision for e in found] == [e.revision for e in log if (e.space, e.key) == (space, key)]


def refuse():
    return True


@pytest.mark.parametrize("round_events", [1, 40, 400])
async def test_reads_agree_with_the_log_through_failures_and_restarts(tmp_path, round_events):
    chance, log, store = random.Random(round_events), [], SqliteStore(tmp_path, round_events)
    for _ in range(120):
        fate = chance.choice(["commit"] * 6 + ["fail", "append", "append and leave", "restart"])
        with suppress(Problem):
            async with store.lock() as lock:
                tx = Transaction(lock, EntryCache(MUCH), await lock.head(), 0, Settings())
                tx.origin = Origin.of_server("test")
                for _ in range(chance.choice([1, 3, 30])):
                    address = chance.choice(SPACES), f"{chance.randrange(chance.choice([10, 600])):03}"
                    await (
                        tx.put(*address, 1, type="t")
                        if chance.random() < 0.8
                        else tx.delete(*address, type="t")
                    )
                lock.connection.set_commit_hook(refuse if fate == "fail" else None)
                if fate.startswith("append") and round_events < 400:
                    await lock.append(tx.events, {})
                    if fate == "append and leave":
                        continue
                    await lock.commit([], {})
                else:
                    await lock.commit(tx.events, {})
                log += tx.events
        if fate == "restart":
            await store.close()
            store = SqliteStore(tmp_path, round_events)
        await agrees(store, log, chance)
    async with store.snapshot() as snapshot:
        await agrees(snapshot, log, chance)
        assert await stray_entries(snapshot, 1) == []
    await store.close()

    indexed = apsw.Connection(str(store.path)).execute("SELECT revision FROM indexed").get
    assert len(log) > 800 and indexed > len(log) - 2 * round_events - 60


async def test_keys_do_not_pile_up_on_a_board_that_is_only_opened_for_a_moment(tmp_path):
    for visit in range(40):
        store = SqliteStore(tmp_path, 20)
        async with store.lock() as lock:
            tx = Transaction(lock, EntryCache(MUCH), await lock.head(), 0, Settings())
            tx.origin = Origin.of_server("test")
            for number in range(3):
                await tx.put("a", f"{visit}/{number}", 1, type="t")
            await lock.commit(tx.events, {})
        waiting = len(store.new_keys.revisions)
        listed, _ = await store.entries("a", KeyRange.under(""), 1000, MUCH)
        await store.close()
        assert len(listed) == 3 * (visit + 1) and waiting <= 2 * 20 + 3
