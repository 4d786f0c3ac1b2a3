"""Giving a command its client: which server, with whose token, in which space."""

import asyncio
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from blackboard.access.address import announced
from blackboard.cli.shared.embedded import Reached, names_a_server, serve_here
from blackboard.cli.shared.options import data_option, space_option, token_option, url_option
from blackboard.client import DEFAULT_URL, AsyncClient
from blackboard.client.transport import checked_url
from blackboard.errors import Problem


def _read(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return None


def locate(url: str | None, token: str | None, data: Path) -> tuple[str, str]:
    """The address and token to use. The admin's token goes only to the server that runs on its folder."""
    local = announced(data)
    if token:
        return url or local or DEFAULT_URL, token
    if url and not (local and checked_url(url) == checked_url(local)):
        raise Problem(401, "no_token", "That server needs a token. Set BLACKBOARD_TOKEN or pass --token.")
    if not local:
        raise Problem(
            503,
            "no_server",
            f"No server is running on {data}. Start one with `blackboard serve`, or name one with --url.",
        )
    if admin := _read(data / "admin.token") or os.environ.get("BLACKBOARD_ADMIN_TOKEN"):
        return local, admin
    raise Problem(401, "no_token", f"{data} holds no admin token. Set BLACKBOARD_TOKEN or pass --token.")


def connect(url: str | None, token: str | None, data: Path) -> AsyncClient:
    """A client for a command's flags."""
    source = click.get_current_context().get_parameter_source
    # A folder typed on the command line outranks the variables that were set for another server.
    if source("data") is ParameterSource.COMMANDLINE and source("url") is ParameterSource.ENVIRONMENT:
        if url and checked_url(url) != announced(data) and source("token") is source("url"):
            token = None
        url = None
    return AsyncClient(*locate(url, token, data), retry_for=10)


@asynccontextmanager
async def reach(
    url: str | None, token: str | None, data: Path, rules: str | None = None, *, agents: bool = True
) -> AsyncIterator[Reached]:
    """The server at ``url``, or the one that runs on ``data``, or else one started there, on loopback.

    ``rules`` and ``agents`` are for a server that is started here.
    """
    async with AsyncExitStack() as stack:
        elsewhere = names_a_server(url) or announced(data)
        reached = None if elsewhere else await serve_here(stack, token, data, rules, agents)
        reached = reached or Reached(connect(url, token, data), embedded=False)
        async with reached.client:
            yield reached


Command = Callable[..., Awaitable[object]]


def _callback(command: Command, *, opens_folder: bool) -> Callable[..., None]:
    @functools.wraps(command)
    def run(url: str | None, token: str | None, data: Path, **arguments: Any) -> None:
        async def connected() -> None:
            async with AsyncExitStack() as stack:
                if opens_folder and not token and (data / "board.sqlite").exists():
                    client, _ = await stack.enter_async_context(reach(url, token, data, agents=False))
                else:
                    client = await stack.enter_async_context(connect(url, token, data))
                await command(client.using(space=arguments.pop("space", None)), **arguments)

        asyncio.run(connected())

    return url_option(token_option(data_option(run)))


def with_client(command: Command) -> Callable[..., None]:
    """Make ``async def command(client, ...)`` a click callback with --url, --token and --data.

    It opens a folder whose server has stopped, as after a review, for as long as it runs.
    """
    return _callback(command, opens_folder=True)


def with_server(command: Command) -> Callable[..., None]:
    """As ``with_client``, for a command that is of no use unless the server stays up."""
    return _callback(command, opens_folder=False)


async def only_space(client: AsyncClient) -> str:
    """The space of a caller who named none."""
    spaces: list[str] = (await client.request("GET", "/v1/me"))["spaces"]
    if not spaces:
        raise Problem(400, "no_space", "You are in no space yet. Make one with `blackboard spaces add NAME`.")
    if spaces[1:]:
        yours = ", ".join(spaces[:20]) + (" and more" if spaces[20:] else "")
        raise Problem(400, "no_space", f"Name a space with --space or BLACKBOARD_SPACE. Yours are {yours}.")
    return spaces[0]


def _in_space(command: Command, reaching: Callable[[Command], Callable[..., None]]) -> Callable[..., None]:
    @functools.wraps(command)
    async def placed(client: AsyncClient, **arguments: Any) -> None:
        await command(client.using(space=client.space or await only_space(client)), **arguments)

    return space_option(reaching(placed))


def in_space(command: Command) -> Callable[..., None]:
    """As ``with_client``, and with --space, which becomes the client's space."""
    return _in_space(command, with_client)


def in_served_space(command: Command) -> Callable[..., None]:
    """As ``in_space``, for a command that is of no use unless the server stays up."""
    return _in_space(command, with_server)


def anywhere_or_in_space(command: Command) -> Callable[..., None]:
    """As ``in_space``, but the client has no space unless one is named."""
    about = "Only this space.  [env: BLACKBOARD_SPACE]"
    return click.option("--space", "-s", envvar="BLACKBOARD_SPACE", help=about)(with_client(command))
