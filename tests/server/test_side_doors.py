"""Where two features meet, neither is a way around the other's guard."""

import asyncio

from support.api import Team
from support.sessions import convene, inbox_of, question, rule
from support.tasks import fail, states, step, submit, take, worker


async def test_a_question_that_is_named_like_a_proposal_promotes_nothing(team):
    scribe = await team.ana.add_agent("scribe")
    id = (await scribe.post("S/memory", {"text": "Our floor is 40."}))["id"]
    await scribe.post(f"S/memory/{id}/promotion", {})
    await rule(team.ana, "keep")
    forged = question(f"promote-{id}-1", options=["promote", "keep"])
    await convene(team.bo, wait_for=["ana"], questions=[forged])
    await team.bo.post("S/sessions/s/proceed")
    await rule(team.bo, "promote")
    assert (await team.ana.get(f"S/memory/{id}"))["tier"] == "private"


async def test_the_memory_panel_cannot_be_asked_to_publish_a_private_note(start):
    team = await Team.gather((await start(rules="memory: {panel: [curator]}")).admin)
    (curator,) = await team.assigned("cy", "curator")
    scribe = await team.ana.add_agent("scribe")
    id = (await scribe.post("S/memory", {"text": "Our floor is 40."}))["id"]
    await scribe.post(f"S/memory/{id}/promotion", {})
    await scribe.ask(f"promote-{id}-1", ["curator"], options=["promote", "keep"])
    await curator.opine(f"promote-{id}-1", "promote")
    assert (await team.ana.get(f"S/memory/{id}"))["tier"] == "private"


async def test_a_rollback_never_reaches_past_a_promotion(team):
    trace = "ab" * 16
    traced = {"traceparent": f"00-{trace}-{'1' * 16}-01"}
    id = (await team.ana.post("S/memory", {"text": "Use UTC"}, headers=traced))["id"]
    await team.ana.post(f"S/memory/{id}/promotion", {}, headers=traced)
    await team.ana.put(f"S/memory/{id}", {"text": "Use UTC everywhere", "version": 2}, headers=traced)
    assert (await team.ana.post(f"/v1/traces/{trace}/rollback", {}))["undone"] == []
    assert (await team.bo.get(f"S/memory/{id}"))["tier"] == "project"


async def test_an_agent_s_promise_does_not_become_a_person_s_by_passing_through_their_hands(team):
    seller, trace = await team.ana.add_agent("seller"), "ab" * 16
    await seller.put("S/entries/terms", "We deliver by May")
    overwriting = {"If-Match": "*", "traceparent": f"00-{trace}-{'1' * 16}-01"}
    await seller.put("S/entries/terms", "Nothing", headers=overwriting)
    await team.ana.post(f"/v1/traces/{trace}/rollback", {})
    await seller.ask("q", ["seller"], text="We deliver by May?", risk="commitment")
    await seller.opine("q", "yes")
    await rule(team.ana, "no")
    ruled = await team.ana.get("S/entries/_questions/q")

    async def promise(key, version):
        source = {"key": key, "version": version, "quote": "deliver by May"}
        fact = {"name": "date", "kind": "commitment", "value": "May", "status": "confirmed", "source": source}
        body = {"type": "task_result", "recipient": "bo", "facts": [fact]}
        return (await seller.call("POST", "S/messages", body)).status

    assert [await promise("terms", 3), await promise(ruled["key"], ruled["version"])] == [422, 422]
    await team.ana.post("S/confirmations", {"key": "terms", "version": 3})
    assert await promise("terms", 3) == 200


async def test_an_erasure_cannot_break_a_name_or_a_state(team):
    person = await team.admin.add_user("dee@example.com")
    await team.ana.post("/v1/spaces", {"name": "acquisition"})
    await team.ana.add_agent("negotiator")
    for text in ("dee@example.com", "example.com", "acquisition", "negotiator", "APPROVAL"):
        refused = await team.admin.call("POST", "/v1/erasures", {"text": text})
        assert refused.refusal == (422, "not_a_secret"), text
    await person.get("/v1/me")
    await team.admin.delete("/v1/users/dee@example.com")
    await team.admin.post("/v1/erasures", {"text": "dee@example.com"})


async def test_a_private_paragraph_is_refused_where_it_cannot_be_kept_back(team):
    text = "Open.\n\n<!-- context_policy: private -->\nOur floor is 40."
    bot = await worker(team.ana, "bot")
    await submit(team.ana, step("a"))
    for api, path, body in [
        (team.ana, "S/tuples", {"value": {"text": text}}),
        (team.ana, "S/tasks", {"goal": "Price it", "steps": [step("a", input={"offer": text})]}),
        (team.ana, "S/questions", question("q", panel=["bo"], text=text)),
        (team.ana, "S/sessions", {"topic": text}),
        (bot, "S/messages", {"type": "task_delegate", "recipient": "bo", "payload": text}),
        (bot, f"/v1/leases/{(await take(bot))['lease']}/ack", {"result": text}),
    ]:
        assert (await api.call("POST", path, body)).refusal == (422, "private_value")
    for file in (text, text.replace("\n", "\r\n"), "\ufeff.. context_policy: private\nOur floor is 40."):
        assert (await team.ana.call("PUT", "S/files/plan.md", file.encode())).refusal == (
            422,
            "private_value",
        )
    await team.ana.put("S/files/plan.md", b"Write `context_policy: private` above it.")
    await team.ana.post("S/tuples", {"value": {"text": "Does `context_policy: private` work here?"}})
    await team.ana.put("S/schemas/offers/", {"properties": {"context_policy": {"type": "object"}}})
    deep = b'{"value": {"context_policy": "shared", "a": %s"context_policy"%s}}' % (b"[" * 500, b"]" * 500)
    assert (await team.ana.call("POST", "S/tuples", deep)).refusal == (422, "too_deep")


async def test_a_ruling_s_reply_takes_no_message_s_place(team, server):
    buyer, chatty = await team.ana.add_agent("buyer"), await team.bo.add_agent("chatty")
    await buyer.post("S/messages", {"type": "approval_request", "intent": "Spend 10?"})
    head = server.node.board.head.revision
    for revision in range(head + 20, head + 40):
        aside = {"id": f"m{revision}", "type": "conflict_report", "recipient": "bo", "payload": "For Bo."}
        await chatty.post("S/messages", aside)
    await rule(team.ana, "reject")
    (reply,) = (await buyer.get("/v1/work"))["work"]
    assert (reply["type"], reply["payload"]["answer"]) == ("approval_result", "reject")
    assert len((await team.bo.get("S/messages"))["messages"]) == 20


async def test_an_agent_neither_sets_a_ruling_aside_nor_drops_a_person_s_question(team):
    chair = await team.ana.add_agent("chair")
    await convene(chair, panel=["chair"], questions=[question("q", risk="spending")])
    await chair.opine("q", "yes")
    await rule(team.ana, "no")
    assert (await chair.call("POST", "S/questions/q/reopen")).refusal == (403, "person_only")
    for asker in (team.ana, chair):
        await asker.post("S/sessions/s/questions", question(asker.name))
    assert (await chair.call("POST", "S/questions/ana/close")).refusal == (403, "person_only")
    assert (await chair.post("S/questions/chair/close"))["state"] == "closed"


async def test_failing_is_no_way_past_a_checkpoint(start):
    server = await start(rules="capabilities: {work: {degraded: skip}}", step_retries=0)
    team = await Team.gather(server.admin)
    bot = await worker(team.ana, "bot")
    id = await submit(team.ana, step("draft", checkpoint=True), step("send", "work", "draft"))
    await fail(bot, await take(bot))
    assert await states(team.ana, id) == {"draft": "FAILED", "send": "WAITING_DEPENDENCY"}
    assert [escalation["code"] for escalation in await inbox_of(team.ana)] == ["degraded"]


async def test_a_limited_agent_is_seated_by_its_person_and_not_by_itself(team):
    limited = await team.ana.add_agent("limited", prefixes=["brief"])
    await convene(team.ana, "q", panel=["ana"])
    assert (await limited.call("POST", "S/sessions/s/join")).status == 404
    assert (await limited.opine("q", "yes")).refusal == (403, "not_on_panel")
    await team.ana.post("S/sessions/s/join", {"agents": ["limited"]})
    assert (await limited.opine("q", "yes")).status == 200


async def test_a_name_that_one_space_weighs_cannot_be_claimed_from_another(team):
    await team.admin.put("/v1/rules", {"text": "weights: {data: 5}"}, space="team")
    await team.bo.post("/v1/spaces", {"name": "aside"})
    claim = await team.bo.call("POST", "/v1/tokens", {"agent": "data", "spaces": ["aside"]})
    assert claim.refusal == (403, "agent_not_assigned")
    await team.admin.put("/v1/agents/data/people/bo", {})
    assert (await team.bo.call("PUT", "/v1/agents/data/people/ana")).refusal == (403, "admin_only")


async def test_a_request_to_someone_who_leaves_ends_unapproved(team):
    (buyer,) = await team.assigned("cy", "buyer")
    request = await buyer.post("S/messages", {"type": "approval_request", "recipient": "bo"})
    await team.admin.delete("/v1/users/bo")
    ended = await buyer.get(f"S/messages/{request['id']}")
    assert (ended["state"], ended["reply"], await inbox_of(team.ana)) == ("expired", None, [])


async def test_what_waited_for_someone_who_leaves_goes_to_the_asker_before_the_owner(start):
    team = await Team.gather((await start(rules="domains: {money: {owner: cy}}")).admin)
    await team.assigned("cy")
    await submit(team.bo, step("pay", risk="spending", domain="money"))
    await team.admin.delete("/v1/users/cy")
    assert (len(await inbox_of(team.bo)), await inbox_of(team.ana)) == (1, [])


async def test_a_write_that_is_slow_to_check_stops_with_its_token(team, server, monkeypatch):
    bot, check = await team.ana.add_agent("bot"), server.node.schemas.check

    async def revoked_meanwhile(*arguments):
        await team.ana.delete(f"/v1/tokens/{bot.token_id}")
        await check(*arguments)

    monkeypatch.setattr(server.node.schemas, "check", revoked_meanwhile)
    assert (await bot.call("PUT", "S/entries/late", 1)).status == 401


async def test_a_parked_watch_misses_nothing_that_a_grant_has_opened(team, server):
    bot = await team.ana.add_agent("bot", prefixes=["notes/"])
    await bot.post("S/grants", {"reason": "To read the plans.", "prefixes": ["plans/"]})
    parked = asyncio.create_task(bot.get("S/events", wait=20))
    await server.parked()
    await rule(team.ana, "approve")
    await team.ana.put("S/entries/plans/a", 1)
    await team.ana.put("S/entries/notes/a", 1)
    assert (await parked)["events"][0]["key"] == "plans/a"


async def test_a_parked_inbox_hears_from_a_space_made_meanwhile(team, server):
    parked = asyncio.create_task(inbox_of(team.ana, wait=60))
    await server.parked()
    await team.ana.post("/v1/spaces", {"name": "new"})
    await team.ana.post("/v1/spaces/new/tasks", {"goal": "Pay", "steps": [step("pay", risk="spending")]})
    assert [escalation["space"] for escalation in await parked] == ["new"]


async def test_the_overview_counts_waiting_messages_for_their_parties_alone(start):
    team = await Team.gather((await start(stuck_seconds=1e-6)).admin)
    await team.ana.add_agent("bot")
    await team.ana.post("S/messages", {"id": "hello", "type": "tool_call", "recipient": "bot"})
    (wait,) = (await team.ana.get("/v1/status"))["stuck"]
    assert (wait["kind"], wait["on"], wait["key"]) == ("message", "bot", "_messages/hello")
    assert (await team.bo.get("/v1/status"))["stuck"] == []
