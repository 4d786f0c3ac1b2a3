"""The hosts that run installed agents: this server's own, and those on other machines."""

import socket
from collections.abc import AsyncIterator
from hashlib import sha256

from blackboard.access.assignments import forget_host, take_report
from blackboard.access.hosting import Orders, Report
from blackboard.access.installed import PLUGINS
from blackboard.access.spaces import space_key
from blackboard.board import SYSTEM, Board, Origin, Transaction, Watch
from blackboard.board.board import Work
from blackboard.board.cursors import cursor_at, revision_of
from blackboard.server.call import Call, Wait
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node

feature = Feature("Plugins")

_CONCERNS_HOSTS = (PLUGINS, space_key(""))


async def _taking(board: Board, report: Report) -> Work[Orders]:
    cursor = await cursor_at(board, board.head.revision)

    async def work(tx: Transaction) -> Orders:
        return Orders(await take_report(tx, report, cursor), cursor)

    return work


async def _changed_since(board: Board, cursor: str) -> bool | None:
    after = await revision_of(board, cursor)
    events, _ = await board.changes(
        SYSTEM, "_", after, 1, lambda event: event.key.startswith(_CONCERNS_HOSTS)
    )
    return True if events else None


def _watch(board: Board) -> Watch:
    return board.watch(SYSTEM, *_CONCERNS_HOSTS)


class _OwnDispatcher:
    """The server's own host needs no token and no HTTP."""

    def __init__(self, board: Board) -> None:
        self._board = board

    async def report(self, report: Report) -> Orders:
        return await self._board.write(Origin.of_server("hosts.report"), await _taking(self._board, report))

    async def changed(self, cursor: str) -> None:
        with _watch(self._board) as watch:
            if not await _changed_since(self._board, cursor):
                await watch.sleep(self._board.settings.max_wait)


@feature.service
async def host_agents(node: Node) -> AsyncIterator[None]:
    # A restarted server has its old name, so it need not wait for its former self to be taken for dead.
    id = "server"
    if node.board.store.shared:
        id += "-" + sha256(f"{socket.gethostname()} {node.url}".encode()).hexdigest()[:8]
    if not node.options.agents:
        await node.board.write(Origin.of_server("start"), lambda tx: forget_host(tx, id))
        yield
        return
    from blackboard.agents.host import Host

    host = Host(id, node.url, _OwnDispatcher(node.board), patience=node.settings.worker_patience)
    async with node.provide(host).running():
        yield


async def notice_installations(node: Node) -> None:
    if node.options.agents:
        from blackboard.agents.host import Host

        await node.part(Host).catch_up()


@feature.alarm("host")
async def host_is_silent(node: Node, tx: Transaction, id: str, _: bytes) -> None:
    await forget_host(tx, id)


@feature.operation("POST /v1/hosts/report", "hosts.report", who=Who.ADMIN, secret=True)
async def report_host(call: Call, body: Report) -> Orders:
    """Say which plugins a machine runs, and get their assignments. `blackboard agents run` calls this."""
    return await call.write(await _taking(call.board, body))


@feature.operation("GET /v1/hosts/changes", "hosts.wait", who=Who.ADMIN)
async def await_orders(call: Call, cursor: str, wait: Wait = 0) -> None:
    """Wait until the assignments that came with a cursor may be out of date."""
    await call.until(lambda: _changed_since(call.board, cursor), _watch(call.board), wait)
