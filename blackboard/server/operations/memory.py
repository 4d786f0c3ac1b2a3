"""Remembering, searching, correcting, promoting and forgetting."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Sequence
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from blackboard.access.budgets import Spender, pay_for_embedding
from blackboard.access.people import find_agent
from blackboard.access.sensitivity import is_sensitive
from blackboard.access.spaces import not_a_member
from blackboard.board import Event, Origin, Transaction
from blackboard.board.content.context_policy import shared_text
from blackboard.board.content.entries import check_covered
from blackboard.board.history.rollback import Change
from blackboard.board.limits import check_value
from blackboard.board.shapes import Version
from blackboard.board.view import value_of
from blackboard.memory import documents, items, promotion
from blackboard.memory.documents import Remembered
from blackboard.memory.embedder import EmbedderProcess
from blackboard.memory.indexing import Indexer
from blackboard.memory.items import (
    MEMORY,
    Item,
    ItemId,
    Recalled,
    Source,
    Status,
    TaskId,
    Text,
    Tier,
    recalled,
)
from blackboard.memory.meaning import Meaning, Payer
from blackboard.memory.recall import Memory, Results, scopes_of
from blackboard.models.embedding import default_embedder_name, tokens_to_embed
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature
from blackboard.server.node import Node
from blackboard.sessions.grounding.evidence import Citations, check_evidence, references
from blackboard.store import Address
from blackboard.store.memory_opening import open_memory_index
from blackboard.text import Format

feature = Feature("Memory")

_SHARED_TIERS: list[Tier] = ["task", "project", "global"]


@feature.service
async def memory(node: Node) -> AsyncIterator[None]:
    from blackboard.agents.supervision import child_environment

    async def sensitive(space: str) -> bool:
        return await is_sensitive(node.board, await node.rulebook.in_force(node.board, None), space)

    async def pay(payer: Payer, texts: Sequence[str]) -> None:
        rules = (await node.rulebook.in_force(node.board, None)).models
        spender, tokens = Spender(payer[0], "server", payer[1], None, name or ""), tokens_to_embed(texts)
        origin = Origin.of_server("memory.embed")
        await node.board.write(origin, lambda tx: pay_for_embedding(tx, rules, spender, tokens))

    def spawn(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """These have to end before the index closes."""
        tasks.add(task := node.spawn(work))
        task.add_done_callback(tasks.discard)
        return task

    tasks: set[asyncio.Task[Any]] = set()
    indexer = Indexer(node.board, partial(open_memory_index, node.options.data, node.options.database))
    name = default_embedder_name()
    embedder = EmbedderProcess(name, child_environment()) if name else None
    meaning = Meaning(node.board, indexer, embedder, sensitive, pay, spawn) if embedder else None
    node.provide(Memory(node.board, indexer, meaning, spawn))
    try:
        yield
    finally:
        while tasks:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        await indexer.close()
        if embedder:
            await embedder.close()


class Placed(Body, kw_only=True):
    tier: Tier = "private"
    task: TaskId | None = None
    sensitive: bool = False
    """Keeps this space's work to local models."""


class NewItem(Placed, kw_only=True):
    text: Text
    source: Source | None = None
    status: Status | None = None
    """A person may say `inferred` of their own item. An agent's is always so."""
    evidence: Citations = []


def _item(call: Call, body: Placed, text: str, source: str | None) -> Item:
    check_covered(call.caller, MEMORY, call.node.settings)
    item = items.new_item(call.caller, text, body.tier, source, body.task)
    item.sensitive = body.sensitive
    return item


async def _check_place(call: Call, tx: Transaction, space: str, item: Item) -> None:
    if item.tier == "global":
        await promotion.check_may_leave(tx, await call.node.rulebook.in_force(tx, None), space, item)


class Stored(Struct):
    id: str
    version: int
    tier: Tier
    status: Status


def _stored(event: Event) -> Stored:
    item = value_of(event, Item)
    return Stored(event.key.removeprefix(MEMORY), event.version, item.tier, item.status)


@feature.operation("POST S/memory", "memory.add", action="write", withholds=True)
async def add(call: Call, space: str, body: NewItem) -> Stored:
    """Remember a fact: for your person alone, for one task, for this space, or for everyone."""
    item = _item(call, body, body.text, body.source)
    if item.tier != "private":
        item.text = shared_text(item.text)
    if body.status == "inferred" and item.tier != "global":
        item.status, item.confirmed_by = "inferred", None
    await check_evidence(call.board, call.caller, space, body.evidence)

    async def work(tx: Transaction) -> Stored:
        await _check_place(call, tx, space, item)
        return _stored(await items.add(tx, space, item, references(body.evidence)))

    call.node.part(Memory).use()
    return await call.write(work)


class NewDocument(Placed, kw_only=True):
    text: str
    source: Source
    format: Format = "markdown"


@feature.operation("POST S/memory/documents", "memory.add_document", action="write", withholds=True)
async def add_document(call: Call, space: str, body: NewDocument) -> Remembered:
    """Remember a document by its paragraphs. Adding the same `source` again brings them up to date."""
    check_value(msgspec.json.encode(body.text), call.node.settings)
    whole = _item(call, body, body.text, body.source)
    pieces = await asyncio.to_thread(documents.pieces_of, whole, body.format, call.node.settings.max_writes)

    async def work(tx: Transaction) -> Remembered:
        await _check_place(call, tx, space, whole)
        return await documents.remember(tx, space, whole, pieces)

    call.node.part(Memory).use()
    return await call.write(work)


class Query(Body):
    query: Text
    limit: Annotated[int, Meta(ge=1, le=200)] = 10
    tiers: Annotated[list[Tier], Meta(min_length=1, max_length=4)] | None = None
    task: TaskId | None = None
    """Also search this task's items."""
    meaning: bool = True
    wait: Annotated[float, Meta(ge=0, le=300, description="Seconds that the embedder may take.")] = 20


@feature.operation("POST S/memory/search", "memory.search", action="read")
async def search(call: Call, space: str, body: Query) -> Results:
    """Search what you may see, by words and by meaning."""
    caller, tiers = call.caller, body.tiers
    if tiers is None:
        # An installed agent speaks to everyone, so it gets private items only by asking for them.
        agent = await find_agent(call.board, caller.actor)
        tiers = _SHARED_TIERS if agent and agent.installed else ["private", *_SHARED_TIERS]
    if body.task is not None:
        await items.find_task(call.board, caller, space, body.task)
    scopes, wait = scopes_of(caller, space, tiers, body.task), body.wait if body.meaning else None
    results = await call.node.part(Memory).search(caller, space, scopes, body.query, body.limit, wait)
    await call.refresh()
    if not call.caller.may_enter(space):
        raise not_a_member(space)
    await _record_reads(call, space, results.results)
    return results


async def _record_reads(call: Call, space: str, found: Sequence[Recalled]) -> None:
    if call.caller.is_agent:
        events = [await call.board.version(items.home(space, item), item.key, item.version) for item in found]
        call.node.reads.notice(call.origin, filter(None, events))


class Similar(Body):
    question: Text


class Precedents(Struct):
    precedents: list[Recalled]


@feature.operation("POST S/memory/precedents", "memory.precedents", action="read")
async def precedents(call: Call, space: str, body: Similar) -> Precedents:
    """Find how people ruled on questions like this one."""
    found = await call.node.part(Memory).precedents(call.caller, space, body.question)
    await _record_reads(call, space, found)
    return Precedents(found)


@feature.operation("GET S/memory/{id}", "memory.get", action="read", versioned=True)
async def get(call: Call, space: str, id: ItemId) -> Recalled:
    """Read one item."""
    check_covered(call.caller, MEMORY + id, call.node.settings)
    item = recalled(*await items.find(call.board, call.caller, space, id))
    await _record_reads(call, space, [item])
    return item


class Correction(Body):
    text: Text
    version: Version
    source: Source | None = None


@feature.operation("PUT S/memory/{id}", "memory.correct", action="write", withholds=True)
async def correct(call: Call, space: str, id: ItemId, body: Correction) -> Stored:
    """Replace the text of the version that you read. A person's correction also confirms the item."""
    check_covered(call.caller, MEMORY + id, call.node.settings)

    async def work(tx: Transaction) -> Stored:
        return _stored(await items.correct(tx, space, id, body.version, body.text, body.source))

    return await call.write(work)


@feature.operation("DELETE S/memory/{id}", "memory.forget", action="write")
async def forget(call: Call, space: str, id: ItemId) -> None:
    """Forget an item. It leaves the index, and stays in the history of those who could read it."""
    check_covered(call.caller, MEMORY + id, call.node.settings)
    await call.write(lambda tx: items.forget(tx, space, id))


@feature.undo(MEMORY)
async def may_undo(node: Node, tx: Transaction, change: Change) -> str | None:
    current = change.current
    if current.key.startswith(MEMORY + items.RULING_IDS):
        return "It records a ruling."
    for version in change.versions:
        event = await tx.version(current.space, current.key, version)
        if event and event.type == "memory.promoted":
            return "It has been confirmed or promoted."
    return None


@feature.erased
async def index_again(node: Node, addresses: Sequence[Address]) -> None:
    if held := [address for address in addresses if address[1].startswith(MEMORY)]:
        await node.part(Memory).indexer.reread(held)
