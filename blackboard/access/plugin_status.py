"""What each installed agent is doing, or why it is not."""

from typing import Any, Literal

from msgspec import Struct

from blackboard.access.hosting import BUNDLED, Plugin
from blackboard.access.installed import HostRecord, Installed, all_hosts, all_installed
from blackboard.board import View

State = Literal["starting", "ready", "idle", "standby", "disabled", "stuck", "failed"]


class Status(Struct, kw_only=True):
    name: str | None
    """None for a plugin, or a part of one, that has not loaded."""
    plugin: str
    version: str
    host: str
    state: State
    reason: str
    """What it does, or why it does nothing."""
    description: str = ""
    spaces: list[str] | None = None
    domains: tuple[str, ...] = ()
    watches: tuple[str, ...] = ()
    settings: dict[str, Any] = {}
    last_failure: str | None = None


def _duties(agent: Installed) -> list[str]:
    manifest = agent.in_effect()
    duties = []
    if "question" in manifest.kinds and manifest.domains:
        duties.append(
            "joins " + ("all" if "*" in manifest.domains else ", ".join(manifest.domains)) + " panels"
        )
    if manifest.watches:
        duties.append("watches " + ", ".join(prefix or "every key" for prefix in manifest.watches))
    if others := [kind for kind in manifest.kinds if kind != "question"]:
        duties.append(f"takes {', '.join(others)} work")
    return duties


def _state(host: HostRecord, plugin: Plugin, name: str, agent: Installed | None) -> tuple[State, str]:
    if (refusal := host.refused.get(f"{plugin.name}/{name}")) or agent is None:
        return "failed", refusal or ""
    if plugin.state != "running":
        return plugin.state, plugin.reason
    if agent.spaces == []:
        return "disabled", f"Run `blackboard plugins enable {name}`."
    if name not in host.holds:
        return "standby", "Another host runs it."
    if duties := _duties(agent):
        where = f" in {', '.join(agent.spaces)}" if agent.spaces else ""
        where += f" except in {', '.join(agent.left_out)}" if agent.left_out else ""
        return "ready", f"It {' and '.join(duties)}{where}."
    if plugin.name == BUNDLED:
        return "ready", "Reviews call on it."
    if "question" in agent.manifest.kinds:
        return (
            "idle",
            f"It answers only when named on a panel. See `blackboard plugins enable {name} --domain`.",
        )
    return "idle", "It watches nothing and has no `answer` method."


async def status_of(view: View) -> list[Status]:
    agents = await all_installed(view)
    statuses = []
    for host in await all_hosts(view):
        for plugin in host.plugins:
            source: dict[str, Any] = {"plugin": plugin.name, "version": plugin.version, "host": host.id}
            running = plugin.state == "running"
            if not plugin.agents or (running and plugin.reason):
                state = "failed" if plugin.state == "running" else plugin.state
                statuses.append(Status(name=None, state=state, reason=plugin.reason, **source))
            for manifest in plugin.agents:
                agent = agents.get(manifest.name)
                shown, reason = _state(host, plugin, manifest.name, agent)
                status = Status(
                    name=manifest.name, state=shown, reason=reason, watches=manifest.watches, **source
                )
                status.description, status.last_failure = (
                    manifest.description,
                    plugin.failures.get(manifest.name),
                )
                if agent and agent.plugin == plugin.name:
                    status.spaces, status.settings = agent.spaces, agent.settings
                    status.domains = agent.in_effect().domains
                statuses.append(status)
    return statuses
