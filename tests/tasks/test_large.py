"""A change that reaches many steps is written in slices, and nobody can tell."""

import asyncio
from collections import Counter

import pytest
from support.api import Team
from support.servers import ServerProcess
from support.tasks import ack, do, inbox, state, states, step, steps_of, submit, take, worker

from blackboard.tasks import flow

MANY = [f"s{n}" for n in range(30)]
FAN = [step("first"), *(step(id, "work", "first") for id in MANY), step("last", "work", *MANY)]


@pytest.fixture(autouse=True)
def thin_slices(monkeypatch):
    monkeypatch.setattr(flow, "_SLICE_EFFORT", 10)


async def tally(person, id):
    return Counter((await states(person, id)).values())


async def moves(person, id):
    return [event["type"] for event in await person.all_events(f"_tasks/{id}")]


async def test_a_task_runs_the_same_in_slices(team):
    doer = await worker(team.bo, "doer", work=1, plan=1)
    id = await submit(team.ana, steps=None)
    await do(doer, {"steps": FAN})
    assert await tally(team.ana, id) == {"COMPLETED": 1, "PENDING": 1, "WAITING_DEPENDENCY": 31}
    done = [(await do(doer, "ok", wait=0))["step"] for _ in FAN]
    assert done == ["first", *MANY, "last"] and await state(team.ana, id) == "COMPLETED"
    assert (await moves(team.ana, id)).count("task.changing") >= 2

    again = await team.ana.post(f"S/tasks/{id}/retry", {"steps": ["first"], "feedback": "Shorter."})
    assert again["counts"] == {"COMPLETED": 1, "PENDING": 1, "WAITING_DEPENDENCY": 31}
    taken = [await do(doer, wait=0) for _ in FAN]
    assert [each["step"] for each in taken] == done
    assert [each["step"] for each in taken if each["feedback"]] == ["first"]


async def test_nobody_meets_half_a_cancellation(team):
    doer = await worker(team.bo, "doer")
    id = await submit(team.ana, *(step(id) for id in MANY))
    held = [await take(doer) for _ in range(10)]
    cursor = (await team.ana.get("S/entries"))["cursor"]
    once = {"Idempotency-Key": "stop"}
    cancelling = asyncio.create_task(team.ana.post(f"S/tasks/{id}/cancel", {}, headers=once))
    await team.ana.get("S/events", prefix="_tasks/", cursor=cursor, wait=60)

    late, taken, seen, listed = await asyncio.gather(
        ack(doer, held[-1]), take(doer), tally(team.ana, id), team.ana.get("S/tasks")
    )
    assert (late.refusal, taken, seen) == ((409, "lease_lost"), None, {"CANCELLED": 30})
    answer = await cancelling
    assert answer["counts"] == listed["tasks"][0]["counts"] == {"CANCELLED": 30}
    assert await team.ana.post(f"S/tasks/{id}/cancel", {}, headers=once) == answer
    assert (await team.ana.post(f"S/tasks/{id}/retry", {}))["counts"] == {"PENDING": 30}


async def test_a_lease_that_runs_out_during_a_cancellation_revives_nothing(server, team):
    doer = await worker(team.bo, "doer")
    id = await submit(team.ana, *(step(id) for id in MANY), step("z", "late", timeout=50))
    await take(await worker(team.bo, "slow", late=1), lease=50)
    await take(doer, lease=50)

    def run_out(events):
        if any(event.type == "task.changing" for event in events):
            server.skip(60)

    server.node.board.listeners.append(run_out)
    await team.ana.post(f"S/tasks/{id}/cancel", {})
    assert await tally(team.ana, id) == {"CANCELLED": 31} and await take(doer) is None


async def test_a_submission_that_was_cut_by_a_kill_is_finished(spawn):
    server = await spawn()
    team = await Team.gather(server.admin)
    cursor = (await team.ana.get("S/entries"))["cursor"]
    steps = [step(f"s{n}", "work", *[f"s{n // 2}"][:n]) for n in range(3000)]
    submitting = asyncio.create_task(submit(team.ana, *steps))
    (first, *_) = (await team.ana.get("S/events", prefix="_tasks/", cursor=cursor, wait=20, limit=1))[
        "events"
    ]
    await server.kill()
    await asyncio.gather(submitting, return_exceptions=True)

    await server.start()
    # Nobody asks for the task, so only its alarm can have gone on.
    prefix = f"{first['key']}/steps/s2999"
    assert (await team.ana.get("S/events", prefix=prefix, cursor="0", wait=20))["events"]
    assert await tally(team.ana, first["value"]["id"]) == {"PENDING": 1, "WAITING_DEPENDENCY": 2999}


async def test_a_taker_gets_past_many_steps_that_have_become_risky(team):
    doer = await worker(team.bo, "doer", pay=1, work=1)
    await submit(team.ana, *(step(str(n), "pay") for n in range(60)), step("safe"))
    await doer.put("S/registry/me", {"tools": [{"name": "pay", "risk": "spending"}]})
    assert (await take(doer))["step"] == "safe" and len(await inbox(team.ana)) == 60


async def test_a_stall_is_found_among_many_steps(server, team):
    await submit(team.ana, *(step(id, "work", "z") for id in MANY), step("z", "rare"))
    server.skip(301)
    assert (await inbox(team.ana, wait=60))[0]["reason"].endswith("no agent has taken z (rare).")


async def test_a_plan_that_copies_its_goal_too_often_is_refused_whole(start):
    team = await Team.gather((await start(max_write_bytes=100_000)).admin)
    body = {"goal": "x" * 20_000, "steps": [step(id, risk="release") for id in MANY]}
    assert (await team.ana.call("POST", "S/tasks", body)).refusal == (413, "write_too_large")
    assert (await team.ana.get("S/tasks"))["tasks"] == []


async def test_a_result_is_whole_or_says_that_it_is_not(start):
    team = await Team.gather((await start(page_bytes=2500)).admin)
    doer, text = await worker(team.bo, "doer"), "x" * 1000
    early = [step(id) for id in "abcd"]
    fits = await submit(team.ana, *early, step("y", "work", *"abcd"), step("z", "work", "a"))
    wide = await submit(team.ana, *early)
    for _ in range(10):
        await do(doer, text)
    assert (await team.ana.get(f"S/tasks/{fits}"))["result"] == {"y": text, "z": text}
    task = await team.ana.get(f"S/tasks/{wide}")
    assert (task["result"], task["result_too_large"]) == (None, True)
    assert all(each["result_at"] for each in (await steps_of(team.ana, wide)).values())


async def test_another_node_finishes_the_change_of_one_that_was_killed(postgres, http, tmp_path):
    first, second = (ServerProcess(http, tmp_path / name, postgres) for name in "ab")
    try:
        team = await Team.gather((await first.start()).admin)
        there = team.ana.at((await second.start()).url)
        id = await submit(team.ana, *(step(f"s{n}") for n in range(3000)))
        cursor = (await team.ana.get("S/entries"))["cursor"]
        cancelling = asyncio.create_task(team.ana.post(f"S/tasks/{id}/cancel", {}))
        await team.ana.get("S/events", prefix="_tasks/", cursor=cursor, wait=20, limit=1)
        await first.kill()
        await asyncio.gather(cancelling, return_exceptions=True)
        assert await tally(there, id) == {"CANCELLED": 3000}
    finally:
        await first.stop()
        await second.stop()
