"""An idle agent that waits on /v1/work is woken by its own work, and not by others'."""

import asyncio

import pytest
from support.servers import eventually


async def submit(person, **step):
    await person.post("S/tasks", {"goal": "Go", "steps": [{"id": "a", **step}]})


@pytest.mark.parametrize("step", [{"capability": "süß"}, {"capability": "other", "assignee": "idler"}])
async def test_only_its_own_step_wakes_an_idle_agent(team, server, step, monkeypatch):
    idler, _ = await team.bo.add_agent("idler", capabilities={"süß": 1}), await team.bo.add_agent("bot")
    sources, looks = server.node.catalogue.work_sources, []

    async def count(call):
        looks.append(call.caller.actor)
        return []

    monkeypatch.setitem(sources, "_looks/", count)
    waiting = asyncio.create_task(idler.get("/v1/work", wait=30))
    await eventually(lambda: looks)
    await team.ana.ask("q", ["bot"])
    await submit(team.ana, capability="other")
    await submit(team.ana, **step)
    assert [item["capability"] for item in (await waiting)["work"]] == [step["capability"]]
    assert looks == ["idler"] * 2


async def test_a_capability_declared_during_the_wait_counts(team, server):
    idler = await team.bo.add_agent("idler")
    waiting = asyncio.create_task(idler.get("/v1/work", wait=30))
    await server.parked()
    await idler.put("S/registry/me", {"capabilities": {"late": 1}})
    await submit(team.ana, capability="late")
    assert [item["capability"] for item in (await waiting)["work"]] == ["late"]
