"""Prometheus metrics, the tokens that read them, and the start of tracing."""

import asyncio
from collections.abc import AsyncIterator
from importlib import import_module

from aiohttp import web

from blackboard import tracing
from blackboard.access import people, tokens
from blackboard.access.names import ADMIN
from blackboard.access.tokens import Grant, Issued
from blackboard.board import Transaction
from blackboard.connect import webhooks
from blackboard.connect.telling import Teller
from blackboard.errors import Problem
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.server.operations.webhooks import WebhookSender, view_of

feature = Feature("Service")

SCRAPER = "metrics"
"""The admin's agent that may read metrics."""


@feature.service
async def export_spans(node: Node) -> AsyncIterator[None]:
    if tracing.wanted():
        node.observer.exporter = await asyncio.to_thread(tracing.exporter, "blackboard")
    yield


@feature.operation("POST /v1/metrics/tokens", "metrics.token", who=Who.ADMIN, secret=True)
async def metrics_token(call: Call) -> Issued:
    """Make a token that can read metrics, and has no space and no action."""

    async def work(tx: Transaction) -> Issued:
        await people.assign_agent(tx, SCRAPER, ADMIN)
        return await tokens.issue(tx, Grant(person=ADMIN, agent=SCRAPER, spaces=[], actions=[]))

    return await call.write(work)


@feature.operation("GET /metrics", "metrics.get")
async def get_metrics(call: Call) -> web.StreamResponse:
    """Give this node's metrics in Prometheus's text format. For the admin's token or a metrics token."""
    node, board, caller = call.node, call.board, call.caller
    if not caller.admin and (caller.principal, caller.actor) != (ADMIN, SCRAPER):
        raise Problem(403, "admin_only", "Metrics need a token from `blackboard metrics token`.")
    await asyncio.to_thread(import_module, "blackboard.server.metrics")
    from blackboard.server.metrics import Snapshot

    hooks = [await view_of(board, caller, hook) for hook in await webhooks.all_webhooks(board)]
    snapshot = Snapshot()
    snapshot.calls(node.observer.calls.items())
    snapshot.gauge("revision", "Events on the board.", board.head.revision)
    snapshot.gauge("watches", "Long-polls and webhooks that wait on this node.", len(board.watches))
    waiting = {row.key.rpartition("/")[2] async for row in board.rows("inbox/")}
    snapshot.gauge("open_escalations", "What waits for a person.", len(waiting))
    unwell = sum(hook.state != "working" for hook in hooks)
    snapshot.gauge("failing_webhooks", "Webhooks that are failing or held.", unwell)
    snapshot.counter("webhook_attempts", "Posts from this node.", "outcome", node.part(WebhookSender).sent)
    snapshot.counter("notice_attempts", "Messages from this node.", "outcome", node.part(Teller).sent)
    return web.Response(body=snapshot.text(), headers={"Content-Type": "text/plain; version=0.0.4"})
