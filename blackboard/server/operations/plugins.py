"""Installed agents: listing them, and the admin's choices for them."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from blackboard.access import installed
from blackboard.access.assignments import recall
from blackboard.access.hosting import Manifest
from blackboard.access.installed import AGENTS, HOSTS, MODELS, Installed
from blackboard.access.names import Name
from blackboard.access.plugin_status import Status, status_of
from blackboard.access.spaces import require_space
from blackboard.board import SYSTEM, Transaction
from blackboard.board.cursors import cursor_at
from blackboard.board.watches import EVERY_SPACE
from blackboard.errors import Problem
from blackboard.models.providers import check_name
from blackboard.server.call import Body, Call, Wait
from blackboard.server.catalogue import Feature, Who
from blackboard.server.operations.hosts import notice_installations

feature = Feature("Plugins")

Names = Annotated[list[Name], Meta(max_length=1000)]
Word = Annotated[str, Meta(min_length=1, max_length=500)]


async def _await_workers(call: Call, wait: float) -> None:
    async def started() -> bool | None:
        hosts = await installed.all_hosts(call.board)
        return all(plugin.state != "starting" for host in hosts for plugin in host.plugins) or None

    if wait:
        await notice_installations(call.node)
    # Not a watch on the system space itself, which only the admin may park on.
    watch = call.board.watch(EVERY_SPACE, HOSTS)
    await call.until(started, watch, wait)


class Statuses(Struct):
    agents: list[Status]
    models: list[str]
    """Those that anyone may ask installed agents to use."""


@feature.operation("GET /v1/plugins", "plugins.list", who=Who.ADMIN)
async def list_plugins(call: Call, wait: Wait = 0) -> Statuses:
    """List installed agents, and why any is idle. With `wait`, workers that are starting may finish first."""
    await _await_workers(call, wait)
    return Statuses(await status_of(call.board), await installed.allowed_models(call.board))


class Available(Struct):
    agents: list[Manifest]
    not_ready: list[str]
    """Plugins that are still starting or have failed, so that their agents are missing from the list."""


@feature.operation("GET S/plugins", "plugins.available")
async def available(call: Call, space: str, wait: Wait = 0) -> Available:
    """List the installed agents that can be asked in a space, with the domains whose panels they join."""
    await _await_workers(call, wait)
    plugins = [plugin for host in await installed.all_hosts(call.board) for plugin in host.plugins]
    ready = {plugin.name for plugin in plugins if plugin.agents and plugin.state != "failed"}
    not_ready = sorted({plugin.name for plugin in plugins} - ready)
    return Available(await installed.installed_for(call.board, space), not_ready)


async def _choose(tx: Transaction, name: str, spaces: list[str] | None) -> list[Installed]:
    """An agent, or every agent of a plugin."""
    for space in spaces or ():
        await require_space(tx, space)
    agents = await installed.all_installed(tx)
    if (
        chosen := [agents[name]]
        if name in agents
        else [each for each in agents.values() if each.plugin == name]
    ):
        return chosen
    raise Problem(
        404, "no_such_plugin", f"No agent or plugin {name} has loaded. See `blackboard plugins list`."
    )


class Enabling(Body):
    spaces: Names | None = None
    """Work in just these. None keeps the present ones, or all if it was disabled everywhere."""
    all_spaces: bool = False
    domains: Annotated[list[Word], Meta(max_length=100)] | None = None
    settings: dict[str, Any] = {}
    """Null returns a setting to its default."""


class Chosen(Struct):
    agents: list[str]


def check_settings(agent: Installed, given: dict[str, Any]) -> None:
    import jsonschema_rs

    name, schema = agent.manifest.name, agent.manifest.settings_schema
    known = schema.get("properties", {})
    if unknown := given.keys() - known.keys():
        raise Problem(
            422, "bad_setting", f"{name} has no setting {min(unknown)}. It has: {', '.join(known)}."
        )
    for error in jsonschema_rs.validator_for(schema, offline=True).iter_errors(given):
        raise Problem(422, "bad_setting", f"The setting {error.instance_path[0]} is wrong: {error.message}.")


@feature.operation("POST /v1/plugins/{name}/enable", "plugins.enable", who=Who.ADMIN)
async def enable(call: Call, name: Name, body: Enabling) -> Chosen:
    """Set the spaces, panels and settings of an agent, or of all in a plugin. It needs no restart."""
    now = await cursor_at(call.board, call.board.head.revision)
    if isinstance(model := body.settings.get("model"), str):
        await check_model_name(call, model)

    async def work(tx: Transaction) -> Chosen:
        agents = await _choose(tx, name, body.spaces)
        for agent in agents:
            if body.spaces is not None or body.all_spaces or agent.spaces == []:
                agent.spaces, agent.left_out, agent.since = None if body.all_spaces else body.spaces, [], now
            agent.domains = agent.domains if body.domains is None else body.domains
            check_settings(agent, {k: v for k, v in body.settings.items() if v is not None})
            agent.settings = {k: v for k, v in (agent.settings | body.settings).items() if v is not None}
            await tx.put(SYSTEM, AGENTS + agent.manifest.name, agent, type="plugin.enabled")
            await recall(tx, agent.manifest.name)
        return Chosen([agent.manifest.name for agent in agents])

    return await call.write(work)


class Disabling(Body):
    spaces: Names | None = None
    """None is everywhere."""


@feature.operation("POST /v1/plugins/{name}/disable", "plugins.disable", who=Who.ADMIN)
async def disable(call: Call, name: Name, body: Disabling) -> Chosen:
    """Stop an agent, or all in a plugin, in some spaces or everywhere. Its tokens there are revoked."""

    async def work(tx: Transaction) -> Chosen:
        agents = await _choose(tx, name, body.spaces)
        for agent in agents:
            if body.spaces is None:
                agent.spaces, agent.left_out = [], []
            elif agent.spaces is None:
                agent.left_out = sorted({*agent.left_out, *body.spaces})
            else:
                agent.spaces = [space for space in agent.spaces if space not in body.spaces]
            await tx.put(SYSTEM, AGENTS + agent.manifest.name, agent, type="plugin.disabled")
            await recall(tx, agent.manifest.name)
        return Chosen([agent.manifest.name for agent in agents])

    return await call.write(work)


class ModelChoice(Body):
    model: Word


async def check_model_name(call: Call, name: str) -> None:
    check_name(name, (await call.node.rulebook.in_force(call.board, None)).models.available)


@feature.operation("POST S/plugins/models", "plugins.use_model")
async def use_model(call: Call, space: str, body: ModelChoice) -> None:
    """Check that installed agents may use a model for your work, before you name it in a question's context.

    The admin may name any. Others get 403 unless the admin has allowed it.
    """
    await check_model_name(call, body.model)
    await call.write(lambda tx: installed.permit_model(tx, space, body.model))


class Allowance(ModelChoice):
    allowed: bool = True


class AllowedModels(Struct):
    models: list[str]


@feature.operation("POST /v1/agent-models", "plugins.allow_model", who=Who.ADMIN)
async def allow_model(call: Call, body: Allowance) -> AllowedModels:
    """Let anyone ask installed agents to use a model, at the server's expense, or stop letting them."""
    await check_model_name(call, body.model)

    async def work(tx: Transaction) -> AllowedModels:
        others = set(await installed.allowed_models(tx)) - {body.model}
        models = sorted(others | {body.model} if body.allowed else others)
        await tx.put(SYSTEM, MODELS, models, type="plugin.models_changed")
        return AllowedModels(models)

    return await call.write(work)
