"""What the commands that talk to a server share: their flags, and how they print."""

import asyncio
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import click
import msgspec
from click.core import ParameterSource
from platformdirs import user_data_path

from blackboard.access.address import announced
from blackboard.cli.embedded import Reached, names_a_server, serve_here
from blackboard.cli.terminal import printable
from blackboard.client import DEFAULT_URL, AsyncClient, encode
from blackboard.client.transport import checked_url
from blackboard.errors import Problem
from blackboard.prose import one_line


def _folder(context: click.Context, option: click.Parameter, path: Path) -> Path:
    if str(path).startswith(("postgres:", "postgresql:")):
        raise click.BadParameter("it takes a folder. A database's URL goes after --database.")
    return path


data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="BLACKBOARD_DATA",
    default=lambda: user_data_path("blackboard"),
    callback=_folder,
    help="The data folder of a server on this machine.  [env: BLACKBOARD_DATA]",
)
url_option = click.option("--url", envvar="BLACKBOARD_URL", help="The server.  [env: BLACKBOARD_URL]")
token_option = click.option(
    "--token",
    envvar="BLACKBOARD_TOKEN",
    help="Your token. On the server's machine the default is the admin's.  [env: BLACKBOARD_TOKEN]",
)
space_option = click.option(
    "--space",
    "-s",
    envvar="BLACKBOARD_SPACE",
    help="The space, if you have several.  [env: BLACKBOARD_SPACE]",
)


def formats_option(default: str, *others: str) -> Callable[[Any], Any]:
    choice = click.Choice([default, *others])
    return click.option("--format", type=choice, default=default, show_default=True, help="How to print it.")


format_option = formats_option("text", "json")


class _InputFile(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if os.path.isdir(value) or not os.path.exists(value):
            raise Problem(404, "no_such_file", f"There is no file {value}.")
        return Path(value)


INPUT_FILE = _InputFile(dir_okay=False)
# For text that may name a file. It is not checked, and the shell completes it as a path.
MAYBE_FILE = click.Path(readable=False)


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


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def print_json(value: object, *, indent: int = 2) -> None:
    """An indent of 0 gives one line."""
    say(msgspec.json.format(encode(value), indent=indent).decode())


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "None.") -> None:
    """Aligned columns, a row to a line, with nothing cut."""
    from rich.cells import cell_len

    cells = [[printable(one_line("" if cell is None else cell)) for cell in row] for row in rows]
    if not cells:
        say(empty, err=True)
        return
    heading = [column.upper() for column in columns]
    widths = [max(map(cell_len, column)) for column in zip(heading, *cells, strict=True)]
    for row in (heading, *cells):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        click.secho("  ".join(padded).rstrip(), bold=row is heading)


def read_assignments(given: tuple[str, ...]) -> dict[str, Any]:
    """Each NAME=VALUE, where a value that is not JSON is text."""
    settings = {}
    for setting in given:
        name, equals, text = setting.partition("=")
        if not equals:
            raise click.UsageError(f"--set takes NAME=VALUE, not {setting!r}.")
        try:
            settings[name] = msgspec.json.decode(text)
        except msgspec.DecodeError:
            settings[name] = text
    return settings


set_option = click.option(
    "--set", "settings", metavar="NAME=VALUE", multiple=True, help="A setting; null restores its default."
)
