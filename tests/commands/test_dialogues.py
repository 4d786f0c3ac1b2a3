"""Commands that a person sits at: no failure is hidden from them, and no answer of theirs is lost."""

import asyncio

import pytest
from click.testing import CliRunner
from support.api import Team
from support.sessions import convene

from blackboard.cli import main
from blackboard.cli.sessions.brainstorm_dialogue import take_part
from blackboard.client import AsyncClient, Problem
from blackboard.typed_answers import as_answer


@pytest.fixture
def database():
    """What a command does is the same on both stores."""


def fail_once(server, action, code):
    """Gives the name and body of each call that the server gets from now on."""
    run, calls = server.node.run, []

    async def failing(operation, call, parameters, body):
        calls.append((operation.name, body))
        if operation.name == action and [name for name, _ in calls].count(action) == 1:
            raise Problem(500, code, "It went wrong.")
        return await run(operation, call, parameters, body)

    server.node.run = failing
    return calls


async def test_a_brainstorm_does_not_wait_for_someone_whose_done_was_lost(server, team):
    await convene(team.ana, kind="brainstorm", panel=["ana"])
    fail_once(server, "ideas.done", "internal_error")
    async with AsyncClient(server.url, team.ana.token, space="team") as client:
        with pytest.raises(Problem, match="went wrong"):
            await take_part(client, "s", "ana", interactive=False, hurry=False)


async def test_a_fresh_review_that_loses_its_server_goes_on_and_does_not_start_again(start, tmp_path):
    server = await start(agents=True)
    team = await Team.gather(server.admin)
    await team.ana.get("S/plugins", wait=60)
    (tmp_path / "a.md").write_text("# Exports\n\nThey run at night, and users need them.")
    calls = fail_once(server, "reviews.get", "unreachable")
    line = ["review", tmp_path / "a.md", "--fresh", "--data", server.options.data, "--token", team.ana.token]
    done = await asyncio.to_thread(CliRunner().invoke, main, list(map(str, line)))
    assert done.exit_code in (3, 4), done.output
    assert [b'"fresh":true' in body for name, body in calls if name == "reviews.start"] == [True, False]


def test_a_typed_number_is_never_a_place_among_numbers():
    with pytest.raises(ValueError, match="one of"):
        as_answer("1", ["0.5", "1.0", "2.0"])
