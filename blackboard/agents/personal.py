"""Running agents on someone's own machine, for that person alone."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blackboard.access.hosting import BUNDLED, Assignment, Manifest, Orders, Report
from blackboard.client import AsyncClient, Problem, segment
from blackboard.client.transport import is_passing

TOKEN_SECONDS = 30 * 86_400
"""A token is revoked on a clean exit. This bounds one that a killed process leaves behind."""


class Identity(Struct):
    actor: str
    principal: str
    admin: bool
    spaces: list[str]

    @property
    def is_agent(self) -> bool:
        return self.actor != self.principal


class Token(Struct):
    id: str
    token: str


async def identify(client: AsyncClient) -> Identity:
    return await client.request("GET", "/v1/me", shape=Identity)


async def issue_token(
    client: AsyncClient, agent: str, spaces: Sequence[str], capabilities: Mapping[str, float]
) -> Token:
    body = {"agent": agent, "spaces": spaces, "capabilities": capabilities, "ttl": TOKEN_SECONDS}
    return await client.request("POST", "/v1/tokens", body, shape=Token)


async def revoke_token(client: AsyncClient, id: str) -> None:
    with suppress(Problem, TimeoutError):
        await asyncio.wait_for(client.request("DELETE", f"/v1/tokens/{segment(id)}"), 2)


async def assignment_for(client: AsyncClient, token: Token, agent: str) -> Assignment:
    """An agent's work under a token, as far as the token reaches today."""
    me = await identify(client.using(token=token.token))
    return Assignment(
        id=token.id,
        token=token.token,
        plugin="",
        agent=agent,
        name=me.actor,
        person=me.principal,
        spaces=tuple(me.spaces),
        watch_from="",
        personal=True,
    )


class _Issued(Struct):
    token: Token
    spaces: list[str]
    renew_at: float


class PersonalDispatcher:
    """Assignments from a person's token, which makes one for each agent, or from one agent's own token."""

    def __init__(
        self, client: AsyncClient, token: str, wanted: Sequence[str], settings: dict[str, Any]
    ) -> None:
        self.refused: dict[str, str] = {}
        """Why agents that are installed here do not run."""
        self._client = client
        self._token = token
        self._wanted = wanted
        self._settings = settings
        self._issued: dict[str, _Issued] = {}

    async def changed(self, cursor: str) -> None:
        await asyncio.Event().wait()

    async def report(self, report: Report) -> Orders:
        if report.leaving:
            await asyncio.gather(
                *(revoke_token(self._client, each.token.id) for each in self._issued.values())
            )
            return Orders([])
        me = await identify(self._client)
        wanted = self._wanted or ([me.actor] if me.is_agent else None)
        assignments = []
        for plugin in report.plugins:
            if plugin.name == BUNDLED and not wanted:
                continue  # Their names are the server's, and a person must not claim them by accident.
            for manifest in plugin.agents:
                if manifest.name in self.refused or (wanted and manifest.name not in wanted):
                    continue
                try:
                    token = (
                        Token("given", self._token) if me.is_agent else await self._token_for(manifest, me)
                    )
                    assignment = await assignment_for(self._client, token, manifest.name)
                except Problem as problem:
                    if problem.status >= 500 or is_passing(problem):
                        raise
                    self.refused[manifest.name] = problem.detail
                    continue
                known = manifest.settings_schema["properties"]
                settings = {name: value for name, value in self._settings.items() if name in known}
                assignments.append(replace(assignment, plugin=plugin.name, settings=settings))
        return Orders(assignments)

    async def _token_for(self, manifest: Manifest, me: Identity) -> Token:
        issued = self._issued.get(manifest.name)
        if issued and issued.spaces == me.spaces and time.time() < issued.renew_at:
            return issued.token
        token = await issue_token(self._client, manifest.name, me.spaces, manifest.capabilities)
        if issued:
            await revoke_token(self._client, issued.token.id)
        self._issued[manifest.name] = _Issued(token, me.spaces, time.time() + TOKEN_SECONDS / 2)
        return token
