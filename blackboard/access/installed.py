"""Installed agents: what they are, where they may work, and who has asked for them."""

from typing import Any

import msgspec
from msgspec import Struct

from blackboard.access.hosting import Manifest, Plugin
from blackboard.access.names import ADMIN
from blackboard.access.people import find_agent
from blackboard.access.tokens import Action, Grant
from blackboard.board import SYSTEM, Transaction, View
from blackboard.board.view import value_of
from blackboard.errors import Problem

PLUGINS = "_plugins/"
AGENTS = PLUGINS + "agents/"
HOSTS = PLUGINS + "hosts/"
OWN = PLUGINS + "own/"
SUMMONS = PLUGINS + "summons/"
MODELS = PLUGINS + "models"

_SUMMONS_SECONDS = 60
"""A summons stands at least this long, so a worker's older word that it is idle cannot cancel it."""


class Installed(Struct, kw_only=True):
    """An agent, and the admin's choices for it. They outlast an upgrade or a removal."""

    manifest: Manifest
    plugin: str
    since: str
    """The cursor from which it watches a space that it has not watched before."""
    spaces: list[str] | None = None
    """None is every space but those ``left_out``."""
    left_out: list[str] = []
    domains: list[str] | None = None
    """None is those of its manifest."""
    settings: dict[str, Any] = {}

    def works_in(self, space: str) -> bool:
        return space not in self.left_out if self.spaces is None else space in self.spaces

    def in_effect(self) -> Manifest:
        domains = self.manifest.domains if self.domains is None else tuple(self.domains)
        return msgspec.structs.replace(self.manifest, domains=domains)


class HostRecord(Struct):
    id: str
    plugins: list[Plugin]
    holds: list[str]
    """The agents that this host alone runs, which is why each answers once."""
    refused: dict[str, str] = {}
    """Why agents cannot have their names, by ``PLUGIN/AGENT``."""


class OwnAgent(Struct, kw_only=True):
    """An installed agent's code, run under a name that is one person's."""

    name: str
    agent: str
    person: str
    spaces: list[str]
    settings: dict[str, Any] = {}
    capabilities: dict[str, float] | None = None
    """None is those of its manifest."""
    role: str | None = None
    actions: list[Action] | None = None
    prefixes: list[str] | None = None

    def grant(self, manifest: Manifest) -> Grant:
        return Grant(
            person=self.person,
            agent=self.name,
            role=self.role,
            spaces=self.spaces,
            actions=self.actions,
            prefixes=self.prefixes,
            capabilities=manifest.capabilities if self.capabilities is None else self.capabilities,
        )


async def all_own_agents(view: View, person: str | None = None) -> list[OwnAgent]:
    prefix = f"{OWN}{person}/" if person else OWN
    return [value_of(event, OwnAgent) async for event in view.entries(SYSTEM, prefix)]


async def find_own_agent(view: View, person: str, name: str) -> OwnAgent | None:
    return await view.load(SYSTEM, f"{OWN}{person}/{name}", OwnAgent)


async def all_installed(view: View) -> dict[str, Installed]:
    found = [value_of(event, Installed) async for event in view.entries(SYSTEM, AGENTS)]
    return {agent.manifest.name: agent for agent in found}


async def all_hosts(view: View) -> list[HostRecord]:
    return [value_of(event, HostRecord) async for event in view.entries(SYSTEM, HOSTS)]


async def all_running(view: View) -> dict[str, Installed]:
    held = {name for host in await all_hosts(view) for name in host.holds}
    return {name: agent for name, agent in (await all_installed(view)).items() if name in held}


async def installed_for(view: View, space: str) -> list[Manifest]:
    """The installed agents that are running and enabled in a space, with the domains that they join."""
    return [agent.in_effect() for agent in (await all_running(view)).values() if agent.works_in(space)]


async def summon(tx: Transaction, agent: str, person: str, space: str) -> None:
    """Say that an agent has work from a person. If it is installed, it gets a token for just that."""
    name = await find_agent(tx, agent)
    if name is None or not name.installed:
        return
    key = f"{agent}/{person}/{space}"
    tx.set_row(f"summoned/{key}", expires=tx.now + _SUMMONS_SECONDS)
    if await tx.get(SYSTEM, SUMMONS + key) is None:
        await tx.put(SYSTEM, SUMMONS + key, {}, type="plugin.summoned")


async def dismiss(tx: Transaction, key: str) -> None:
    if await tx.get(SYSTEM, SUMMONS + key) and await tx.row(f"summoned/{key}") is None:
        await tx.delete(SYSTEM, SUMMONS + key, type="plugin.dismissed")


async def add_own_agent(tx: Transaction, own: OwnAgent) -> None:
    """The caller has claimed the name, and has checked any model in the settings with ``permit_model``."""
    await tx.put(SYSTEM, f"{OWN}{own.person}/{own.name}", own, type="plugin.own_agent_added")


async def remove_own_agent(tx: Transaction, person: str, name: str) -> bool:
    return await tx.delete(SYSTEM, f"{OWN}{person}/{name}", type="plugin.own_agent_removed") is not None


async def allowed_models(view: View) -> list[str]:
    return await view.load(SYSTEM, MODELS, list[str]) or []


async def permit_model(tx: Transaction, space: str, model: str) -> None:
    """Refuse a model that the admin has not allowed, since its name can hold an address or spend a key.

    The admin in person may name any, which allows it for the admin's own work in that space.
    """
    caller = tx.origin.caller
    if model in (allowed := await allowed_models(tx)):
        return
    key = f"{PLUGINS}admins-models/{space}"
    admins = await tx.load(SYSTEM, key, list[str]) or []
    if caller.admin and model not in admins:
        await tx.put(SYSTEM, key, [*admins, model], type="plugin.model_allowed")
    elif not (caller.principal == ADMIN and model in admins):
        raise Problem(
            403,
            "model_not_allowed",
            f"This server's agents may use {', '.join(allowed) or 'no model'} at your request. "
            "An admin can add one with `blackboard plugins allow-model NAME`.",
        )
