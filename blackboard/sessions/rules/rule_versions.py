"""Applying, listing and reverting the versions of a rule file. Version 0 is having applied nothing."""

import asyncio
from datetime import datetime
from functools import cache

from msgspec import Struct

from blackboard.access.people import agent_key, find_agent, is_person, user_key
from blackboard.arbiter import Layer, Rules, load_rules
from blackboard.arbiter.files.layers import parse, refusal_at
from blackboard.arbiter.wording import listed
from blackboard.board import SYSTEM, Event, Transaction, View
from blackboard.board.history.lost import LOST
from blackboard.board.shapes import moment
from blackboard.board.view import value_of
from blackboard.errors import Problem
from blackboard.prose import shortened
from blackboard.sessions.rules.rulebook import (
    SERVER_RULES,
    SPACE_RULES,
    Applied,
    Rulebook,
    keep_resolved,
    rules_key,
)

# These are read from the server's rules alone, so in a space's file they would do nothing.
SERVER_SECTIONS = ("models", "memory", "roles")


class RulesVersion(Struct):
    """``name`` and ``hash`` are None for a version that withdrew the applied file."""

    version: int
    space: str | None
    name: str | None
    comment: str
    hash: str | None
    person: str
    time: datetime

    @classmethod
    def of(cls, event: Event, space: str | None) -> "RulesVersion":
        applied = value_of(event, Applied) if event.value else None
        return cls(
            version=event.version,
            space=space,
            name=applied.name if applied else None,
            comment=applied.comment if applied else "Withdrew the applied rules.",
            hash=applied.hash if applied else None,
            person=event.actor,
            time=moment(event.time),
        )


async def current_version(view: View, space: str | None) -> int:
    latest = await view.latest(SYSTEM, rules_key(space))
    return latest.version if latest else 0


async def history(view: View, space: str | None, limit: int) -> list[RulesVersion]:
    """Newest first."""
    numbers = range(await current_version(view, space), 0, -1)[:limit]
    events = [await view.version(SYSTEM, rules_key(space), number) for number in numbers]
    return [RulesVersion.of(event, space) for event in events if event and event.type != LOST]


async def file_at(view: View, space: str | None, version: int) -> Layer | None:
    if version == 0:
        return None
    event = await view.version(SYSTEM, rules_key(space), version)
    if event is None or event.type == LOST:
        latest = await current_version(view, space)
        raise Problem(404, "no_such_version", f"The rules have no version {version}. The latest is {latest}.")
    return value_of(event, Applied).layer if event.value else None


def refuse_server_sections(file: Layer) -> None:
    for name, section in parse(file).value.items():
        if name in SERVER_SECTIONS and not section.blank:
            raise refusal_at(section.place, f"a space cannot set `{name}`. Put it in the server's rules.")


async def resolve(view: View, rulebook: Rulebook, space: str | None, file: Layer | None) -> Rules:
    """The rules that the file would give. It is refused if it, or a space's file over it, would not load."""
    if space is not None:
        if file:
            await asyncio.to_thread(refuse_server_sections, file)
        return await rulebook.load(await rulebook.layers_with(view, space, file, space))
    below = [layer for layer in (file or rulebook.given,) if layer]
    rules = await rulebook.load(below)
    async for event in view.entries(SYSTEM, SPACE_RULES):
        try:
            await rulebook.load([*below, value_of(event, Applied).layer])
        except Problem as problem:
            name = event.key.removeprefix(SPACE_RULES)
            detail = f"This would break the rules of the space {name}, so change those first: {problem}"
            raise Problem(422, "bad_rules", detail, **problem.extra) from problem
    return rules


async def apply(
    tx: Transaction,
    rulebook: Rulebook,
    space: str | None,
    file: Layer | None,
    comment: str,
    if_version: int | None,
) -> RulesVersion:
    """With no file, withdraw the applied one. Applying what is already in force adds no version."""
    key, version = rules_key(space), await current_version(tx, space)
    if if_version is not None and if_version != version:
        detail = (
            f"The rules are at version {version}, not {if_version}. Look at what changed, then try again."
        )
        raise Problem(412, "rules_changed", detail, version=version)
    rules = await resolve(tx, rulebook, space, file)
    if file is None:
        event = await tx.delete(SYSTEM, key, type="rules.withdrawn")
        if event is None:
            raise Problem(
                409, "nothing_applied", "No rules are applied here, so there is nothing to withdraw."
            )
        return RulesVersion.of(event, space)
    current = await tx.get(SYSTEM, key)
    if current and value_of(current, Applied).text == file.text:
        return RulesVersion.of(current, space)
    await keep_resolved(tx, rules)
    applied = Applied(file.name, file.text, comment, rules.hash)
    return RulesVersion.of(await tx.put(SYSTEM, key, applied, type="rules.applied"), space)


def sections_dropped(old: Layer | None, new: Layer) -> list[str]:
    """A warning for whoever applies a file in the belief that it adds to the one in force."""
    dropped = [f"`{name}`" for name in parse(old).value if name not in parse(new).value] if old else []
    if not (old and dropped):
        return []
    return [f"This replaces {old.name}, which also set {listed(dropped)}. `rules revert` brings that back."]


async def strangers(view: View, rules: Rules) -> list[str]:
    """Warnings about names that nobody has yet. A misspelt one would otherwise just have no effect."""
    people = {name for domain in rules.domains.values() for name in (domain.owner, domain.deputy) if name}
    people |= {*rules.deputies, *rules.deputies.values()}
    agents = sorted(rules.named_agents - _shipped_agents())
    await view.prefetch([(SYSTEM, key(name)) for name in {*people, *agents} for key in (user_key, agent_key)])
    warnings = [
        f"{name} is named as an owner or deputy, but there is no such person yet."
        for name in sorted(people)
        if not await is_person(view, name)
    ]
    if unknown := [
        name for name in agents if not (await find_agent(view, name) or await is_person(view, name))
    ]:
        warnings.append(f"The rules name agents that do not exist yet: {shortened(', '.join(unknown), 300)}.")
    return warnings


@cache
def _shipped_agents() -> frozenset[str]:
    return load_rules().named_agents


async def start_up_notice(view: View, rulebook: Rulebook) -> str | None:
    applied, given = await view.get(SYSTEM, SERVER_RULES), rulebook.given
    if (
        applied is None
        or given is None
        or (await rulebook.load([given])).hash == (await rulebook.in_force(view, None)).hash
    ):
        return None
    return (
        f"--rules {given.name} differs from the applied rules (version {applied.version}), which stay in "
        f"force. Compare them with `blackboard rules diff {given.name}`, or use the file with `rules apply`."
    )
