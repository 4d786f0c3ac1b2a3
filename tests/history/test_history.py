"""The quick form of the history check, and proof that it catches bugs."""

from pathlib import Path

import pytest
from history import planted
from history.model import broken_promises
from history.trial import NEVER_SET_ASIDE, killing, processes, progress, record
from support.databases import OwnPostgres, needs
from support.servers import Server, eventually


async def test_the_promises_hold_while_a_server_is_killed(http, tmp_path):
    history = await killing(processes(http, tmp_path, 1), seed=1, kills=4)
    assert broken_promises(history) == {}
    assert history.interrupted and history.repeats and any(hold.ack == 200 for hold in history.holds)


@needs("initdb")
async def test_the_promises_hold_while_nodes_are_killed_and_postgres_crashes(http, tmp_path):
    async with OwnPostgres() as postgres:
        history = await killing(
            processes(http, tmp_path, 3, postgres.url), seed=2, kills=2, postgres=postgres
        )
    assert broken_promises(history) == {}
    assert history.interrupted and history.repeats and any(hold.ack == 200 for hold in history.holds)


async def test_an_answer_before_the_commit_is_caught(http, tmp_path):
    plant = "from history import planted; planted.answer_before_the_commit(setattr)"
    (tmp_path / "sitecustomize.py").write_text(plant)
    (server,) = processes(http, tmp_path, 1, PYTHONPATH=f"{tmp_path}:{Path(__file__).parents[1]}")

    async def kill_just_after_an_answer(history):
        for _ in range(3):
            await progress(history, 20)
            await eventually(lambda: any(len(w.answer or ()) == 1 for w in history.writes[-2:]))
            await server.kill()
            await server.start()

    try:
        history = await record([await server.start()], 3, kill_just_after_an_answer)
    finally:
        await server.stop()
    assert "durable" in broken_promises(history)


def _enough(history):
    return len(history.writes) > 250 and sum(hold.ack is not None for hold in history.holds) > 60


async def _broken_by(bug, http, folder, monkeypatch, databases):
    bug(monkeypatch.setattr)
    nodes = [Server(http, folder / str(n), url, **NEVER_SET_ASIDE) for n, url in enumerate(databases)]
    try:
        for node in nodes:
            await node.start()
        history = await record(nodes, 4, lambda history: eventually(lambda: _enough(history)))
    finally:
        for node in nodes:
            await node.stop()
    return broken_promises(history)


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
    assert promise in await _broken_by(bug, http, tmp_path, monkeypatch, [None])


async def test_a_node_that_answers_from_a_stale_cache_is_caught(http, tmp_path, monkeypatch, postgres):
    bug = planted.answer_without_catching_up
    assert "current" in await _broken_by(bug, http, tmp_path, monkeypatch, [postgres] * 2)
