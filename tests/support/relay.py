"""A network between a node and its database, which a test can cut, freeze or break at one message."""

import asyncio
from contextlib import suppress

from yarl import URL


class Relay:
    def __init__(self, database):
        self._database = URL(database)
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._links = set()
        self._trap = None
        self.refusing = False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._link, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        # Without TLS, so that a trap can read the messages.
        self.url = str(self._database.with_host("127.0.0.1").with_port(port).update_query(sslmode="disable"))
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        self._flowing.set()
        await asyncio.gather(*self._links, return_exceptions=True)

    def cut(self):
        self.refusing = True
        for link in self._links:
            link.cancel()

    def freeze(self):
        self._flowing.clear()

    def mend(self):
        self.refusing = False
        self._flowing.set()

    def at(self, text, action):
        """The next message to hold this text meets ``action``: "lose", "lose the answer" or "freeze"."""
        sprung = asyncio.Event()
        self._trap = text, action, sprung
        return sprung

    async def _link(self, from_node, to_node):
        link = asyncio.current_task()
        self._links.add(link)
        writers = [to_node]
        with suppress(OSError, asyncio.CancelledError):
            if not self.refusing:
                from_database, to_database = await asyncio.open_connection(
                    self._database.host, self._database.port or 5432
                )
                writers.append(to_database)
                answers = asyncio.create_task(self._pump(from_database, to_node))
                try:
                    await self._pump(from_node, to_database, trapped=True)
                finally:
                    answers.cancel()
        for writer in writers:
            writer.close()
        self._links.remove(link)

    async def _pump(self, reader, writer, trapped=False):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if trapped and self._trap and self._trap[0] in data:
                    (_, action, sprung), self._trap = self._trap, None
                    sprung.set()
                    if action == "lose the answer":
                        writer.write(data)
                    if action != "freeze":
                        break
                    self.freeze()
                await self._flowing.wait()
                writer.write(data)
        await self._flowing.wait()
        writer.close()
