"""Plugins for tests, each a distribution of its own in a folder that is put on the import path."""

import os
import site
import textwrap
import venv

from support.servers import eventually

from blackboard.access.installed import installed_for

PRELUDE = "import asyncio, os, time\nfrom blackboard.agents import *\n"
HOOK = """
@hookimpl
def blackboard_agents():
    return [kind for kind in globals().values() if isinstance(kind, type) and Agent in kind.__bases__]
"""

SOUND = """
class Sound(Agent):
    name = "sound"
    domains = ("product",)
    defaults = {"answer": "yes"}

    async def answer(self, question, job):
        brief = await job.board.get("brief")
        return Opinion(self.settings["answer"], 0.9, f"For {job.person}.", [brief.cite("ship on Monday")])
"""


# pip reads the second backwards: 0 turns isolation off.
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}


def python_apart(folder):
    """A Python that sees this one's packages, and installs apart from them."""
    venv.create(folder, symlinks=os.name != "nt")
    (packages,) = {path.resolve() for path in folder.glob("**/site-packages")}
    (packages / "outer.pth").write_text(
        "".join(f"import site; site.addsitedir({p!r})\n" for p in site.getsitepackages())
    )
    return folder / ("Scripts" if os.name == "nt" else "bin") / "python"


class Site:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        folder.mkdir()
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    def install(self, name, source, *, hook=HOOK):
        (self.folder / f"{name}_plugin.py").write_text(PRELUDE + textwrap.dedent(source) + hook)
        metadata = self.folder / f"{name}-1.0.dist-info"
        metadata.mkdir(exist_ok=True)
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[blackboard]\n{name} = {name}_plugin\n")


async def status(admin, name, *states):
    """The listing of an agent, or of a plugin that has none, once it is in one of these states."""

    async def look():
        listed = (await admin.get("/v1/plugins"))["agents"]
        return next((s for s in listed if (s["name"] or s["plugin"]) == name and s["state"] in states), None)

    return await eventually(look)


async def panel_for(board, space, domain):
    """The installed agents that sit on a domain's panels in a space."""
    return [agent.name for agent in await installed_for(board, space) if agent.joins(domain)]
