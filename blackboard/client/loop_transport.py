"""Connections on an event loop."""

import asyncio
from collections.abc import Mapping

import aiohttp
from yarl import URL

from blackboard.client.transport import Remote, Transport, problem_from

_NO_ANSWER = (aiohttp.ClientError, TimeoutError)


class LoopTransport(Transport):
    def __init__(self, remote: Remote) -> None:
        super().__init__(remote)
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def attempt(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None, seconds: float
    ) -> bytes:
        return await self._read(await self.open(method, path, headers, body, seconds))

    async def open(
        self, method: str, path: str, headers: Mapping[str, str], data: object, seconds: float | None
    ) -> aiohttp.ClientResponse:
        """One attempt, up to the answer's headers."""
        if self._session is None:
            # No limit on connections: parked long-polls would hold them all and starve the writes.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
            )
        try:
            response = await self._session.request(
                method,
                URL(self.remote.url + path, encoded=True),
                headers=headers,
                data=data,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds),
            )
        except aiohttp.ClientSSLError as error:
            raise self.remote.insecure(error.os_error) from error
        except aiohttp.ClientConnectorError as error:
            raise self.remote.absent() from error
        except _NO_ANSWER as error:
            raise self.remote.silent(error) from error
        self.remote.reached = True
        if response.status >= 300:
            raise problem_from(response.status, await self._read(response), self.remote.url)
        return response

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        try:
            return await response.read()
        except _NO_ANSWER as error:
            raise self.remote.silent(error) from error
        finally:
            response.release()
