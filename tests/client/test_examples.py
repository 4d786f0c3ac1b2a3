import asyncio
import shutil
from pathlib import Path

import pytest
from support.servers import clean_environment

EXAMPLES = Path(__file__).parents[2] / "examples" / "clients"


async def output_of(api, *command):
    variables = clean_environment(BLACKBOARD_URL=api.url, BLACKBOARD_TOKEN=api.token, BLACKBOARD_SPACE="team")
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE, env=variables)
    out, _ = await process.communicate()
    assert process.returncode == 0
    return out.decode().splitlines()


@pytest.mark.skipif(not all(map(shutil.which, ["bash", "curl", "jq"])), reason="needs bash, curl and jq")
async def test_curl(team):
    assert await output_of(team.ana, "bash", EXAMPLES / "tour.sh") == [
        "created version 1",
        "wrote version 2",
        "version_conflict: it is now Tuesday",
        "entry.created Monday",
        "entry.updated Tuesday",
        "resizing to 640",
    ]


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
async def test_fetch(team):
    lines = await output_of(team.ana, "node", EXAMPLES / "tour.mjs")
    assert lines == ["entry.created 1", "entry.updated 2", "entry.updated 3", "resizing to 640"]
