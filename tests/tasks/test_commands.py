import asyncio
import json
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from click.testing import CliRunner
from support.api import Api
from support.servers import clean_environment
from support.tasks import do, worker

from blackboard.cli import main
from blackboard.cli.work.plans import read_plan
from blackboard.errors import Problem

EXAMPLE = Path(__file__).parents[2] / "examples" / "price_comparison"
PLAN = """goal: Make tea
steps:
  - {id: boil, capability: work}
  - {id: pour, capability: work, needs: [boil]}
"""


@pytest.fixture
def database():
    """These test what lies outside the server, so one store will do."""


def run(who, *arguments):
    variables = {"BLACKBOARD_URL": who.url, "BLACKBOARD_TOKEN": who.token, "BLACKBOARD_SPACE": "team"}
    return asyncio.to_thread(CliRunner().invoke, main, list(map(str, arguments)), env=variables)


async def test_a_plan_is_submitted_watched_shown_cancelled_and_retried(team, tmp_path):
    (tmp_path / "plan.yaml").write_text(PLAN)
    submitted = await run(team.ana, "task", "submit", tmp_path / "plan.yaml")
    id = submitted.stdout.strip()
    assert "capability work" in submitted.stderr
    assert "0/2 steps completed" in (await run(team.ana, "task", "cancel", id)).stdout
    assert (await run(team.ana, "task", "watch", id)).exit_code == 3
    assert "PENDING" in (await run(team.ana, "task", "retry", id)).stdout

    bot, watching = await worker(team.bo, "bot"), asyncio.create_task(run(team.ana, "task", "watch", id))
    await do(bot)
    await do(bot, "Tea \x1b[31m")
    watched = await watching
    assert watched.exit_code == 0 and "Tea" in watched.stdout and "\x1b" not in watched.stdout
    assert (
        json.loads((await run(team.bo, "task", "show", id, "--format", "json")).stdout)["state"]
        == "COMPLETED"
    )
    assert f"{id}  " in (await run(team.bo, "task", "list", "--state", "completed")).stdout


def test_a_plan_file_reads_the_same_however_it_was_saved(tmp_path):
    def read(name, data):
        (tmp_path / name).write_bytes(data)
        return read_plan(tmp_path / name)

    clean = read("a.yaml", PLAN.encode())
    assert read("b.YML", b"\xef\xbb\xbf---\r\n\r\n" + PLAN.replace("\n", "\r\n").encode()) == clean
    assert read("c.json", b"\xef\xbb\xbf" + json.dumps(clean).encode()) == clean
    numbered = read("d.yaml", b"goal: Go\nsteps:\n- {id: 1, needs: }\n- {id: 2, needs: 1}")
    assert numbered["steps"] == [{"id": "1", "needs": []}, {"id": "2", "needs": ["1"]}]
    for data, words in [
        (PLAN.encode("utf-16"), "UTF-8"),
        (b"goal: x\n\tsteps: []", "line 2"),
        (b"", "needs a line `goal"),
        (b"- id: a", "goal: Compare"),
    ]:
        with pytest.raises(Problem, match=words):
            read("bad.yaml", data)


async def test_people_members_and_tokens_are_added_listed_and_removed(team):
    def holder(result):
        return Api(team.ana.session, team.ana.url, result.stdout.strip())

    cy = holder(await run(team.admin, "people", "add", "cy"))
    assert "ana, bo, cy" in (await run(team.ana, "spaces", "add-member", "team", "cy")).stdout
    bot = holder(await run(cy, "tokens", "add", "bot", "--role", "worker", "--capability", "work=0.7"))
    assert "work 0.7" in (await run(team.ana, "agents", "list", "--space", "team")).stdout
    assert "bot" in (await run(cy, "agents", "list")).stdout
    id = json.loads((await run(cy, "tokens", "list", "--format", "json")).stdout)[-1]["id"]
    assert "read, write, take, message" in (await run(cy, "tokens", "list")).stdout
    await run(cy, "tokens", "remove", id)
    assert (await bot.call("GET", "/v1/me")).status == 401
    assert (await run(team.admin, "people", "remove", "cy", "--yes")).exit_code == 0
    assert (
        "cy"
        not in (await run(team.admin, "people", "list")).stdout
        + (await run(team.bo, "spaces", "list")).stdout
    )


async def example(*arguments, answer):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLE / "run.py", *arguments, stdin=pipe, stdout=pipe, env=clean_environment()
    )
    out, _ = await process.communicate(answer)
    return process.returncode, out.decode()


async def test_the_price_comparison_completes_although_the_server_and_an_agent_are_killed(tmp_path):
    code, out = await example("--kill", "--report", tmp_path / "report.md", answer=b"y\n")
    assert code == 0 and "The lease of analyst ran out." in out, out
    report = (tmp_path / "report.md").read_text()
    assert "Birch Electricals: Steel kettle, 1.7 litres at €35.90, which is €3.50 less" in report
    assert "| Cedar Kitchen: Two-slot toaster | 27.95 | 0.00 | 27.95 | cedar-toaster.md |" in report


async def test_the_example_searches_an_endpoint_and_publishes_nothing_unapproved(tmp_path):
    async def search(request):
        page = {"url": "shop", "title": f"A | {request.query['q']}", "content": "Price: $1,200.50"}
        return web.json_response({"results": [page]})

    app = web.Application()
    app.router.add_get("/search", search)
    async with TestServer(app, host="127.0.0.1") as endpoint:
        flags = ("--search-url", str(endpoint.make_url("/search")), "--report", tmp_path / "report.md")
        code, out = await example(*flags, answer=b"")
    assert code == 3 and r"| A \| kettle | 1200.50 | not stated |" in out, out
    assert not (tmp_path / "report.md").exists()
