"""Starting and stopping a server."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from blackboard.access.address import announcing
from blackboard.access.admin import ensure_admin
from blackboard.board import Board, Transaction
from blackboard.errors import Problem
from blackboard.server.alarms import Alarms
from blackboard.server.http import Http
from blackboard.server.node import Node, Options
from blackboard.server.traffic import Server
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.store.opening import open_store

_BACKLOG = 4096
_DRAIN_SECONDS = 10


def _listen(host: str, port: int) -> tuple[socket.socket, str]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise Problem(
            409,
            "cannot_listen",
            f"Cannot listen on {host} port {port}: {error.strerror}. Try another --port.",
        ) from error
    near = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return listener, f"http://{f'[{near}]' if ':' in near else near}:{listener.getsockname()[1]}"


@asynccontextmanager
async def running(options: Options) -> AsyncIterator[Node]:
    """A server that answers inside the block. On leaving it, parked long-polls are answered first."""
    rulebook = Rulebook(options.rules)
    async with AsyncExitStack() as stack:
        store = await open_store(options.data, options.database, options.settings)
        board = Board(store, await store.head(), options.settings)
        stack.push_async_callback(board.close)
        node = Node(options, board, rulebook)
        stack.push_async_callback(node.cancel_tasks)
        listener, node.url = _listen(options.host, options.port)
        stack.enter_context(listener)
        node.admin_token = await ensure_admin(board, options.data, options.admin_token)

        for service in node.catalogue.services:
            await stack.enter_async_context(service(node))

        async def ring(tx: Transaction, kind: str, name: str, value: bytes) -> None:
            await node.catalogue.alarms[kind](node, tx, name, value)

        if options.alarms:
            node.spawn(Alarms(board, ring).run())
        node.spawn(store.follow(board.sync_soon))
        node.spawn(node.traffic.drop_stalled())

        server = Server(Http(node).handle, node.traffic, options.settings)
        runner = web.ServerRunner(server, shutdown_timeout=_DRAIN_SECONDS)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        stack.enter_context(announcing(options.data, node.url))
        try:
            yield node
        finally:
            node.stopping.set()
            board.watches.stir_all()
