"""Reaching a whole board: through its server if one runs, or else by opening its store."""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import click
from click.core import ParameterSource

from blackboard.access.address import announced
from blackboard.board.content.files import join_storage
from blackboard.cli.shared.clients import connect
from blackboard.cli.shared.database import database_option
from blackboard.cli.shared.options import data_option, token_option, url_option
from blackboard.client import AsyncClient
from blackboard.errors import Problem
from blackboard.settings import Settings
from blackboard.store import Store
from blackboard.store.objects import Objects
from blackboard.store.opening import objects_of, open_store
from blackboard.store.sqlite import DATABASE_FILE

files_option = click.option(
    "--files",
    metavar="FOLDER|s3://...",
    envvar="BLACKBOARD_FILES",
    default="",
    help="The setting `files` of a board whose store is opened directly.",
)


class Opened:
    """A board's store, with no server in between."""

    def __init__(self, store: Store, data: Path, files: str) -> None:
        self.store = store
        self._objects = objects_of(store, files, data)
        self._joined = not store.shared

    async def objects(self) -> Objects:
        if not self._joined:
            await join_storage(self.store, self._objects)
            self._joined = True
        return self._objects


@asynccontextmanager
async def opened(
    data: Path, database: str | None, files: str, *, create: bool, moved_too: bool = False
) -> AsyncIterator[Opened]:
    missing = Problem(
        404,
        "no_board",
        f"There is no board in {'that database' if database else data}, and no server was named.",
    )
    if not (create or database or (data / DATABASE_FILE).exists()):
        raise missing
    store = await open_store(data, database, Settings(), moved_too=moved_too)
    try:
        if not create and not (await store.head()).revision:
            raise missing
        yield Opened(store, data, files)
    finally:
        await store.close()


class Target:
    def __init__(
        self, url: str | None, token: str | None, data: Path, database: str | None, files: str
    ) -> None:
        source = click.get_current_context().get_parameter_source
        typed = {name for name in ("url", "data", "database") if source(name) is ParameterSource.COMMANDLINE}
        if {"url", "database"} <= typed:
            raise click.UsageError("Give --url or --database, not both.")
        # What is typed outranks the variables.
        self._named_server = bool(url) and ("url" in typed or not typed)
        self._database = database if "database" in typed or not (typed or url) else None
        self._url, self._token, self._data, self._files = url, token, data, files

    @asynccontextmanager
    async def reached(self, *, create: bool = False) -> AsyncIterator[AsyncClient | Opened]:
        if not self._database and (self._named_server or announced(self._data)):
            async with connect(self._url, self._token, self._data) as client:
                yield client
        else:
            async with opened(self._data, self._database, self._files, create=create) as board:
                yield board


def with_target(command: Callable[..., Awaitable[object]]) -> Callable[..., None]:
    """Make ``async def command(target, ...)`` a click callback with the flags that find a board."""

    @functools.wraps(command)
    def run(url: str | None, token: str | None, data: Path, database: str | None, **arguments: Any) -> None:
        async def reach() -> None:
            await command(Target(url, token, data, database, arguments.pop("files", "")), **arguments)

        asyncio.run(reach())

    return url_option(token_option(data_option(database_option(run))))


async def download(client: AsyncClient, path: str, **params: object) -> AsyncIterator[bytes]:
    async with client.stream("GET", path, params=params) as response:
        try:
            async for chunk in response.content.iter_any():
                yield chunk
        except aiohttp.ClientError as error:
            raise Problem(503, "cut_off", "The server broke off before the end. Try again.") from error
