"""Answering a host's report: which agents it runs, for whom, and under which tokens."""

from collections.abc import AsyncIterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from blackboard.access import installed, tokens
from blackboard.access.hosting import SILENT_HOST_SECONDS, Assignment, Manifest, Report
from blackboard.access.installed import AGENTS, HOSTS, OWN, SUMMONS, HostRecord, Installed, OwnAgent
from blackboard.access.names import ADMIN, RESERVED
from blackboard.access.people import AgentName, agent_key, find_agent, is_person, user_key
from blackboard.access.spaces import find_space, space_key
from blackboard.board import SYSTEM, Transaction
from blackboard.board.shapes import moment
from blackboard.board.view import value_of

TOKEN_SECONDS = 600
"""An assignment's token lasts this long past its host's last word."""

_ROWS = "assignment/"


class _Given(Struct):
    host: str
    agent: str
    token_id: str


async def take_report(tx: Transaction, report: Report, cursor: str) -> list[Assignment]:
    """``cursor`` is the present, from which a new agent starts to watch."""
    given = await _all_given(tx)
    idle, held = set(report.idle), set(report.held)
    for key, each in given.items():
        if each.token_id in idle:
            await installed.dismiss(tx, key)
    if report.leaving:
        await forget_host(tx, report.host)
        return []

    host = await _record_host(tx, report, cursor)
    agents = {
        name: agent for name, agent in (await installed.all_installed(tx)).items() if name in host.holds
    }
    wanted = {key: (assignment, grant) async for key, assignment, grant in _wanted(tx, agents)}
    for key, each in given.items():
        if each.host == host.id and key not in wanted:
            await _withdraw(tx, key, each)
    assignments = []
    for key, (assignment, grant) in wanted.items():
        before = given.get(key)
        token = await tokens.find_token(tx, before.token_id) if before and before.token_id in held else None
        if token and replace(token.grant, expires_at=None) == grant:
            await _prolong(tx, token)
            assignments.append(replace(assignment, id=token.id))
            continue
        if before:
            # Revoking it is what stops a host that was only slow from answering too.
            await _withdraw(tx, key, before)
        issued = await tokens.issue(tx, grant, TOKEN_SECONDS)
        tx.set_row(_ROWS + key, _Given(host.id, assignment.agent, issued.id))
        assignments.append(replace(assignment, id=issued.id, token=issued.token))
    return assignments


async def forget_host(tx: Transaction, id: str) -> None:
    tx.drop_row(f"host/{id}")
    await tx.delete(SYSTEM, HOSTS + id, type="plugin.host_left")
    for key, given in (await _all_given(tx)).items():
        if given.host == id:
            await _withdraw(tx, key, given)


async def recall(tx: Transaction, agent: str) -> None:
    """Revoke an agent's tokens, so that nothing more is done under choices that have just changed."""
    for key, given in (await _all_given(tx)).items():
        if given.agent == agent:
            await _withdraw(tx, key, given)


async def _all_given(tx: Transaction) -> dict[str, _Given]:
    rows = [row async for row in tx.rows(_ROWS)]
    return {row.key.removeprefix(_ROWS): msgspec.json.decode(row.value, type=_Given) for row in rows}


async def _withdraw(tx: Transaction, key: str, given: _Given) -> None:
    tx.drop_row(_ROWS + key)
    if token := await tokens.find_token(tx, given.token_id):
        await tokens.revoke(tx, token)


async def _prolong(tx: Transaction, token: tokens.Token) -> None:
    if token.grant.expires_at and token.grant.expires_at < moment(tx.now + TOKEN_SECONDS / 4):
        await tokens.prolong(tx, token, TOKEN_SECONDS)


async def _record_host(tx: Transaction, report: Report, cursor: str) -> HostRecord:
    hosts = {host.id: host for host in await installed.all_hosts(tx)}
    before = hosts.pop(report.host, None)
    taken = {name for host in hosts.values() for name in host.holds}
    host = HostRecord(report.host, report.plugins, [])
    present = {plugin.name for each in (host, *hosts.values()) for plugin in each.plugins}
    for plugin in report.plugins:
        for manifest in plugin.agents:
            if refusal := await _register(tx, manifest, plugin.name, present, cursor):
                host.refused[f"{plugin.name}/{manifest.name}"] = refusal
            elif plugin.state != "failed" and manifest.name not in taken:
                host.holds.append(manifest.name)
    if host != before:
        await tx.put(SYSTEM, HOSTS + host.id, host, type="plugin.host_changed")
    tx.set_row(f"host/{host.id}", due=tx.now + SILENT_HOST_SECONDS)
    return host


async def _register(
    tx: Transaction, manifest: Manifest, plugin: str, present: set[str], cursor: str
) -> str | None:
    """Record an agent, or say why it cannot have its name."""
    name = manifest.name
    known = await tx.load(SYSTEM, AGENTS + name, Installed)
    if known and known.plugin != plugin and known.plugin in present:
        return f"The plugin {known.plugin} has an agent of this name. Rename one of them."
    if known is None:
        owner = await find_agent(tx, name) or AgentName(name)
        if name in RESERVED or await tx.latest(SYSTEM, user_key(name)) or set(owner.people) - {ADMIN}:
            return "Its name belongs to a person, or to a person's agent. Rename it."
        await tx.put(SYSTEM, agent_key(name), replace(owner, installed=True), type="agent.installed")
    # Choices made for one plugin's agent may hold its secrets, so another plugin's starts afresh.
    same = known and known.plugin == plugin
    agent = (
        replace(known, manifest=manifest)
        if known and same
        else Installed(manifest=manifest, plugin=plugin, since=cursor)
    )
    if agent != known:
        await tx.put(SYSTEM, AGENTS + name, agent, type="plugin.agent_registered")
    return None


async def _wanted(
    tx: Transaction, agents: dict[str, Installed]
) -> AsyncIterator[tuple[str, Assignment, tokens.Grant]]:
    """One for each summons, each watched space and each person's own agent. Later ones replace earlier."""

    def assign(agent: Installed, own: OwnAgent, watch: bool) -> tuple[Assignment, tokens.Grant]:
        assignment = Assignment(
            id="",
            plugin=agent.plugin,
            agent=own.agent,
            name=own.name,
            person=own.person,
            spaces=tuple(own.spaces),
            settings=agent.settings | own.settings,
            watch_from=agent.since if watch else None,
        )
        return assignment, own.grant(agent.manifest)

    for key in [event.key.removeprefix(SUMMONS) async for event in tx.entries(SYSTEM, SUMMONS)]:
        name, person, space = key.split("/")
        found = await find_space(tx, space)
        if not (found and found.admits(person) and await is_person(tx, person)):
            await installed.dismiss(tx, key)
        elif name in agents and agents[name].works_in(space):
            yield (
                key,
                *assign(agents[name], OwnAgent(name=name, agent=name, person=person, spaces=[space]), False),
            )

    if watchers := {name: agent for name, agent in agents.items() if agent.manifest.watches}:
        async for event in tx.entries(SYSTEM, space_key("")):
            space = event.key.removeprefix(space_key(""))
            for name, agent in watchers.items():
                if agent.works_in(space):
                    own = OwnAgent(name=name, agent=name, person=ADMIN, spaces=[space])
                    yield f"{name}/{ADMIN}/{space}", *assign(agent, own, True)

    async for event in tx.entries(SYSTEM, OWN):
        own = value_of(event, OwnAgent)
        if own.agent in agents and await is_person(tx, own.person):
            own.spaces = list(filter(agents[own.agent].works_in, own.spaces))
            yield f"{own.name}/{own.person}", *assign(agents[own.agent], own, False)
