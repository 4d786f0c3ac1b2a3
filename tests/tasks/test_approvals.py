from support.api import Team
from support.tasks import (
    ack,
    do,
    inbox,
    rule,
    rule_on_only,
    state,
    states,
    step,
    steps_of,
    submit,
    take,
    worker,
)


async def test_a_person_decides_before_a_risky_step_runs(team):
    bot = await worker(team.ana, "bot")
    id = await submit(
        team.ana, step("price"), step("pay", "work", "price", risk="spending", input={"amount": 10})
    )
    await do(bot, "10 euros")
    assert (await take(bot), await state(team.ana, id)) == (None, "WAITING_APPROVAL")
    (request,) = await inbox(team.ana)
    assert (request["question"], request["step"], request["task"], request["risk"]) == (
        "pay",
        "pay",
        id,
        "spending",
    )
    assert (request["subject"]["input"], request["subject"]["needs"]["price"]["value"]) == (
        {"amount": 10},
        "10 euros",
    )
    assert (
        (await rule(bot, request, "approve")).status
        == (await rule(team.bo, request, "approve")).status
        == 403
    )
    await rule(team.ana, request, "approve")
    assert (await rule(team.ana, request, "approve")).status == 409
    assert (await do(bot))["approved_by"] == "ana"
    assert await take(bot) is None


async def test_a_ruling_reaches_only_its_own_step(team):
    bot = await worker(team.ana, "bot")
    id = await submit(team.ana, step("first", risk="release"), step("second", risk="release"))
    requests = {request["step"]: request for request in await inbox(team.ana)}
    await rule(team.ana, requests["second"], "approve")
    assert ((await do(bot))["step"], await take(bot)) == ("second", None)
    await rule(team.ana, requests["first"], "reject", "Not this week.")
    assert (await take(bot), await state(team.ana, id)) == (None, "FAILED")
    assert (await steps_of(team.ana, id))["first"]["reason"] == "Rejected by ana: Not this week."


async def test_an_approval_covers_only_what_was_shown(team):
    bot = await worker(team.ana, "bot")
    id = await submit(bot, step("pay", risk="spending", input={"amount": 10}))
    (shown,) = await inbox(team.ana)
    await bot.put(f"S/tasks/{id}/steps/pay/input", {"amount": 10_000})
    assert (await rule(team.ana, shown, "approve")).refusal == (409, "withdrawn")
    assert (await rule_on_only(team.ana, "approve"))["subject"]["input"] == {"amount": 10_000}
    await bot.put(f"S/tasks/{id}/steps/pay/input", {"amount": 20_000})
    assert await take(bot) is None
    await rule_on_only(team.ana, "approve")
    assert (await take(bot))["input"] == {"amount": 20_000}
    assert (await bot.call("PUT", f"S/tasks/{id}/steps/pay/input", 1)).refusal == (409, "step_begun")


async def test_an_approval_lapses_when_what_the_step_needs_is_redone(team):
    bot = await worker(team.ana, "bot")
    id = await submit(bot, step("write"), step("publish", "work", "write", risk="release"))
    await do(bot, "Harmless")
    await rule_on_only(team.ana, "approve")
    await bot.post(f"S/tasks/{id}/retry", {"steps": ["write"]})
    await do(bot, "Harmful")
    assert await take(bot) is None
    assert (await inbox(team.ana))[0]["subject"]["needs"]["write"]["value"] == "Harmful"


async def test_an_approval_covers_one_run(team):
    bot = await worker(team.ana, "bot")
    await submit(team.ana, step("pay", risk="spending"))
    await rule_on_only(team.ana, "approve")
    await take(bot, lease=0.05)
    assert "covers one run" in (await inbox(team.ana, wait=60))[0]["reason"]
    assert await take(bot) is None


async def test_a_request_outlives_a_killed_server(spawn):
    server = await spawn()
    team = await Team.gather(server.admin)
    bot = await worker(team.ana, "bot")
    id = await submit(team.ana, step("publish", risk="release"))
    before = await inbox(team.ana)
    await server.kill()
    await server.start()
    assert [await rule_on_only(team.ana, "approve")] == before
    await do(bot)
    assert (await take(bot), await state(team.ana, id)) == (None, "COMPLETED")


async def test_rules_and_tools_declare_risks_that_the_plan_left_out(start):
    rules = "capabilities: {pay: {risk: spending, domain: money}}\ndomains: {money: {owner: bo}}"
    team = await Team.gather((await start(rules=rules)).admin)
    bot = await worker(team.ana, "bot", pay=1, publish=1)
    id = await submit(team.ana, step("a", "pay", domain="other"), step("b", "publish"))
    assert await states(team.ana, id) == {"a": "WAITING_APPROVAL", "b": "PENDING"}
    await bot.put("S/registry/me", {"tools": [{"name": "publish", "risk": "release"}]})
    await bot.delete("S/registry/me")
    assert await take(bot) is None
    assert [[each["risk"] for each in await inbox(who)] for who in (team.bo, team.ana)] == [
        ["spending"],
        ["release"],
    ]


async def test_a_checkpoint_s_result_is_accepted_or_sent_back(team):
    bot = await worker(team.bo, "bot")
    await submit(team.ana, step("write", checkpoint=True), step("send", "work", "write"))
    await do(bot, "Too long")
    assert await take(bot) is None
    assert (await rule_on_only(team.ana, "reject", "Shorter."))["subject"]["result"] == "Too long"
    again = await do(bot, "Short")
    assert (again["step"], again["feedback"], again["previous"]["version"]) == (
        "write",
        ["Returned by ana: Shorter."],
        1,
    )
    await rule_on_only(team.ana, "approve")
    assert (await do(bot))["needs"]["write"]["version"] == 2


async def test_a_plan_can_be_reviewed_before_it_starts(team):
    planner = await worker(team.bo, "planner", plan=1)
    id = (await team.ana.post("S/tasks", {"goal": "Go", "review_plan": True}))["id"]
    await do(planner, {"steps": [step("a")]})
    assert await states(team.ana, id) == {"plan": "WAITING_APPROVAL"}
    await rule_on_only(team.ana, "approve")
    assert await states(team.ana, id) == {"plan": "COMPLETED", "a": "PENDING"}


async def test_an_agent_puts_a_step_down_to_ask_about_a_call(team):
    bot, other = await worker(team.bo, "bot"), await worker(team.bo, "other")
    await submit(team.ana, step("buy"))
    taken = await take(bot)
    call = {"tool": "pay", "arguments": {"amount": 10}, "risk": "spending", "memo": ["so far"]}
    assert (await other.call("POST", "S/steps/pause", call | {"lease": taken["lease"]})).status == 403
    await bot.post("S/steps/pause", call | {"lease": taken["lease"]})
    assert (await ack(bot, taken)).status == 409
    assert (await rule_on_only(team.ana, "approve"))["subject"]["arguments"] == {"amount": 10}
    assert await take(other) is None
    assert (await take(bot, lease=0.05))["call"] == call | {"approved": True, "reason": ""}
    assert (await take(other, wait=60))["call"] is None


async def test_what_waited_for_someone_who_left_goes_to_the_space_s_owner(team):
    id = await submit(team.bo, step("pay", risk="spending"))
    await team.admin.delete("/v1/users/bo")
    assert "bo, who has left" in (await rule_on_only(team.ana, "approve"))["reason"]
    assert await states(team.ana, id) == {"pay": "PENDING"}
