import asyncio

import pytest
from support.api import Team
from support.tasks import inbox, rule, rule_on_only


async def pair(team):
    return await team.ana.add_agent("asker"), await team.bo.add_agent("helper")


def to(recipient, type="task_delegate", **more):
    return {"recipient": recipient, "type": type, **more}


def reply_to(message, **more):
    return {"type": "task_result", "parent": message["id"], **more}


async def test_a_request_gets_one_reply(team):
    asker, helper = await pair(team)
    request = to("helper", id="r1", intent="Find prices", payload={"item": "kettle"}, quota={"wait": 20})
    sent = await asker.post("S/messages", request)
    assert await asker.post("S/messages", request) == sent
    assert (await asker.call("POST", "S/messages", request | {"payload": 2})).refusal == (409, "id_taken")
    waiting = asyncio.create_task(asker.get("S/messages/r1", wait=20))

    (work,) = (await helper.get("/v1/work"))["work"]
    assert (work["kind"], work["sender"], work["chain"]) == ("message", "asker", ["ana", "asker", "helper"])
    first = await helper.post("S/messages", reply_to(work, payload=29))
    assert await helper.post("S/messages", reply_to(work, payload=99)) == first
    reply = (await waiting)["reply"]
    assert (reply["payload"], reply["correlation"], reply["trace_id"]) == (29, "r1", sent["trace_id"])
    assert (await helper.get("/v1/work"))["work"] == (await asker.get("S/messages"))["messages"] == []


async def test_a_reply_that_nobody_waits_for_is_delivered(team):
    asker, helper = await pair(team)
    await helper.post("S/messages", reply_to(await asker.post("S/messages", to("helper")), payload=1))
    (reply,) = (await asker.get("S/messages"))["messages"]
    assert (await helper.call("POST", f"S/messages/{reply['id']}/mark")).status == 403
    await asker.post(f"S/messages/{reply['id']}/mark")
    assert (await asker.get("S/messages"))["messages"] == []


async def test_contained_messages_reach_only_their_parties_and_their_people(team):
    asker, helper = await pair(team)
    await team.bo.put("/v1/agents/helper/people/ana", {})
    await team.ana.put("S/members/outsider", {})
    spy = await team.outsider.add_agent("spy")
    attached = await spy.post("S/attachments", {"recipient": "helper", "value": "SECRET body"})
    sent = await spy.post("S/messages", to("helper", intent="SECRET", reference=attached))
    for reader in (spy, helper, team.outsider, team.bo):
        assert (await reader.get(f"S/messages/{sent['id']}/payload"))["payload"] == "SECRET body"

    same_name, sibling = await team.ana.add_agent("helper"), await team.bo.add_agent("sibling")
    for other in (team.ana, team.admin, asker, same_name, sibling):
        seen = [
            await other.call("GET", path, **query)
            for path, query in [
                (f"S/messages/{sent['id']}", {}),
                (f"S/messages/{sent['id']}/payload", {}),
                ("S/messages", {}),
                ("/v1/work", {}),
                ("S/entries", {"prefix": "_"}),
                ("S/events", {"cursor": 0, "wait": 0}),
            ]
        ]
        assert [reply.status for reply in seen[:2]] == [404, 404]
        assert not any(b"SECRET" in reply.body for reply in seen)
    assert (await asker.call("POST", "S/messages", to("spy", reference=attached))).status == 403
    assert (await asker.call("POST", "S/messages", reply_to(sent))).status == 404


async def test_a_reference_lends_no_rights(team):
    await team.bo.add_agent("other")
    asker, narrow = await team.ana.add_agent("asker"), await team.bo.add_agent("narrow", prefixes=["notes/"])
    sent = await asker.post("S/messages", to("narrow", reference={"key": "brief", "version": 1}))
    assert (await narrow.call("GET", f"S/messages/{sent['id']}/payload")).refusal == (
        403,
        "unreadable_reference",
    )


async def test_an_oversize_body_must_become_a_reference(team):
    asker, _ = await pair(team)
    refused = await asker.call("POST", "S/messages", to("helper", payload="x" * 16_384))
    assert refused.refusal == (413, "message_too_large")


async def test_a_message_expires(team):
    asker, helper = await pair(team)
    sent = await asker.post("S/messages", to("helper", ttl=0.05))
    assert (await asker.get(f"S/messages/{sent['id']}", wait=60))["state"] == "expired"
    assert (await helper.call("POST", "S/messages", reply_to(sent))).refusal == (409, "message_closed")
    assert (await helper.get("S/messages"))["messages"] == []


async def test_what_is_passed_on_comes_out_of_the_quota(team):
    asker, helper = await pair(team)
    third = await team.bo.add_agent("third")
    parent = await asker.post("S/messages", to("helper", quota={"cost": 1, "wait": 20}))

    def pass_on(**quota):
        return helper.call("POST", "S/messages", to("third", parent=parent["id"], quota=quota))

    child = (await pass_on(cost=0.8, wait=100)).json
    assert child["quota"]["wait"] <= 20 and child["chain"] == ["ana", "asker", "helper", "third"]
    assert (await pass_on(cost=0.5)).refusal == (422, "over_quota")
    await third.post("S/messages", reply_to(child, cost=0.25))
    assert round((await pass_on()).json["quota"]["cost"], 6) == 0.75
    assert (await helper.post("S/messages", reply_to(parent, cost=0)))["cost"] == pytest.approx(1)


async def test_lists_of_messages_and_of_tasks_end_after_a_page(start):
    team = await Team.gather((await start(page_bytes=15_000)).admin)
    asker, helper = await pair(team)
    for _ in range(3):
        await asker.post("S/messages", to("helper", notes="x" * 10_000))
        await team.ana.post("S/tasks", {"goal": "x" * 10_000})
    assert len((await helper.get("S/messages"))["messages"]) == 2
    first = await team.ana.get("S/tasks")
    assert (len(first["tasks"]), len((await team.ana.get("S/tasks", after=first["next"]))["tasks"])) == (2, 1)


async def test_facts_are_confirmed_only_by_their_source(team):
    asker, _ = await pair(team)
    await asker.put("S/entries/offer", "We will pay 1,290.50 by 2030-01-15")

    async def status(
        kind, value, key="offer", quote="We will pay 1,290.50 by 2030-01-15", status="confirmed"
    ):
        source = {"key": key, "version": 1, "quote": quote}
        fact = {"name": "it", "kind": kind, "value": value, "source": source, "status": status}
        return (await asker.call("POST", "S/messages", to("helper", facts=[fact]))).status

    assert await status("number", 1290.5) == await status("date", "2030-01-15") == 200
    assert (
        await status("number", 290.5)
        == await status("number", "29")
        == await status("date", "2030-01-1")
        == 422
    )
    assert await status("number", 290.5, status="inferred") == 200
    assert await status("number", 1, key="nowhere", status="inferred") == 422
    assert await status("commitment", "We will pay") == 422
    assert await status("commitment", "ship on Monday", "brief", "ship on Monday") == 200


async def test_only_a_ruling_answers_an_approval_request(team):
    asker, helper = await pair(team)
    assert (await asker.call("POST", "S/messages", to("helper", "approval_request"))).status == 422
    sent = await asker.post(
        "S/messages", {"type": "approval_request", "intent": "Spend?", "payload": {"amount": 10}}
    )
    assert (await helper.call("POST", "S/messages", to("asker", "approval_result"))).status == 403
    assert (await team.ana.call("POST", "S/messages", reply_to(sent))).status == 403
    assert (await rule(asker, (await inbox(team.ana))[0], "approve")).status == 403
    assert (await rule_on_only(team.ana, "reject", "Too much."))["subject"]["payload"] == {"amount": 10}
    reply = (await asker.get(f"S/messages/{sent['id']}"))["reply"]
    assert (reply["type"], reply["sender"], reply["payload"]["answer"]) == (
        "approval_result",
        "ana",
        "reject",
    )
