"""Where the bytes of files are kept, and two such places: a folder and an S3-compatible bucket."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from blackboard.errors import Problem

if TYPE_CHECKING:
    from obstore.store import LocalStore, S3Store

log = logging.getLogger(__name__)

CHUNK_BYTES = 1024 * 1024
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
)


def _bad_setting(detail: str) -> Problem:
    return Problem(400, "bad_setting", detail)


def _sync(*paths: Path) -> None:
    for path in paths:
        if path.is_file() or sys.platform != "win32":
            descriptor = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class Objects(ABC):
    """An object is written once under a random name. One that is not there raises FileNotFoundError."""

    setting: str
    location: str

    @abstractmethod
    async def put(self, name: str, chunks: AsyncIterable[bytes]) -> None:
        """Return once the object is durable. If the chunks fail, the storage is left as it was."""

    @abstractmethod
    async def open(self, name: str, span: tuple[int, int] | None = None) -> AsyncIterator[bytes]: ...

    @abstractmethod
    async def exists(self, name: str) -> bool: ...

    @abstractmethod
    async def delete(self, name: str) -> None: ...


class FolderOrBucket(Objects):
    def __init__(self, setting: str, data: Path) -> None:
        self.setting = setting
        self._folder = None if "://" in setting else (Path(setting) if setting else data / "files").resolve()
        self.location = str(self._folder or setting)
        if self._folder:
            return
        if not setting.startswith("s3://") or "@" in setting:
            raise _bad_setting("The setting files is a folder, or s3://BUCKET/PREFIX with no password in it.")
        if not any(map(os.environ.get, _CREDENTIALS)):
            raise _bad_setting(
                f"{setting} needs credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )

    @cached_property
    def _store(self) -> LocalStore | S3Store:
        from datetime import timedelta

        from obstore.store import LocalStore, S3Store

        if self._folder:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _sync(self._folder.parent)
            return LocalStore(self._folder)
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        return S3Store.from_url(
            self.setting,
            # The time-out covers a whole download, which goes at its reader's pace.
            client_options={"allow_http": endpoint.startswith("http://"), "timeout": timedelta(hours=1)},
            retry_config={"max_retries": 3},
        )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except FileNotFoundError:
            raise
        except (BaseError, OSError) as error:
            log.error("The file storage %s failed: %s", self.location, str(error).partition("\n")[0])
            raise Problem(
                503, "files_unavailable", "The file storage failed. The server's log says why.", retry_after=1
            ) from error

    async def put(self, name: str, chunks: AsyncIterable[bytes]) -> None:
        failures: list[Exception] = []

        # An upload that is cut off leaves its parts behind. One that ends early can be deleted.
        async def until_failure() -> AsyncIterator[bytes]:
            try:
                async for chunk in chunks:
                    yield chunk
            except Exception as error:
                failures.append(error)
                # But a restore writes objects that are there already, and a part must not replace the whole.
                if await self.exists(name):
                    raise

        try:
            with self._translated():
                await self._store.put_async(name, until_failure(), max_concurrency=2)
        except Exception:
            if failures:
                raise failures[0] from None
            raise
        if failures:
            await self.delete(name)
            raise failures[0]
        if self._folder:
            with self._translated():
                await asyncio.to_thread(_sync, self._folder / name, self._folder)

    async def open(self, name: str, span: tuple[int, int] | None = None) -> AsyncIterator[bytes]:
        with self._translated():
            found = await self._store.get_async(name, options={"range": span} if span else {})

        async def chunks() -> AsyncIterator[bytes]:
            with self._translated():
                async for chunk in found.stream(CHUNK_BYTES):
                    yield bytes(chunk)

        return chunks()

    async def exists(self, name: str) -> bool:
        with suppress(FileNotFoundError), self._translated():
            await self._store.head_async(name)
            return True
        return False

    async def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._translated():
            await self._store.delete_async(name)
        # What a server that was killed had written so far.
        for part in self._folder.glob(f"{name}#*") if self._folder else ():
            part.unlink(missing_ok=True)
