"""A server for the length of one command, where none is running."""

import asyncio
import os
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

import click
from click.core import ParameterSource

from blackboard.access.address import announced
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


async def serve_here(
    stack: AsyncExitStack, token: str | None, data: Path, rules: str | None, agents: bool
) -> Reached | None:
    """Start a server on the folder, on loopback. None if another server has the folder."""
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
