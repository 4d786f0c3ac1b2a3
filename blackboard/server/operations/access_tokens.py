"""Agents' tokens: making, listing and revoking them, and an agent's request for more rights."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import asdict, replace

from blackboard.access import installed, people, spaces, tokens
from blackboard.access.names import Name
from blackboard.access.registry import Capabilities
from blackboard.access.tokens import Action, Grant, Issued
from blackboard.arbiter.sections.tasks import Role
from blackboard.board import SYSTEM, Transaction, agent_of
from blackboard.errors import Problem
from blackboard.server.call import Body, Call, Seconds, Wait
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.sessions.escalations import ESCALATIONS, Escalation, escalate, find_escalation, withdraw
from blackboard.sessions.rules.rulebook import rules_key
from blackboard.sessions.session import Id

feature = Feature("Access")

T = TypeVar("T")

Names = Annotated[list[Name], Meta(max_length=1000)]
Prefixes = Annotated[list[Annotated[str, Meta(max_length=1024)]], Meta(max_length=100)]


class Binding(Body, kw_only=True):
    agent: Name
    spaces: Names
    role: Name | None = None
    """A template from the rules, which fills in whatever is not given here."""
    actions: list[Action] | None = None
    prefixes: Prefixes | None = None
    capabilities: Capabilities = {}


async def bind(call: Call, tx: Transaction, binding: Binding) -> tuple[Grant, float | None]:
    """Claim the agent's name for the caller. Gives what it may do, and its template's time to live."""
    rulebook = call.node.rulebook
    roles = dict((await rulebook.in_force(tx, None)).roles)
    await tx.prefetch(
        [(SYSTEM, key(space)) for space in binding.spaces for key in (spaces.space_key, rules_key)]
    )
    for space in binding.spaces:
        if not call.caller.may_enter(space):
            raise spaces.not_a_member(space)
        await spaces.require_space(tx, space)
        roles |= (await rulebook.in_force(tx, space)).roles
    await people.claim_agent(tx, binding.agent, await rulebook.named_agents(tx))
    grant = Grant(
        person=call.caller.principal, **{name: getattr(binding, name) for name in Binding.__struct_fields__}
    )
    if binding.role is None:
        return grant, None
    if binding.role not in roles:
        raise Problem(
            422, "unknown_role", f"There is no role {binding.role}. The roles are: {', '.join(roles)}."
        )
    role = roles[binding.role]
    if grant.actions is None:
        grant.actions = list(role.actions)
    if grant.prefixes is None and role.prefixes is not None:
        grant.prefixes = list(role.prefixes)
    grant.capabilities = grant.capabilities or role.capabilities
    return grant, role.ttl


class NewToken(Binding, kw_only=True):
    ttl: Seconds | None = None


@feature.operation("POST /v1/tokens", "tokens.issue", who=Who.PERSON, secret=True)
async def issue_token(call: Call, body: NewToken) -> Issued:
    """Make a token with which an agent acts for you. It never has wider rights than you have."""

    async def work(tx: Transaction) -> Issued:
        grant, ttl = await bind(call, tx, body)
        return await tokens.issue(tx, grant, body.ttl or ttl)

    return await call.write(work)


class ListedToken(Grant, kw_only=True):
    id: str


class Tokens(Struct):
    tokens: list[ListedToken]


@feature.operation("GET /v1/tokens", "tokens.list", who=Who.PERSON)
async def list_tokens(call: Call) -> Tokens:
    """List the tokens that act for you, or as the admin everyone's. The secrets are not kept."""
    caller = call.caller
    found = await (
        tokens.all_tokens(call.board) if caller.admin else tokens.tokens_of(call.board, caller.actor)
    )
    found.sort(key=lambda token: (token.grant.person, token.grant.agent or ""))
    return Tokens([ListedToken(id=token.id, **asdict(token.grant)) for token in found])


@feature.operation("DELETE /v1/tokens/{id}", "tokens.revoke", who=Who.PERSON)
async def revoke_token(call: Call, id: str) -> None:
    """Revoke one of your tokens, or as the admin anyone's. It stops at once, parked long-polls included."""

    async def work(tx: Transaction) -> None:
        token = await tokens.find_token(tx, id) if id.isalnum() else None
        if token is None or not (call.caller.admin or token.grant.person == call.caller.principal):
            raise Problem(404, "no_such_token", "You have no token with that id.")
        await tokens.revoke(tx, token)

    await call.write(work)


@feature.alarm("token-expiry")
async def forget_token(node: Node, tx: Transaction, id: str, _: bytes) -> None:
    if token := await tokens.find_token(tx, id):
        await tokens.revoke(tx, token, type="token.expired")


class Roles(Struct):
    roles: dict[str, Role]


@feature.operation("GET /v1/roles", "roles.list", who=Who.PERSON)
async def list_roles(call: Call) -> Roles:
    """List the server's role templates."""
    return Roles((await call.node.rulebook.in_force(call.board, None)).roles)


class Wanted(Body):
    reason: Annotated[str, Meta(min_length=1, max_length=2000)]
    spaces: Names = []
    actions: list[Action] = []
    prefixes: Prefixes = []
    capabilities: Capabilities = {}


class _Widening(Struct):
    token: str
    now: Grant
    after: Grant


class GrantRequest(Struct):
    id: str
    state: str
    """open, granted, refused or withdrawn."""
    reason: str = ""


def _joined(held: list[T] | None, wanted: Sequence[T]) -> list[T] | None:
    return None if held is None else list(dict.fromkeys([*held, *wanted]))


@feature.operation("POST S/grants", "grants.request", who=Who.AGENT)
async def request_grant(call: Call, space: str, body: Wanted) -> GrantRequest:
    """Ask your person for more rights. If they approve, the token that you hold has them from then on.

    A new request replaces the one that is waiting.
    """
    caller = call.caller

    async def work(tx: Transaction) -> GrantRequest:
        token = await tokens.find_token(tx, caller.token_id)
        name = await people.find_agent(tx, caller.actor)
        if token is None or (name and name.installed):
            raise Problem(409, "installed_agent", "The admin sets where an installed agent works.")
        now = replace(token.grant, expires_at=None)
        after = replace(
            now,
            spaces=_joined(now.spaces, body.spaces),
            actions=_joined(now.actions, body.actions),
            prefixes=_joined(now.prefixes, body.prefixes),
            capabilities=now.capabilities | body.capabilities,
        )
        if after == now:
            raise Problem(409, "already_granted", "This token has all of that already.")
        row = f"grant-request/{caller.principal}/{caller.actor}"
        if waiting := await tx.row(row):
            await withdraw(tx, waiting.value.decode())
        asked = "; ".join(
            f"{key} {', '.join(value)}" for key, value in asdict(body).items() if value and key != "reason"
        )
        request = Escalation(
            space=space,
            kind="grant",
            question=caller.actor,
            text=f"Give your agent {caller.actor} more rights ({asked})?",
            options=["approve", "reject"],
            code="grant",
            reason=f"An agent cannot widen its own token. It says: {body.reason}",
            subject=Raw(msgspec.json.encode(_Widening(token.id, now, after))),
        )
        # A deputy rules on a person's work, and not on what acts in their name.
        rules = replace(await call.node.rulebook.in_force(tx, space), deputies={})
        opened = await escalate(
            tx, rules, request, caller.principal, [agent_of(caller.principal, caller.actor)]
        )
        tx.set_row(row, opened.id.encode())
        return GrantRequest(opened.id, "open")

    return await call.write(work)


@feature.operation("GET S/grants/{id}", "grants.get", who=Who.AGENT)
async def get_grant(call: Call, space: str, id: Id, wait: Wait = 0) -> GrantRequest:
    """Read how your request for more rights stands, waiting while it is open."""

    async def look() -> GrantRequest | None:
        request = await find_escalation(call.board, call.caller, id)
        if (request.kind, request.question) != ("grant", call.caller.actor):
            raise Problem(404, "no_such_escalation", "You have made no such request.")
        if ruling := request.ruling:
            return GrantRequest(id, "granted" if ruling.answer == "approve" else "refused", ruling.reason)
        return None if request.state == "open" else GrantRequest(id, request.state)

    return await call.until(look, call.board.watch(space, ESCALATIONS + id), wait) or GrantRequest(id, "open")


@feature.ruling("grant")
async def grant_ruled(node: Node, tx: Transaction, escalation: Escalation) -> None:
    if not (escalation.ruling and escalation.ruling.answer == "approve"):
        return
    widening = msgspec.json.decode(escalation.subject, type=_Widening)
    after, caller = widening.after, tx.origin.caller
    if outside := [
        name
        for name in after.spaces or ()
        if name not in (widening.now.spaces or ()) and not caller.may_enter(name)
    ]:
        raise spaces.not_a_member(outside[0])
    token = await tokens.find_token(tx, widening.token)
    if token is None or replace(token.grant, expires_at=None) != widening.now:
        raise Problem(
            409, "token_changed", "That token has ended or changed since it asked. Reject this request."
        )
    await tokens.widen(tx, token, replace(after, expires_at=token.grant.expires_at))
    if own := await installed.find_own_agent(tx, after.person, after.agent or ""):
        rights = {name: getattr(after, name) for name in ("spaces", "actions", "prefixes", "capabilities")}
        await installed.add_own_agent(tx, replace(own, **rights))
