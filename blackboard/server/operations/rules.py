"""The rules in force and their versions. Without ``space``, each is about the whole server."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from blackboard.arbiter import Layer
from blackboard.arbiter.files.checking import Checked, check
from blackboard.arbiter.files.layers import Finding, unified_diff
from blackboard.arbiter.files.loading import Part, parts_of
from blackboard.arbiter.files.schema import rule_file_schema
from blackboard.board import Event, Transaction
from blackboard.board.shapes import Version
from blackboard.errors import Problem
from blackboard.server.call import Body, Call, Limit
from blackboard.server.catalogue import Feature, Who
from blackboard.server.node import Node
from blackboard.sessions.rules import rule_versions
from blackboard.sessions.rules.rule_versions import RulesVersion
from blackboard.sessions.rules.rulebook import changes_rules

log = logging.getLogger(__name__)

feature = Feature("Rules")

FileName = Annotated[str, Meta(min_length=1, max_length=1000, description="What messages call the file.")]
Comment = Annotated[str, Meta(max_length=1000)]


class RuleFile(Body, kw_only=True):
    text: str
    name: FileName = "rules.yaml"

    @property
    def layer(self) -> Layer:
        return Layer(self.name, self.text)


class InForce(Struct):
    """``file`` is the server's or the space's own, at ``version``. Only the admin sees it and `models`."""

    hash: str
    version: int
    file: Layer | None
    parts: list[Part]


@feature.operation("GET /v1/rules", "rules.show", action="read")
async def show(call: Call, space: str | None = None) -> InForce:
    """The rules in force, and the file and line that each part came from."""
    board, rulebook, admin = call.board, call.node.rulebook, call.caller.admin
    rules = await rulebook.in_force(board, space)
    try:
        parts = await asyncio.to_thread(parts_of, await rulebook.layers(board, space))
    except Problem:
        # The files no longer fit together, so the rules are still what they came to when they were applied.
        parts = await asyncio.to_thread(parts_of, [Layer("as applied", msgspec.json.encode(rules).decode())])
    return InForce(
        hash=rules.hash,
        version=await rule_versions.current_version(board, space),
        file=await rulebook.file(board, space) if admin else None,
        parts=[part for part in parts if admin or part.path.partition(".")[0] != "models"],
    )


@feature.operation("GET /v1/rules/schema", "rules.schema", who=Who.PUBLIC)
async def schema(call: Call) -> dict[str, Any]:
    """The JSON Schema of a rule file, for editors."""
    return rule_file_schema()


@feature.operation("POST /v1/rules/check", "rules.check", who=Who.ADMIN)
async def check_draft(call: Call, body: RuleFile, space: str | None = None) -> Checked:
    """List a draft's errors and warnings, each with its line and column."""
    layers = await call.node.rulebook.layers_with(call.board, space, body.layer, space)
    checked = await asyncio.to_thread(check, layers)
    if not checked.errors:
        try:
            await rule_versions.resolve(call.board, call.node.rulebook, space, body.layer)
        except Problem as problem:
            return Checked([Finding(**error) for error in problem.extra["errors"]], [])
    return checked


class NewRules(RuleFile, kw_only=True):
    comment: Comment = ""
    if_version: Annotated[
        Version | None, Meta(description="Refuse unless the rules are at this version.")
    ] = None


class Applying(Struct):
    applied: RulesVersion
    warnings: list[str]


async def vet(call: Call, space: str | None, file: Layer | None) -> list[str]:
    """The warnings about a file. One that could not be applied is refused.

    It is parsed off the event loop, so that a write finds it in the cache.
    """
    board, rulebook = call.board, call.node.rulebook
    checked = await asyncio.to_thread(check, await rulebook.layers_with(board, space, file, space))
    rules = await rule_versions.resolve(board, rulebook, space, file)
    return [*map(str, checked.warnings), *await rule_versions.strangers(board, rules)]


async def _apply(
    call: Call, space: str | None, file: Layer | None, comment: str, guard: int | None, warnings: list[str]
) -> Applying:
    rulebook = call.node.rulebook

    async def work(tx: Transaction) -> Applying:
        return Applying(await rule_versions.apply(tx, rulebook, space, file, comment, guard), warnings)

    return await call.write(work)


@feature.operation("PUT /v1/rules", "rules.apply", who=Who.ADMIN)
async def apply(call: Call, body: NewRules, space: str | None = None) -> Applying:
    """Put a rule file in force on every node, as a new version. A broken one changes nothing."""
    replaced = await call.node.rulebook.file(call.board, space)
    warnings = await vet(call, space, body.layer)
    warnings += await asyncio.to_thread(rule_versions.sections_dropped, replaced, body.layer)
    return await _apply(call, space, body.layer, body.comment, body.if_version, warnings)


class Revert(Body):
    version: Annotated[Version | None, Meta(description="By default the one before. 0 applies nothing.")] = (
        None
    )


@feature.operation("POST /v1/rules/revert", "rules.revert", who=Who.ADMIN)
async def revert(call: Call, body: Revert, space: str | None = None) -> Applying:
    """Put an earlier version in force again, as a new version."""
    current = await rule_versions.current_version(call.board, space)
    version = max(current - 1, 0) if body.version is None else body.version
    file = await rule_versions.file_at(call.board, space, version)
    warnings = await vet(call, space, file)
    return await _apply(call, space, file, f"Reverted to version {version}.", current, warnings)


class Versions(Struct):
    versions: list[RulesVersion]


@feature.operation("GET /v1/rules/history", "rules.history", who=Who.ADMIN)
async def history(call: Call, space: str | None = None, limit: Limit = 100) -> Versions:
    """The versions that were applied, newest first."""
    return Versions(await rule_versions.history(call.board, space, limit))


class Comparison(Body):
    """By default the latest version and the one before it, or the latest version and the draft."""

    old: Version | None = None
    new: Version | None = None
    draft: RuleFile | None = None


class Difference(Struct):
    diff: str


@feature.operation("POST /v1/rules/diff", "rules.diff", who=Who.ADMIN)
async def diff(call: Call, body: Comparison, space: str | None = None) -> Difference:
    """Compare two versions, or a version and a draft, as a unified diff."""

    async def at(version: int) -> Layer:
        file = await rule_versions.file_at(call.board, space, version)
        file = file or (None if space else call.node.rulebook.given)
        return Layer(f"version {version}", file.text if file else "")

    latest = await rule_versions.current_version(call.board, space) if body.new is None else body.new
    new = body.draft.layer if body.draft else await at(latest)
    old = await at(body.old if body.old is not None else latest if body.draft else max(latest - 1, 0))
    return Difference(await asyncio.to_thread(unified_diff, old, new))


@feature.service
async def load_ahead(node: Node) -> AsyncIterator[None]:
    """Load applied files before a write needs them: while it waited for one, so would all other writes."""

    async def load() -> None:
        with suppress(Problem):  # Whoever needs those rules meets the fault again, and is told of it.
            await node.rulebook.all_in_force(node.board)

    def hear(events: Sequence[Event]) -> None:
        if any(map(changes_rules, events)):
            node.spawn(load())

    node.board.listeners.append(hear)
    await load()
    yield


@feature.service
async def say_if_given_rules_differ(node: Node) -> AsyncIterator[None]:
    if notice := await rule_versions.start_up_notice(node.board, node.rulebook):
        log.warning(notice)
    yield
