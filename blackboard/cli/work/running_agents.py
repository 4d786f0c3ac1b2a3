"""``blackboard agents run`` and ``exec``."""

import asyncio
import logging
import re
import secrets
import socket
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

import click

from blackboard.access.hosting import REPORT_SECONDS, Orders, Report
from blackboard.agents.command import CommandAgent
from blackboard.agents.host import Dispatcher, Host
from blackboard.agents.personal import (
    PersonalDispatcher,
    Token,
    assignment_for,
    identify,
    issue_token,
    revoke_token,
)
from blackboard.agents.runner import Observer, Runner
from blackboard.cli.admin.tokens import capability_option, read_capabilities
from blackboard.cli.shared.clients import with_server
from blackboard.cli.shared.options import read_assignments, require_program, set_option
from blackboard.cli.shared.printing import say
from blackboard.cli.shared.signals import when_told_to_stop
from blackboard.client import AsyncClient, Problem
from blackboard.settings import read_settings


async def _until_stopped(work: Coroutine[Any, Any, None]) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    task = asyncio.create_task(work)
    when_told_to_stop(task.cancel)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()


class _ServersDispatcher:
    """With the admin's token, this machine is a host like the server's own."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client

    async def report(self, report: Report) -> Orders:
        return await self._client.request("POST", "/v1/hosts/report", report, shape=Orders)

    async def changed(self, cursor: str) -> None:
        # Shorter than the host's own pause, which would otherwise cut the connection each time.
        params = {"cursor": cursor, "wait": REPORT_SECONDS - 1}
        await self._client.request("GET", "/v1/hosts/changes", params=params)


class _Telling:
    """Says what runs whenever that changes, and stops when what was asked for cannot run."""

    def __init__(
        self, dispatcher: PersonalDispatcher, wanted: tuple[str, ...], settings: dict[str, Any]
    ) -> None:
        self._dispatcher = dispatcher
        self._wanted = wanted
        self._settings = settings
        self._told: set[str] = set()
        self.changed = dispatcher.changed

    async def report(self, report: Report) -> Orders:
        orders = await self._dispatcher.report(report)
        if report.leaving:
            return orders
        lines = {
            f"{each.name} works for {each.person} in {', '.join(each.spaces) or 'no space'}."
            for each in orders.assignments
        }
        lines |= {f"{name} is not run. {why}" for name, why in self._dispatcher.refused.items()}
        for line in sorted(lines - self._told):
            say(line)
        self._told = lines
        if all(plugin.state != "starting" for plugin in report.plugins):
            self._check(report, orders)
        return orders

    def _check(self, report: Report, orders: Orders) -> None:
        if not orders.assignments or set(self._wanted) - {each.agent for each in orders.assignments}:
            here = ", ".join(agent.name for plugin in report.plugins for agent in plugin.agents) or "none"
            raise Problem(
                403,
                "nothing_to_run",
                f"This token cannot run what was asked. The agents installed here: {here}.",
            )
        if unknown := self._settings.keys() - {name for each in orders.assignments for name in each.settings}:
            raise Problem(403, "bad_setting", f"None of these agents has a setting {min(unknown)}.")


@click.command("run")
@click.option("--agent", "wanted", multiple=True, help="Run only this agent. Repeat for more.")
@set_option
@with_server
async def run_command(client: AsyncClient, wanted: tuple[str, ...], settings: tuple[str, ...]) -> None:
    """Run the plugins installed on this machine against a server, until Ctrl-C.

    With a person's token they work for that person. With an agent's token, that one agent runs. With the
    admin's they serve everyone, as if they were installed on the server.
    """
    me = await identify(client)
    dispatcher: Dispatcher
    if me.admin:
        if wanted or settings:
            raise click.UsageError(
                "With the admin's token, choose with `blackboard plugins enable` and `disable`."
            )
        dispatcher = _ServersDispatcher(client)
    else:
        if me.is_agent and len(wanted) > 1:
            raise click.UsageError("An agent's token runs one agent.")
        values = read_assignments(settings)
        dispatcher = _Telling(PersonalDispatcher(client, client.token, wanted, values), wanted, values)
    machine = re.sub(r"[^A-Za-z0-9.]", "", socket.gethostname())[:40]
    id = f"{machine}-{secrets.token_hex(3)}".lstrip(".-")

    async def host() -> None:
        async with Host(
            id, client.url, dispatcher, patience=read_settings({}).worker_patience
        ).running() as task:
            say(
                f"Running this machine's agents for {client.url}" + (f" as the host {id}" if me.admin else "")
            )
            await task

    await _until_stopped(host())


class _Printing(Observer):
    def began(self, job: str) -> int:
        say(job)
        return 0

    def failed(self, agent: str, reason: str) -> None:
        say(f"Failed at {reason}", err=True)


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--name", help="With a person's token: the agent to make a token for.")
@click.option(
    "--space", "-s", "spaces", multiple=True, help="With --name: its spaces.  [default: all of yours]"
)
@capability_option
@click.option("--kind", "kinds", multiple=True, help="Start it only for this kind of work, such as question.")
@click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    default=300,
    show_default=True,
    help="Seconds before the command is killed.",
)
@click.option(
    "--jobs", type=click.IntRange(1), default=1, show_default=True, help="How many may run at once."
)
@with_server
async def exec_command(
    client: AsyncClient,
    command: tuple[str, ...],
    name: str | None,
    spaces: tuple[str, ...],
    capabilities: tuple[str, ...],
    kinds: tuple[str, ...],
    time_limit: float,
    jobs: int,
) -> None:
    """Start COMMAND for each piece of work that arrives for an agent, until Ctrl-C.

    The work is one line of JSON on its standard input. BLACKBOARD_URL, BLACKBOARD_SPACE and the agent's own
    BLACKBOARD_TOKEN are set. It answers a question by printing an opinion as JSON, or through the API.
    What it prints for a step or a message is the result or the reply.
    """
    require_program(command[0])
    me = await identify(client)
    if me.is_agent and (spaces or capabilities or name not in (None, me.actor)):
        raise click.UsageError(
            f"This token is {me.actor}'s. --name, --space and --capability need a person's token."
        )
    if not (me.is_agent or name):
        raise click.UsageError("Name the agent with --name, or use its token. The command never gets yours.")

    async def work() -> None:
        async with AsyncExitStack() as stack:
            token = Token("given", client.token)
            if name and not me.is_agent:
                token = await issue_token(client, name, spaces or me.spaces, read_capabilities(capabilities))
                stack.push_async_callback(revoke_token, client, token.id)
            assignment = await assignment_for(client, token, command[0])
            agent = CommandAgent(command, token.token, kinds)
            agent.time_limit, agent.concurrency = time_limit, jobs
            say(f"{assignment.name} is waiting for work in {', '.join(assignment.spaces) or 'no space'}.")
            await Runner(agent, assignment, client, _Printing()).run()

    await _until_stopped(work())
