"""Finishing, keeping or giving up what was taken."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct, field

from blackboard.board import Origin, Transaction, leases
from blackboard.board.leases import Ending, Lease
from blackboard.board.limits import check_value
from blackboard.board.shapes import moment, null
from blackboard.server.call import Body, Call, Seconds
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.server.operations.tasks_changes import draft_ahead, patiently

feature = Feature("Leases")


class Ended(Struct):
    key: str
    state: str


async def _end(call: Call, id: str, ending: Ending) -> Ended:
    async def work(tx: Transaction) -> Ended:
        lease = await leases.held(tx, id)
        leases.revoke(tx, id)
        await call.node.catalogue.lease_ends[lease.kind](call.node, tx, lease, ending)
        return Ended(lease.key, ending.how)

    return await patiently(call, lambda: call.write(work, rows=[leases.row_key(id)]))


class Ack(Body):
    result: Raw = field(default_factory=null)


@feature.operation("POST /v1/leases/{id}/ack", "leases.ack", action="take")
async def ack(call: Call, id: str, body: Ack) -> Ended:
    """Finish what you hold. Refused with 409 once the lease is lost."""
    result = bytes(body.result)
    check_value(result, call.node.settings)
    return await _end(call, id, Ending("acked", body.result, digested=await draft_ahead(call, id, result)))


class Release(Body):
    error: Annotated[str, Meta(max_length=4000)] | None = None
    """Why you could not do it."""
    final: bool = False
    """For a step: no retry can help, so it goes straight to its rule or a person."""


@feature.operation("POST /v1/leases/{id}/release", "leases.release", action="take")
async def release(call: Call, id: str, body: Release) -> Ended:
    """Give back what you hold, unfinished."""
    return await _end(call, id, Ending("released", error=body.error, final=body.final))


class Renewal(Body):
    lease: Seconds | None = None
    """Seconds from now; the lease's own length unless given."""


class Renewed(Struct):
    lease: str
    expires_at: datetime


@feature.operation("POST /v1/leases/{id}/renew", "leases.renew", action="take")
async def renew(call: Call, id: str, body: Renewal) -> Renewed:
    """Keep what you hold for longer."""

    async def work(tx: Transaction) -> Renewed:
        lease = await leases.held(tx, id)
        lease.seconds = body.lease or lease.seconds
        leases.extend(tx, lease)
        return Renewed(id, moment(tx.now + lease.seconds))

    return await call.write(work, rows=[leases.row_key(id)])


@feature.alarm("lease")
async def run_out(node: Node, tx: Transaction, id: str, value: bytes) -> None:
    lease = msgspec.json.decode(value, type=Lease)
    with tx.acting_as(Origin.of_server("leases.expire", principal=lease.principal, trace_id=lease.trace_id)):
        await node.catalogue.lease_ends[lease.kind](node, tx, lease, Ending("expired"))
