"""``blackboard serve``."""

import asyncio
import gc
import logging
import os
import sys
from pathlib import Path

import click

from blackboard.access.admin import TOKEN_FILE
from blackboard.arbiter import read_layer
from blackboard.cli.shared.database import database_option
from blackboard.cli.shared.options import MAYBE_FILE, data_option
from blackboard.cli.shared.printing import say
from blackboard.cli.shared.signals import when_told_to_stop
from blackboard.errors import Problem
from blackboard.logs import start_logging
from blackboard.resources import raise_file_limit
from blackboard.server.node import Node, Options
from blackboard.server.running import running
from blackboard.settings import read_settings

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

log = logging.getLogger(__name__)


async def _way_in(node: Node) -> str:
    """Only a terminal is given a link that signs in. Any other output may be a log that others read."""
    if not (sys.stdout.isatty() and node.admin_token):
        return f"The console is at {node.public_url}/console/ (`blackboard open` signs you in)"
    link = await node.perform("logins.create", await node.admit(node.admin_token))
    return f"Open the console, once and soon, at {link.url}\nAfter that, `blackboard open` signs you in."


async def _serve_until(stop: asyncio.Event, options: Options) -> None:
    """Return at the signal, or once the database has been restored under the server."""
    async with running(options) as node:
        say(f"Blackboard is serving on {node.url}")
        if node.admin_token and not options.admin_token:
            say(f"The admin token is in {options.data / TOKEN_FILE}")
        say(await _way_in(node))
        options.port = int(node.url.rpartition(":")[2])
        ends = [node.spawn(event.wait()) for event in (stop, node.board.superseded)]
        # A full collection would otherwise walk every imported module, and stall all requests meanwhile.
        gc.freeze()
        # Requests in flight hold thousands of young objects, which the usual threshold walks again and again.
        gc.set_threshold(10_000)
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        gc.unfreeze()


async def _serve(options: Options) -> None:
    stop = asyncio.Event()
    when_told_to_stop(stop.set)
    # A short command may have the folder open for a moment.
    for tries_left in reversed(range(20)):
        try:
            await _serve_until(stop, options)
            break
        except Problem as problem:
            if problem.code != "folder_in_use" or not tries_left:
                raise
        await asyncio.sleep(0.1)
    # Starting afresh is the one sure way to drop all that every feature remembers of the lost history.
    while not stop.is_set():
        log.warning("The database holds another history than before, as after a restore. Starting again.")
        try:
            await _serve_until(stop, options)
        except Problem as problem:
            log.error("%s", problem)
            await asyncio.sleep(1)


@click.command("serve")
@data_option
@database_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8750, show_default=True, help="0 picks a free one."
)
@click.option("--public-url", metavar="URL", help="The address that others reach it at, for links.")
@click.option("--rules", type=MAYBE_FILE, help="A rule file, laid over the shipped defaults.")
@click.option("--no-agents", is_flag=True, help="Do not run the installed agents here.")
@click.option("--set", "settings", metavar="NAME=VALUE", multiple=True, help="Change a limit or default.")
@click.option(
    "--log-level",
    type=click.Choice(["warning", "info"]),
    default="warning",
    envvar="BLACKBOARD_LOG_LEVEL",
    help="info adds a line for each call.  [env: BLACKBOARD_LOG_LEVEL]",
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar="BLACKBOARD_LOG_FORMAT",
    help="json gives an object a line.  [env: BLACKBOARD_LOG_FORMAT]",
)
def serve_command(
    data: Path,
    database: str | None,
    host: str,
    port: int,
    public_url: str | None,
    rules: str | None,
    no_agents: bool,
    settings: tuple[str, ...],
    log_level: str,
    log_format: str,
) -> None:
    """Run the server until Ctrl-C or SIGTERM."""
    start_logging(log_format, log_level)
    options = Options(
        data=data,
        database=database,
        host=host,
        port=port,
        public_url=public_url,
        rules=read_layer(rules) if rules else None,
        agents=not no_agents,
        # Taken out of the environment, so that no child process inherits it.
        admin_token=os.environ.pop("BLACKBOARD_ADMIN_TOKEN", None) or None,
        settings=read_settings(dict(setting.partition("=")[::2] for setting in settings)),
    )
    raise_file_limit()
    # A write lets go of the interpreter many times, and beside a busy thread waits this long at each.
    sys.setswitchinterval(0.0005)
    run(_serve(options))
