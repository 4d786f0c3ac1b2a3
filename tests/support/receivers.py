"""A real HTTP receiver on loopback, which can be told to fail or be taken down."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from support.ports import free_port
from support.servers import eventually

QUICK = {"delivery_retry_seconds": 0.01, "delivery_longest_pause": 0.05, "notice_seconds": 0.01}


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    def __init__(self):
        self.requests = []
        self.answer = lambda body: web.Response()
        self.port = free_port()
        self._runner = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def taken(self):
        return [request for request in self.requests if request.status == 200]

    async def _handle(self, request):
        body = await request.read()
        response = self.answer(body)
        self.requests.append(Received(request.path, dict(request.headers), body, response.status))
        return response

    async def start(self):
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()

    async def stop(self):
        if self._runner:
            await self._runner.cleanup()
            self._runner = None

    async def got(self, count):
        await eventually(lambda: len(self.taken) >= count)
        return self.taken


@asynccontextmanager
async def receiving():
    receiver = Receiver()
    await receiver.start()
    try:
        yield receiver
    finally:
        await receiver.stop()
