"""Routes, fallback, sensitive data and budgets, through a real server."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from support.api import Team
from support.manual import documented
from support.model_server import chat, model_server, refusal
from support.plugins import Site, status
from support.servers import command, eventually, skip_timers

from blackboard.arbiter import Layer, load_rules
from blackboard.client import AsyncClient
from blackboard.errors import Problem
from blackboard.models import ModelError
from blackboard.models.routed import RoutedModel

SECRET = "The floor is 40 zorkmids"


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def near(stack):
    return await stack.enter_async_context(model_server(chat("1", model="near-served")))


@pytest.fixture
async def far(stack):
    return await stack.enter_async_context(model_server(chat("2", model="far-served")))


@pytest.fixture
def routed(start, stack, near, far):
    """A team whose rules try the remote model and then the local one, and the model of bo's agent."""

    async def routed(named=None, *, remote=None, agents=False, **changes):
        available = {
            "far": {"model": far.name, "input_price": 1000, "output_price": 2000, **(remote or {})},
            "near": {"model": near.name, "local": True},
        }
        rules = {"models": {"available": available, "routes": [{"use": ["far", "near"]}], **changes}}
        server = await start(rules=json.dumps(rules), agents=agents)
        team = await Team.gather(server.admin)
        team.agent = await team.bo.add_agent("writer")
        client = await stack.enter_async_context(AsyncClient(server.url, team.agent.token, space="team"))
        team.server = server
        return team, await RoutedModel.open(client, named, task="t1")

    return routed


TABLE = """
models:
  available:
    strong: {model: "anthropic:big"}
    cheap: {model: "openai:small"}
    own: {model: "ollama:small", local: true}
  routes:
    - {budget_below: 0.2, use: [cheap]}
    - {kind: [plan, mediate], use: [strong, cheap]}
    - {use: [cheap, own]}
"""


@pytest.mark.parametrize(
    ("kind", "sensitive", "left", "named", "order"),
    [
        ("plan", False, 1, None, ["strong", "cheap"]),
        ("plan", False, 0.1, None, ["cheap"]),
        ("review", False, 1, None, ["cheap", "own"]),
        ("plan", True, 1, None, ["own"]),
        ("plan", True, 1, "strong", ["own"]),
        ("review", False, 1, "anthropic:big", ["strong", "cheap", "own"]),
        ("review", False, 1, "own", ["own"]),
        ("review", False, 1, "ollama:other", ["ollama:other", "own"]),
    ],
)
def test_the_table_picks_by_kind_privacy_and_budget(kind, sensitive, left, named, order):
    table = load_rules([Layer("rules.yaml", TABLE)]).models
    assert table.choose(kind, sensitive=sensitive, budget_left=left, named=named) == order


@pytest.mark.parametrize(
    "models",
    [
        "{routes: [{use: [missing]}]}",
        "{budgets: [{per: person}]}",
        "{available: {a: {model: 'openai:a', key_env: sk-hunter2}}}",
        "{available: {a: {model: 'openai:a', key_env: BLACKBOARD_ADMIN_TOKEN}}}",
        "{available: {a: {model: 'http://me:hunter2@127.0.0.1/v1'}}}",
    ],
)
def test_a_bad_table_is_refused_with_its_line_and_without_its_secret(models):
    with pytest.raises(Problem, match="line 1") as refused:
        load_rules([Layer("rules.yaml", f"models: {models}")])
    assert "hunter2" not in refused.value.detail


async def stall(_):
    skip_timers(61)
    await asyncio.Event().wait()


@pytest.mark.parametrize("fault", [refusal(429), "no number", stall])
async def test_the_next_model_is_tried_and_the_log_names_the_one_that_answered(routed, far, fault):
    far.replies = [fault]
    team, model = await routed(remote={"timeout": 60})
    reply = await model.respond("Count", shape=int)
    assert (reply.value, reply.model, len(far.requests)) == (1, "near-served", 1)
    log = (await team.server.node.board.store.log(0, 1000, 2**20)).events
    *_, last = [event for event in log if event.type == "model.called"]
    assert (last.model, last.actor, last.principal) == ("near-served", "writer", "bo")


async def test_a_busy_model_gives_way(routed, far):
    release = asyncio.Event()

    async def slowly(_):
        await release.wait()
        return "2"

    far.replies = [slowly]
    _, model = await routed(remote={"parallel": 1})
    first = asyncio.create_task(model.respond("a"))
    await eventually(lambda: far.requests)
    assert (await model.respond("b")).text == "1"
    release.set()
    assert ((await first).text, (await model.respond("c")).text) == ("2", "2")


@pytest.mark.parametrize("mark", ["entry", "memory", "space", "call"])
async def test_sensitive_data_and_what_follows_from_it_reach_no_remote_model(routed, near, far, mark):
    team, model = await routed("far")
    if mark == "entry":
        await team.ana.put("S/entries/deal", {"terms": [{"text": SECRET, "sensitive": True}]})
    elif mark == "memory":
        await team.ana.post("S/memory", {"text": SECRET, "tier": "project", "sensitive": True})
    elif mark == "space":
        await team.agent.put("S/sensitivity", {"sensitive": True})
    assert (await model.respond(SECRET, sensitive=mark == "call")).model == "near-served"
    near.replies = [refusal(400)]
    with pytest.raises(ModelError, match="needs a person") as failure:
        await model.respond("A summary that nobody marked")
    assert (failure.value.code, far.requests) == ("model_needs_person", [])


async def test_only_the_owner_lifts_the_mark_and_nothing_sensitive_becomes_global(routed):
    team, model = await routed()
    await team.ana.put("S/entries/prose", {"text": 'It said "sensitive": true.', "sensitive": False})
    assert (await model.respond("Hello")).model == "far-served"
    item = await team.ana.post("S/memory", {"text": SECRET, "tier": "project", "sensitive": True})
    assert (await team.ana.call("POST", f"S/memory/{item['id']}/promotion", {})).refusal == (409, "sensitive")
    claim = {"model": "far", "local": True, "input_tokens": 1, "output_tokens": 1}
    assert (await team.agent.call("POST", "S/models/calls", claim)).status == 403
    for who in (team.bo, await team.ana.add_agent("own")):
        assert (await who.call("PUT", "S/sensitivity", {"sensitive": False})).status == 403
    await team.ana.put("S/sensitivity", {"sensitive": False})
    assert (await model.respond("Hello")).model == "far-served"


async def test_a_token_that_also_opens_a_sensitive_space_gets_local_models_everywhere(routed):
    team, _ = await routed(sensitive_spaces=["legal"])
    await team.bo.post("/v1/spaces", {"name": "legal"})
    both = await team.bo.add_agent("both", spaces=["team", "legal"])
    assert (await both.post("S/models/route", {}))["order"] == ["near"]


async def test_a_budget_holds_under_parallel_calls_and_is_used_up(routed, far):
    far.replies = [chat("2", usage=(100, 100))]
    team, model = await routed(routes=[{"use": ["far"]}], budgets=[{"per": "person", "tokens": 1100}])
    calls = [model.respond("Hello", max_tokens=100) for _ in range(20)]
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    refused = [outcome.code for outcome in outcomes if isinstance(outcome, ModelError)]
    assert (len(far.requests), refused) == (5, ["model_over_budget"] * 15)
    spent = {"calls": 5, "input_tokens": 500, "output_tokens": 500, "cost": 1.5}
    for by, name in {"agent": "writer", "person": "bo", "task": "team/t1", "model": "far"}.items():
        assert (await team.ana.get("/v1/usage", by=by))["usage"] == [{"name": name, **spent}]
    assert (await team.outsider.get("/v1/usage"))["usage"] == []
    assert (await team.admin.get("/v1/usage", since="2999-01-01"))["usage"] == []


async def test_a_free_model_takes_over_when_the_money_is_spent(routed, far):
    far.replies = [chat("2", usage=(100, 250))]
    _, model = await routed(budgets=[{"per": "task", "cost": 1, "period": "day"}])
    assert [(await model.respond("Hello")).text for _ in range(2)] == ["2", "1"]
    assert far.requests[0]["max_tokens"] == 256


async def test_a_model_without_a_price_cannot_slip_past_a_budget(routed, far):
    team, _ = await routed(budgets=[{"per": "board", "cost": 1}])
    call = {"model": "openai:other", "input_tokens": 1, "output_tokens": 1}
    assert (await team.agent.call("POST", "S/models/calls", call)).status == 402


async def test_a_call_whose_worker_died_stays_charged(routed, monkeypatch):
    monkeypatch.setattr("blackboard.server.operations.usage._GRACE_SECONDS", 0)
    team, _ = await routed()
    call = {"model": "far", "input_tokens": 7, "output_tokens": 3, "seconds": 0.01}
    reserved = await team.agent.post("S/models/calls", call)

    async def counted():
        return (await team.bo.get("/v1/usage"))["usage"]

    assert (await eventually(counted))[0]["input_tokens"] == 7
    assert (
        await team.agent.call("PUT", f"S/models/calls/{reserved['id']}", {"tokens": [0, 0]})
    ).status == 404


def test_the_documented_table_loads():
    table = load_rules([Layer("rules.yaml", documented("models.md", "routes"))]).models
    assert table.choose("plan", sensitive=False, budget_left=1) == ["strong", "cheap"]


async def test_an_agent_is_routed_unasked_and_sensitive_work_without_a_model_waits_for_a_person(
    routed, near, far, tmp_path, monkeypatch
):
    Site(tmp_path / "site", monkeypatch).install("reader", documented("models.md", "class Reader"))
    near.replies = [chat('{"answer": "yes", "quote": "ship on Monday"}', model="near-served")]
    far.replies = [refusal(429)]
    team, _ = await routed(agents=True)
    await status(team.admin, "reader", "ready", "idle")
    await team.ana.ask("open", ["reader"])
    assert (await team.ana.get("S/questions/open", wait=20))["opinions"][0]["model"] == "near-served"

    near.replies = [refusal(404)]
    await team.ana.put("S/sensitivity", {"sensitive": True})
    await team.ana.ask("closed", ["reader"], text=SECRET)
    (waiting,) = (await team.ana.get("/v1/escalations", wait=20))["escalations"]
    assert "needs a person" in waiting["opinions"][0]["rationale"]
    assert "zorkmids" not in far.received

    code, out, _ = await command("usage", "--by", "agent", "--url", team.ana.url, "--token", team.ana.token)
    assert (code, out.splitlines()[1].split()[:2]) == (0, ["reader", "3"])
