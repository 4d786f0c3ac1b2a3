"""A server for the length of one command, where none is running."""

import asyncio
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click
from click.core import ParameterSource

from blackboard.access.address import announced
from blackboard.cli.options import connect, data_option, token_option, url_option
from blackboard.client import AsyncClient
from blackboard.errors import Problem

_TRIES, _PAUSE_SECONDS = 50, 0.1


class Reached(NamedTuple):
    client: AsyncClient
    embedded: bool
    """Whether the server ends with this command."""


def names_a_server(url: str | None) -> bool:
    """A folder typed on the command line outranks an address in the environment."""
    source = click.get_current_context().get_parameter_source
    typed_folder = source("data") is ParameterSource.COMMANDLINE
    return bool(url) and not (typed_folder and source("url") is ParameterSource.ENVIRONMENT)


@asynccontextmanager
async def reach(
    url: str | None, token: str | None, data: Path, rules: str | None = None, *, agents: bool = True
) -> AsyncIterator[Reached]:
    """The server at ``url``, or the one that runs on ``data``, or else one started there, on loopback.

    ``rules`` and ``agents`` are for a server that is started here.
    """
    async with AsyncExitStack() as stack:
        reached = None if names_a_server(url) else await _on_folder(stack, token, data, rules, agents)
        reached = reached or Reached(connect(url, token, data), embedded=False)
        async with reached.client:
            yield reached


def with_board(command: Callable[..., Awaitable[object]]) -> Callable[..., None]:
    """As ``with_client``, but it opens a folder whose server has stopped, as after a review."""

    @functools.wraps(command)
    def run(url: str | None, token: str | None, data: Path, **arguments: Any) -> None:
        async def reached() -> None:
            async with AsyncExitStack() as stack:
                if not token and (data / "board.sqlite").exists() and not announced(data):
                    client, _ = await stack.enter_async_context(reach(url, token, data, agents=False))
                else:
                    client = await stack.enter_async_context(connect(url, token, data))
                await command(client, **arguments)

        asyncio.run(reached())

    return url_option(token_option(data_option(run)))


async def _on_folder(
    stack: AsyncExitStack, token: str | None, data: Path, rules: str | None, agents: bool
) -> Reached | None:
    from blackboard.arbiter import read_layer
    from blackboard.server.node import Options
    from blackboard.server.running import running
    from blackboard.settings import read_settings

    options = Options(
        data=data,
        port=0,
        agents=agents,
        alarms=agents,
        rules=read_layer(rules) if rules else None,
        admin_token=os.environ.get("BLACKBOARD_ADMIN_TOKEN") or None,
        settings=read_settings({}),
    )
    for tries_left in reversed(range(_TRIES)):
        try:
            node = await stack.enter_async_context(running(options))
            typed = click.get_current_context().get_parameter_source("token") is ParameterSource.COMMANDLINE
            return Reached(AsyncClient(node.url, token if typed else node.admin_token), embedded=True)
        except Problem as problem:
            if problem.code != "folder_in_use" or not tries_left:
                raise
        if announced(data):
            break
        # Whoever holds the folder is still starting, or is stopping.
        await asyncio.sleep(_PAUSE_SECONDS)
    return None
