import asyncio
from pathlib import Path

import pytest
from support.api import Team
from support.servers import Server, eventually
from support.tasks import ack, do, fail, step, submit, take, worker

from blackboard.settings import Settings
from blackboard.tasks.routing import Standing
from blackboard.tasks.states import MOVES, State, after

SETTINGS = Settings()


def test_the_score_weighs_capability_queue_and_pass_rate():
    assert Standing().score(0.5, 0, SETTINGS) == pytest.approx(0.6 * 0.5 + 0.3 + 0.1)
    standing = Standing(held=1)
    standing.note_try(False, 0, SETTINGS)
    assert standing.score(1, 0, SETTINGS) == pytest.approx(0.6 + 0.3 / 2 + 0.1 / 2)


def test_a_record_fades_and_a_newcomer_is_never_behind():
    standing = Standing()
    for passed in (True, False, False, True):
        standing.note_try(passed, 0, SETTINGS)
    rates = [standing.pass_rate(now, SETTINGS) for now in (0, 600, 6000)]
    assert rates == sorted(rates) and rates[0] == pytest.approx(0.6) and 0.99 < rates[2] < 1
    assert Standing().pass_rate(0, SETTINGS) == 1


def test_the_table_has_no_dead_end_and_refuses_what_it_lacks():
    assert {target for _, target in MOVES.values()} == set(State)
    assert {state for sources, _ in MOVES.values() for state in sources} == set(State)
    with pytest.raises(ValueError, match="WAITING_APPROVAL cannot be started"):
        after(State.WAITING_APPROVAL, "started")


async def first_to_get(server, team, agents):
    polls = {asyncio.create_task(take(agent, wait=20)): agent for agent in agents}
    await server.parked(len(agents))
    await server.node.board.flush()
    await submit(team.ana, step("a"))
    (won,), waiting = await asyncio.wait(polls, return_when="FIRST_COMPLETED")
    for poll in waiting:
        poll.cancel()
    await eventually(lambda: not len(server.node.board.watches))
    return polls[won], won.result()


async def test_the_best_of_those_waiting_gets_the_step(team, server):
    fair, good = await worker(team.bo, "fair", work=0.7), await worker(team.bo, "good", work=0.9)
    await worker(team.bo, "absent", work=1)
    agent, held = await first_to_get(server, team, [fair, good])
    assert agent is good
    # With its queue no longer free, the better agent scores 0.79 against 0.82.
    assert (await first_to_get(server, team, [fair, good]))[0] is fair
    await ack(good, held)


async def test_equals_take_turns(team, server):
    agents, turns = [await worker(team.bo, name) for name in "abc"], []
    for _ in range(3):
        agent, taken = await first_to_get(server, team, agents)
        await ack(agent, taken)
        turns.append(agent.name)
    assert sorted(turns) == ["a", "b", "c"]


async def test_a_step_does_not_wait_for_a_better_agent_that_has_gone(team, server):
    good, poor = await worker(team.bo, "good", work=1), await worker(team.bo, "poor", work=0.1)
    await submit(team.ana, step("a"), step("b", "work", "a"))
    taken = await take(good)
    poll = asyncio.create_task(take(poor, wait=300))
    await server.parked()
    await ack(good, taken)
    assert (await poll)["step"] == "b"


async def test_the_breaker_opens_after_more_than_five_failures_and_probes(start):
    server = await start(step_retries=0, breaker_seconds=60)
    team = await Team.gather(server.admin)
    bot = await worker(team.bo, "bot")
    await submit(team.ana, *(step(f"s{n}") for n in range(10)))
    for _ in range(6):
        await fail(bot, await take(bot))
    assert await take(bot) is None
    assert (await team.ana.get("S/registry"))["agents"][0]["breaker"] == "open"
    server.skip(60)
    probe = await take(bot, wait=60)
    assert await take(bot) is None
    await ack(bot, probe)
    await do(bot, wait=0)
    assert [event["type"] for event in await team.ana.all_events("_breakers/")] == [
        "breaker.opened",
        "breaker.closed",
    ]


def test_the_manual_has_each_move_with_its_state():
    rows = (Path(__file__).parents[2] / "docs" / "tasks.md").read_text().splitlines()
    for move, (_, target) in MOVES.items():
        assert any(f"`{move}`" in row and f"| {target} |" in row for row in rows), move


async def test_a_step_wakes_an_agent_on_another_node(http, tmp_path, postgres):
    near, far = [await Server(http, tmp_path / name, postgres).start() for name in ("near", "far")]
    try:
        team = await Team.gather(near.admin)
        bot = await worker(team.bo, "bot")
        poll = asyncio.create_task(take(bot.at(far.url), wait=300))
        await far.parked()
        id = await submit(team.ana, step("a"))
        await ack(bot, await poll, 1)
        assert (await team.ana.at(far.url).get(f"S/tasks/{id}"))["result"] == 1
    finally:
        await near.stop()
        await far.stop()
