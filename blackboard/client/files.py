"""Storing and fetching files, streamed."""

import mimetypes
import secrets
from collections.abc import AsyncGenerator
from contextlib import nullcontext
from hashlib import sha256
from os import PathLike
from pathlib import Path

import aiohttp

from blackboard.client.requests import Requests
from blackboard.client.shapes import Entry, Guard, StoredFile, if_match
from blackboard.client.values import decode
from blackboard.errors import Problem


class Files(Requests):
    async def put_file(
        self,
        key: str,
        content: bytes | PathLike[str],
        *,
        version: Guard | None = None,
        media_type: str | None = None,
    ) -> StoredFile:
        """Store bytes, or the file at a ``Path``. ``version`` is as for ``put``. It is tried once."""
        named = key if isinstance(content, bytes) else content
        media_type = media_type or mimetypes.guess_type(named)[0] or "application/octet-stream"
        headers = {"Content-Type": media_type, **if_match(version)}
        with nullcontext(content) if isinstance(content, bytes) else Path(content).open("rb") as data:
            async with self.stream("PUT", self.path("files", key), data, headers=headers) as response:
                return decode(await response.read(), StoredFile)

    async def read_file(self, key: str, *, version: int | None = None) -> AsyncGenerator[bytes]:
        """A file's content, piece by piece."""
        async with self.stream("GET", self.path("files", key), params={"version": version}) as response:
            try:
                async for chunk in response.content.iter_any():
                    yield chunk
            except aiohttp.ClientError as error:
                raise Problem(503, "cut_off", f"The download of {key} broke off. Try again.") from error

    async def get_file(self, key: str, path: str | PathLike[str], *, version: int | None = None) -> Entry:
        """Save a file at ``path``, which changes only once all has come and its SHA-256 is right."""
        entry = await self.request("GET", self.path("entries", key), params={"version": version}, shape=Entry)
        partial, hash = Path(path).with_name(f".{secrets.token_hex(8)}.part"), sha256()
        try:
            with partial.open("xb") as file:
                async for chunk in self.read_file(key, version=entry.version):
                    hash.update(chunk)
                    file.write(chunk)
            if hash.hexdigest() != entry.value["sha256"]:
                raise Problem(502, "file_damaged", f"{key} is not as it was stored. Tell the admin.")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        return entry
