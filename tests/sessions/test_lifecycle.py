import asyncio
import sys
from pathlib import Path
from typing import get_args

from blackboard.sessions.lifecycle import ENDS, TRANSITIONS, State, diagram

ROOT = Path(__file__).parents[2]


def test_running_out_ends_a_session_in_any_state():
    for state in set(get_args(State)) - ENDS:
        assert TRANSITIONS[state]["ran_out"] in ENDS


def test_the_manuals_diagram_is_the_tables():
    assert f"```mermaid\n{diagram()}\n```" in (ROOT / "docs/sessions.md").read_text()


async def test_three_people_reach_a_ruling():
    example = ROOT / "examples/three_people.py"
    process = await asyncio.create_subprocess_exec(sys.executable, example, stdout=asyncio.subprocess.PIPE)
    story, _, record = (await process.communicate())[0].decode().partition("This is the record:")
    assert process.returncode == 0
    assert "agent can read 0" in story and "The mediator could not settle it." in story
    for kept in ("An export that fails is worse", "design-agent", "drops any request after 30 s"):
        assert kept in record
