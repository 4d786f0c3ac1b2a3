"""The quick form of the history check, and proof that it catches bugs."""

from functools import partial
from pathlib import Path

import pytest
from history import planted
from history.model import broken_promises
from history.records import Write
from history.trial import NEVER_SET_ASIDE, killing, processes, progress, record
from support.databases import OwnPostgres, empty_database, needs
from support.servers import Server, eventually

TRIES = range(1, 7)
"""What a trial meets depends on how its processes interleave, so one that met nothing is followed by more."""


async def check_promises(trial):
    """Every trial must keep the promises, and the last must have put them to the test."""
    for seed in TRIES:
        history = await trial(seed)
        assert broken_promises(history) == {}
        if history.interrupted and history.repeats and any(hold.ack == 200 for hold in history.holds):
            return
    pytest.fail("No trial saw a call interrupted, a call repeated and a tuple finished.")


async def is_caught(promise, trial):
    for seed in TRIES:
        if promise in broken_promises(await trial(seed)):
            return True
    return False


async def test_the_promises_hold_while_a_server_is_killed(http, tmp_path):
    await check_promises(lambda seed: killing(processes(http, tmp_path / str(seed), 1), seed, kills=4))


@needs("initdb")
async def test_the_promises_hold_while_nodes_are_killed_and_postgres_crashes(http, tmp_path):
    async def trial(seed):
        async with OwnPostgres() as postgres:
            nodes = processes(http, tmp_path / str(seed), 3, postgres.url)
            return await killing(nodes, seed, kills=2, postgres=postgres)

    await check_promises(trial)


async def test_an_answer_before_the_commit_is_caught(http, tmp_path):
    plant = "from history import planted; planted.answer_before_the_commit(setattr)"
    (tmp_path / "sitecustomize.py").write_text(plant)
    path = f"{tmp_path}:{Path(__file__).parents[1]}"
    (server,) = processes(http, tmp_path, 1, PYTHONPATH=path)

    async def kill_just_after_an_answer(history):
        await progress(history, 20)
        write = Write(history.floor, {}, {"k/hasty": {"mark": "hasty"}})
        history.writes.append(write)
        trace = {"traceparent": f"00-{planted.HASTY_TRACE}-{'1' * 16}-01"}
        write.answer = [await server.admin.put("S/entries/k/hasty", write.values["k/hasty"], headers=trace)]
        await server.kill()
        await server.start()

    try:
        history = await record([await server.start()], 1, kill_just_after_an_answer)
    finally:
        await server.stop()
    assert "durable" in broken_promises(history)


def _enough(history):
    return len(history.writes) > 250 and sum(hold.ack is not None for hold in history.holds) > 60


async def _undisturbed(http, folder, databases, seed):
    nodes = [Server(http, folder / f"{seed}-{n}", url, **NEVER_SET_ASIDE) for n, url in enumerate(databases)]
    try:
        for node in nodes:
            await node.start()
        return await record(nodes, seed, lambda history: eventually(lambda: _enough(history)))
    finally:
        for node in nodes:
            await node.stop()


@pytest.mark.parametrize(
    ("bug", "promise"),
    [
        (planted.skip_guards, "no_lost_update"),
        (planted.keep_half_a_refused_transaction, "atomic"),
        (planted.forget_idempotency_keys, "repeatable"),
        (planted.drop_an_event_for_watchers, "gapless"),
        (planted.accept_an_ack_after_the_lease, "taken_once"),
    ],
)
async def test_a_planted_bug_is_caught(http, tmp_path, monkeypatch, bug, promise):
    bug(monkeypatch.setattr)
    assert await is_caught(promise, partial(_undisturbed, http, tmp_path, [None]))


async def test_a_node_that_answers_from_a_stale_cache_is_caught(http, tmp_path, monkeypatch, postgres):
    async def trial(seed):
        async with empty_database() as url:
            return await _undisturbed(http, tmp_path, [url] * 2, seed)

    planted.answer_without_catching_up(monkeypatch.setattr)
    assert await is_caught("current", trial)
