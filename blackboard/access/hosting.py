"""What the board and a host of installed agents tell each other.

A host is a machine's supervisor: a server's own, or ``blackboard agents run``. It reports what it has
loaded, and is given an assignment for each person and space that one of its agents should work for.
"""

from typing import Any, Literal

from msgspec import Struct

from blackboard.access.names import Name

BUNDLED = "agent-blackboard"
"""The distribution that holds Blackboard's own agents."""
REPORT_SECONDS = 4
SILENT_HOST_SECONDS = 15
"""A host that has not reported for this long is taken for dead, and another takes over its agents."""


class Manifest(Struct, frozen=True, kw_only=True):
    """What an agent's class says of itself."""

    name: Name
    description: str = ""
    domains: tuple[str, ...] = ()
    watches: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    """The kinds of work that it does."""
    capabilities: dict[str, float] = {}
    settings_schema: dict[str, Any] = {}

    def joins(self, domain: str | None) -> bool:
        return "question" in self.kinds and (domain in self.domains or "*" in self.domains)


class Plugin(Struct, frozen=True, kw_only=True):
    """An installed distribution, and how its worker is doing."""

    name: str
    version: str
    state: Literal["starting", "running", "stuck", "failed"] = "starting"
    reason: str = ""
    agents: tuple[Manifest, ...] = ()
    failures: dict[str, str] = {}
    """Each agent's latest failure at a job."""


class Assignment(Struct, frozen=True, kw_only=True):
    """One agent at work for one person, under one token."""

    id: str
    """The token's id."""
    token: str = ""
    """Empty when the host has it already."""
    plugin: str
    agent: str
    """The manifest's name."""
    name: str
    """The name that it acts under, which differs for a person's own agent."""
    person: str
    spaces: tuple[str, ...]
    settings: dict[str, Any] = {}
    watch_from: str | None = None
    """Where to start watching if no cursor is kept yet. Empty is now; None is not to watch."""
    personal: bool = False
    """Run by its person on their own machine, so no asker may choose its model."""


class Report(Struct, kw_only=True):
    host: Name
    plugins: list[Plugin] = []
    held: list[str] = []
    """The assignments whose tokens the host has."""
    idle: list[str] = []
    """Those of them that have nothing to do."""
    leaving: bool = False


class Orders(Struct):
    assignments: list[Assignment]
    cursor: str = ""
    """Wait for a change after this to learn when to report again."""
