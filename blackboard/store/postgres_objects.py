"""Files in PostgreSQL, which is the one place that the nodes of a board are sure to share."""

from collections.abc import AsyncIterable, AsyncIterator

from blackboard.store.base import Store
from blackboard.store.objects import CHUNK_BYTES, Objects

_PUT = (
    "INSERT INTO file_chunks VALUES (?, ?, ?) ON CONFLICT (name, number) DO UPDATE SET data = excluded.data"
)


class DatabaseObjects(Objects):
    """Each chunk but an object's last is full, and is a statement of its own, so none holds a connection."""

    setting = ""
    location = "in the database"

    def __init__(self, store: Store) -> None:
        self._store = store

    async def put(self, name: str, chunks: AsyncIterable[bytes]) -> None:
        number, pending = 0, bytearray()
        new = not await self.exists(name)
        try:
            async for chunk in chunks:
                pending += chunk
                while len(pending) >= CHUNK_BYTES:
                    await self._store.scan(_PUT, (name, number, pending[:CHUNK_BYTES]))
                    del pending[:CHUNK_BYTES]
                    number += 1
            await self._store.scan(_PUT, (name, number, pending))
        except Exception:
            # A restore writes objects that are there already, and one that fails must leave them.
            if new:
                await self.delete(name)
            raise

    async def _chunk(self, name: str, number: int) -> bytes:
        found = await self._store.scan(
            "SELECT data FROM file_chunks WHERE name = ? AND number = ?", (name, number)
        )
        if not found:
            raise FileNotFoundError(name)
        return bytes(found[0][0])

    async def open(self, name: str, span: tuple[int, int] | None = None) -> AsyncIterator[bytes]:
        start, end = span or (0, 2**62)

        async def chunks(number: int, data: bytes) -> AsyncIterator[bytes]:
            while True:
                offset = number * CHUNK_BYTES
                yield data[max(start - offset, 0) : end - offset]
                if len(data) < CHUNK_BYTES or end <= offset + CHUNK_BYTES:
                    return
                number += 1
                data = await self._chunk(name, number)

        first = start // CHUNK_BYTES
        return chunks(first, await self._chunk(name, first))

    async def exists(self, name: str) -> bool:
        return bool(await self._store.fetch("SELECT FROM file_chunks WHERE name = ? AND number = 0", (name,)))

    async def delete(self, name: str) -> None:
        await self._store.scan("DELETE FROM file_chunks WHERE name = ?", (name,))
