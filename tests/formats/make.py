"""Keep a small board of today's format: ``PYTHONPATH=tests python -m formats.make``, once for each format.

The archive holds a data folder, a backup of it, and a note of its tokens and of what the server answered.
"""

import asyncio
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from support.api import Team
from support.servers import Server
from support.tasks import do, step, submit, worker

from blackboard.store import FORMAT_VERSION

RULES = "domains: {product: {owner: bo}}\n"
DESIGN = Path(__file__).parents[2] / "examples" / "design.md"


async def fill(team):
    """Gives the agents, and the paths that show what is on the board."""
    admin, ana, bo = team.admin, team.ana, team.bo
    await admin.put("/v1/rules", {"text": RULES})
    pro, con = await worker(ana, "pro"), await worker(bo, "con", other=0.9)

    await ana.put("S/schemas/budget", {"type": "integer"})
    for version, amount in enumerate((100, 250)):
        await bo.put("S/entries/budget", amount, headers={"If-Match": f'"{version}"'} if version else {})
    await bo.put("S/entries/draft", "Deleted, 删除了")
    await bo.delete("S/entries/draft", headers={"If-Match": '"1"'})
    await ana.put("S/files/notes.txt", b"A small file.")
    await ana.post("S/tuples", {"value": {"kind": "resize", "width": 640}})
    memory = await ana.post("S/memory", {"text": "We chose PostgreSQL for billing.", "tier": "project"})

    await ana.ask("agreed", ["pro", "con"])
    await ana.ask("disputed", ["pro", "con"])
    await pro.opine("agreed", "yes", 1)
    await con.opine("agreed", "yes", 1)
    await pro.opine("disputed", "yes")
    await con.opine("disputed", "no")
    await ana.get("S/plugins", wait=60)
    await ana.post("S/reviews", {"id": "design", "name": DESIGN.name, "text": DESIGN.read_text("utf-8")})
    await ana.get("S/reviews/design", wait=60)

    task = await submit(ana, step("quote"), step("pay", "work", "quote", risk="spending"))
    await do(pro, {"price": 29})
    await pro.post("S/messages", {"id": "check", "recipient": "con", "type": "task_delegate", "payload": 29})
    return [pro, con], [
        *("S/entries/brief", "S/entries/budget", "S/history/budget", "S/history/draft", "S/schemas"),
        *("S/questions/agreed", "S/questions/disputed", "S/reviews/design", f"S/tasks/{task}"),
        *("S/messages/check", f"S/memory/{memory['id']}", "/v1/rules", "/v1/escalations", "/v1/me"),
    ]


async def make(folder):
    async with aiohttp.ClientSession() as http:
        server = await Server(http, folder / "data", agents=True).start()
        team = await Team.gather(server.admin)
        agents, paths = await fill(team)
        server.options.agents = False
        await server.restart()
        note = {
            "time": time.time(),
            "tokens": {each.name: each.token for each in (team.ana, team.bo, *agents)},
            "answers": {path: await team.ana.get(path) for path in paths},
            "events": await team.ana.all_events(),
        }
        (folder / "backup").write_bytes((await team.admin.call("GET", "/v1/backup")).body)
        await server.stop()
    (folder / "note.json").write_text(json.dumps(note, indent=1), "utf-8")


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"format-{FORMAT_VERSION}.zip")
    if archive.exists():
        sys.exit(f"{archive.name} exists, and a board that was released is never made again.")
    os.environ["BLACKBOARD_EMBEDDER"] = "none"
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(make(Path(folder)))
        shutil.make_archive(str(archive.with_suffix("")), "zip", folder)
