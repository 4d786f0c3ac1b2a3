"""``blackboard doctor``: trying each part of a set-up, and saying how to fix what fails."""

import asyncio
import re
import tempfile
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Literal

import click
from msgspec import Struct

from blackboard.access.address import announced
from blackboard.agents.discovery import find_plugins
from blackboard.agents.supervision import try_loading
from blackboard.arbiter import load_rules, read_layer
from blackboard.arbiter.sections.models import ModelRules
from blackboard.board import Board
from blackboard.cli.shared.clients import connect
from blackboard.cli.shared.database import database_option
from blackboard.cli.shared.embedded import names_a_server
from blackboard.cli.shared.options import MAYBE_FILE, data_option, format_option, token_option, url_option
from blackboard.cli.shared.printing import print_json, say
from blackboard.cli.shared.progress import working
from blackboard.client import AsyncClient
from blackboard.errors import Problem
from blackboard.models import Model, default_embedder_name, open_embedder, open_model
from blackboard.models.providers import AUTO
from blackboard.models.routed import open_choice
from blackboard.server.operations.diagnosis import Diagnosis
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.settings import read_settings
from blackboard.store.memory_opening import open_memory_index
from blackboard.store.opening import open_store
from blackboard.store.sqlite import DATABASE_FILE

_SECRET_IN_URL = re.compile(r"(?<=://).*@|\?.*")

State = Literal["ok", "note", "FAIL"]


class Finding(Struct):
    part: str
    state: State
    detail: str


class Ready(Struct):
    ready: bool


class Doctor:
    def __init__(self, show: bool) -> None:
        self.findings: list[Finding] = []
        self.table = ModelRules()
        self.named_models: set[str] = set()
        self.embedder = default_embedder_name()
        self._show = show

    def found(self, part: str, state: State, detail: str) -> None:
        self.findings.append(Finding(part, state, detail))
        if self._show:
            say(f"{state:4}  {part}: {' '.join(detail.split())}")

    async def check(self, part: str, attempt: Callable[[], Awaitable[str]]) -> bool:
        try:
            self.found(part, "ok", await attempt())
        except Problem as problem:
            self.found(part, "FAIL", problem.detail)
            return False
        except OSError as error:
            self.found(part, "FAIL", f"{error}. Check the path and its permissions.")
            return False
        return True

    async def server(self, client: AsyncClient) -> None:
        async def store() -> str:
            await client.request("GET", "/readyz")
            seen = await client.request("GET", "/v1/diagnosis", shape=Diagnosis)
            self.table, self.embedder = seen.models, seen.embedder
            self.found("rules", "ok", f"version {seen.rules[:12]} is in force.")
            self.found(
                "memory index", "FAIL" if seen.memory_fault else "ok", seen.memory_fault or "it opens."
            )
            return f"{seen.store} behind {client.url} takes writes, and is at revision {seen.revision}."

        if not await self.check("store", store):
            return
        listed = await client.request("GET", "/v1/plugins", params={"wait": 20})
        if not listed["agents"]:
            await self.plugins()
        self.named_models.update(listed["models"])
        for agent in listed["agents"]:
            broken = agent["state"] in ("stuck", "failed")
            fix = _mending(agent["plugin"]) if broken else ""
            detail = f"{agent['state']}. {agent['reason']}{fix}"
            self.found(f"agent {agent['name'] or agent['plugin']}", "FAIL" if broken else "ok", detail)
            self.named_models.update(filter(None, [agent["settings"].get("model")]))

    async def board(self, data: Path, database: str | None, rules: str | None) -> None:
        """With no server running. Nothing is written to the board, and no agent is given work."""
        async with AsyncExitStack() as stack:
            board: Board | None = None

            async def store() -> str:
                nonlocal board
                settings = read_settings({})
                if not database and not (data / DATABASE_FILE).exists():
                    nearest = next(path for path in (data, *data.absolute().parents) if path.exists())
                    tempfile.TemporaryFile(dir=nearest).close()
                    return f"{data} has no board yet, and `blackboard serve` can make one there."
                opened = await open_store(data, database, settings)
                stack.push_async_callback(opened.close)
                board = Board(opened, await opened.head(), settings)
                return (
                    f"{'PostgreSQL' if database else data} opens, and is at revision {board.head.revision}."
                )

            async def index() -> str:
                await (await open_memory_index(data, database)).close()
                return "it opens."

            await self.check("store", store)
            if board:
                await self.check("memory index", index)
            await self.check("rules", partial(self.rule_file, rules, board))
        await self.plugins()

    async def rule_file(self, path: str | None, board: Board | None) -> str:
        given = read_layer(path) if path else None
        rules = await Rulebook(given).in_force(board, None) if board else load_rules([given] if given else [])
        self.table = rules.models
        return f"version {rules.hash[:12]} loads."

    async def plugins(self) -> None:
        for plugin in await asyncio.gather(*map(try_loading, find_plugins().values())):
            if plugin.reason:
                self.found(f"plugin {plugin.name}", "FAIL", plugin.reason + _mending(plugin.name))
            else:
                agents = ", ".join(agent.name for agent in plugin.agents)
                self.found(f"plugin {plugin.name}", "ok", f"loads {agents}.")

    async def models(self, asked: Iterable[str]) -> None:
        opening = {name: partial(open_choice, choice) for name, choice in self.table.available.items()}
        for name in sorted({*asked, *self.named_models} - {AUTO}):
            if not self.table.find(name):
                opening[name] = partial(open_model, name)
        for name, opened in opening.items():
            await self.check(f"model {_SECRET_IN_URL.sub('', name)}", partial(_try_model, opened))
        if not opening:
            self.found("models", "note", "none is set, so reviews check coverage only. Try one with --model.")
        elif self.table.available and not any(c.marked_local for c in self.table.available.values()):
            self.found("models", "note", "none is marked `local: true`, so sensitive work goes to a person.")
        if self.embedder:
            await self.check("embedder", partial(_try_embedder, self.embedder))
        else:
            fix = "Install the `local` extra, or set BLACKBOARD_EMBEDDER."
            self.found("embedder", "note", f"there is none, so search goes by words alone. {fix}")


def _mending(plugin: str) -> str:
    return f" Mend it, or run: blackboard plugins remove {plugin}"


async def _try_model(opened: Callable[[], Awaitable[Model]]) -> str:
    with working("Asking the model"):
        model = await opened()
        reply = await model.respond("Say that you are ready.", shape=Ready)
    where = "local" if model.local else "not local"
    return f"{reply.model} gave a valid reply ({where}, context of {model.context} tokens)."


async def _try_embedder(name: str) -> str:
    with working("Asking the embedder"):
        embedder = await open_embedder(name)
        (vector,) = await embedder.embed(["ready"])
    return f"{embedder.name} gives {len(vector)} dimensions ({'local' if embedder.local else 'not local'})."


@click.command("doctor")
@click.option("--model", "models", multiple=True, metavar="NAME", help="Try this model too.")
@click.option("--rules", type=MAYBE_FILE, help="The rule file that the server will be started with.")
@database_option
@url_option
@token_option
@data_option
@format_option
def doctor_command(
    models: tuple[str, ...],
    rules: str | None,
    database: str | None,
    url: str | None,
    token: str | None,
    data: Path,
    format: str,
) -> None:
    """Try the store, the rules, the plugins and each model, and say how to fix what fails.

    Models are called from here, with this shell's keys, and are sent one fixed sentence.
    """
    doctor = Doctor(show=format == "text")

    async def examine() -> None:
        if names_a_server(url) or (not database and announced(data)):
            async with connect(url, token, data) as client:
                await doctor.server(client)
            if rules:
                await doctor.check(rules, partial(doctor.rule_file, rules, None))
        else:
            await doctor.board(data, database, rules)
        await doctor.models(models)

    asyncio.run(examine())
    if format == "json":
        print_json({"findings": doctor.findings})
    if any(finding.state == "FAIL" for finding in doctor.findings):
        raise click.exceptions.Exit(1)
