import asyncio
import random

from support.api import Team
from support.tasks import (
    ack,
    do,
    fail,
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


async def test_steps_run_side_by_side_and_pass_results_by_reference(team):
    bot = await worker(team.bo, "bot")
    id = await submit(
        team.ana,
        step("a", input={"n": 1}, milestone="Gather"),
        step("b", milestone="Gather"),
        step("c", "work", "a", "b"),
    )
    assert await state(team.ana, id) == "PENDING"
    a, b = await take(bot), await take(bot)
    assert (a["task"], a["step"], a["input"], b["step"]) == (id, "a", {"n": 1}, "b")
    assert await take(bot) is None
    assert await states(team.ana, id) == {"a": "RUNNING", "b": "RUNNING", "c": "WAITING_DEPENDENCY"}
    await ack(bot, a, "first")
    assert await take(bot) is None
    await ack(bot, b, "second")

    c = await do(bot, {"total": 3})
    assert (await bot.get(f"S/entries/{c['needs']['a']['key']}"))["value"] == "first"
    task = await team.ana.get(f"S/tasks/{id}")
    assert (task["state"], task["result"]) == ("COMPLETED", {"total": 3})
    assert [(step["agent"], step["result"]) for step in task["steps"][:2]] == [
        ("bot", "first"),
        ("bot", "second"),
    ]
    assert task["milestones"] == [{"title": "Gather", "steps": 2, "completed": 2}]


async def test_the_results_of_several_last_steps_are_merged(team):
    bot, id = await worker(team.ana, "bot"), await submit(team.ana, step("a"), step("b"))
    await do(bot, 1)
    await do(bot, 2)
    assert (await team.ana.get(f"S/tasks/{id}"))["result"] == {"a": 1, "b": 2}


async def test_a_result_records_its_trace_its_inputs_and_the_delegation(team):
    lead, bot = await team.ana.add_agent("lead"), await worker(team.bo, "bot")
    id = await submit(lead, step("a", input=1))
    taken = await take(bot)
    await bot.put("S/entries/draft", 1, headers={"Blackboard-Cause": taken["cause"]})
    await ack(bot, taken, 2)
    result = await team.ana.get(f"S/entries/_tasks/{id}/results/a")
    assert (result["actor"], result["principal"], result["trace_id"]) == ("bot", "bo", taken["trace_id"])
    assert result["inputs"] == [{"key": f"_tasks/{id}/inputs/a", "version": 1}]
    assert result["chain"] == (await team.ana.get("S/entries/draft"))["chain"] == ["ana", "lead", "bot"]
    await lead.put("S/entries/other", 1, headers={"Blackboard-Cause": taken["cause"]})
    assert "chain" not in await team.ana.get("S/entries/other")


async def test_a_bad_plan_says_what_is_wrong(start):
    team = await Team.gather((await start(max_steps=10)).admin)
    for steps, words in [
        ([step("a", "work", "b"), step("b", "work", "a")], "a needs b needs a"),
        ([step("a", "work", "a")], "a needs a"),
        ([step("a", "work", "z")], "needs z"),
        ([step("a"), step("a")], "Two steps"),
        ([], "no steps"),
        ([{"id": "a"}], "one of"),
        ([step("a", rsik="spending")], "rsik"),
        ([step("a", risk="little")], "little"),
        ([step("a/b")], "id"),
        ([step("a", assignee="nobody")], "nobody"),
        ([step("a", assignee="bo")], "is a person"),
        ([step(str(n)) for n in range(11)], "max_steps"),
    ]:
        reply = await team.ana.call("POST", "S/tasks", {"goal": "Go", "steps": steps})
        assert reply.status == 422 and words in reply.json["detail"], reply.json
    assert (await team.ana.get("S/tasks"))["tasks"] == []


async def test_taken_once_when_a_lease_lapses(team, server):
    first, *others = [await worker(team.ana, name) for name in ("first", "second", "third")]
    id = await submit(team.ana, step("a"))
    lapsed = await take(first, lease=60)

    def race(agent):
        return agent.call("POST", "S/steps/take", {"wait": 60}, headers={"Idempotency-Key": "k"})

    racing = {asyncio.create_task(race(agent)): agent for agent in others}
    server.skip(60)
    (answered,), (waiting,) = await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
    winner, won = racing[answered], answered.result().json
    another = await submit(team.ana, step("b"))
    assert (won["task"], (await waiting).json["task"]) == (id, another)
    assert (await race(winner)).json == won
    assert (await ack(first, lapsed, "late")).status == 409
    await ack(winner, won, "right")
    assert (await team.ana.get(f"S/tasks/{id}"))["result"] == "right"


async def test_random_graphs_keep_their_order_under_many_agents(team):
    chance = random.Random(7)
    plan = [step(f"s{n}", "work", *(f"s{m}" for m in chance.sample(range(n), min(n, 3)))) for n in range(60)]
    needs, finished = {each["id"]: each["needs"] for each in plan}, []
    chance.shuffle(plan)

    async def work(agent):
        while True:
            taken = await take(agent, wait=20)
            assert set(needs[taken["step"]]) == set(taken["needs"]) <= set(finished)
            finished.append(taken["step"])
            await ack(agent, taken, 1)

    workers = [asyncio.create_task(work(await worker(team.bo, f"bot{n}"))) for n in range(5)]
    assert await state(team.ana, await submit(team.ana, *plan), wait=60) == "COMPLETED"
    assert sorted(finished) == sorted(needs)
    for each in workers:
        assert each.cancel()


async def test_a_step_writes_the_same_few_events_in_a_task_of_any_size(team, server):
    bot, costs = await worker(team.ana, "bot"), []
    for size in (3, 300):
        ids = [f"s{n}" for n in range(size)]
        id = await submit(team.ana, *map(step, ids), step("last", "work", *ids))
        await do(bot)
        cursor = (await team.ana.get("S/events", wait=0))["cursor"]
        await do(bot)
        costs.append(
            [len(str(event["value"])) // 20 for event in await team.ana.all_events("_tasks/", cursor)]
        )
        await team.ana.post(f"S/tasks/{id}/cancel")
    assert len(costs[0]) == len(costs[1]) == 3
    assert sum(costs[1]) <= sum(costs[0]) + 2


async def test_a_step_that_no_agent_can_do_says_so_until_one_can(team):
    submitted = await team.ana.post("S/tasks", {"goal": "Go", "steps": [step("a", "juggle")]})
    assert "capability juggle" in submitted["warnings"][0]
    assert "No agent can do it" in (await steps_of(team.ana, submitted["id"]))["a"]["reason"]
    assert await take(await worker(team.ana, "other")) is None
    juggler = await worker(team.bo, "juggler", juggle=0.5)
    assert (await steps_of(team.ana, submitted["id"]))["a"]["reason"] is None
    assert [item["step"] for item in (await juggler.get("/v1/work"))["work"]] == ["a"]
    await do(juggler)


async def test_only_the_assignee_takes_an_assigned_step(team):
    mine, other = await worker(team.ana, "mine"), await worker(team.bo, "other")
    await submit(team.ana, step("a", assignee="mine"))
    assert await take(other) is None
    await do(mine)


async def test_cancelling_ends_leases_and_requests_and_retry_resumes(team):
    bot = await worker(team.bo, "bot")
    id = await submit(
        team.ana, step("done"), step("held"), step("risky", risk="release"), step("z", "work", "held")
    )
    await do(bot)
    held = await take(bot)
    assert (await team.bo.call("POST", f"S/tasks/{id}/cancel")).refusal == (403, "not_your_task")
    assert (await team.ana.post(f"S/tasks/{id}/cancel"))["counts"] == {"COMPLETED": 1, "CANCELLED": 3}
    assert (await ack(bot, held)).status == 409
    assert await inbox(team.ana) == []
    assert await take(bot) is None

    await team.ana.post(f"S/tasks/{id}/retry")
    assert await states(team.ana, id) == {
        "done": "COMPLETED",
        "held": "PENDING",
        "risky": "WAITING_APPROVAL",
        "z": "WAITING_DEPENDENCY",
    }


async def test_redoing_a_step_redoes_what_rests_on_it(team):
    bot = await worker(team.bo, "bot")
    id = await submit(team.ana, step("a"), step("b"), step("c", "work", "a", "b"))
    for result in (1, 2, 3):
        await do(bot, result)
    assert (await team.ana.call("POST", f"S/tasks/{id}/retry")).refusal == (409, "nothing_to_retry")
    await team.ana.post(f"S/tasks/{id}/retry", {"steps": ["a"], "feedback": "In euros."})
    assert (await do(bot, 10))["feedback"] == ["In euros."]
    assert {id: need["version"] for id, need in (await do(bot, 12))["needs"].items()} == {"a": 2, "b": 1}
    assert (await team.ana.get(f"S/tasks/{id}"))["result"] == 12


async def test_retries_back_off_and_then_a_person_is_asked(start):
    team = await Team.gather((await start(retry_seconds=0.02)).admin)
    bot, id = await worker(team.bo, "bot"), await submit(team.ana, step("a"), step("b", "work", "a"))
    for attempt in (1, 2, 3):
        taken = await take(bot, wait=60)
        assert taken["attempt"] == attempt
        await fail(bot, taken, "No network.")
    events = await team.ana.all_events(f"_tasks/{id}/steps/a")
    assert [event["type"] for event in events].count("step.delayed") == 2
    a = (await steps_of(team.ana, id))["a"]
    assert (a["state"], a["degraded"], await state(team.ana, id)) == ("FAILED", True, "WAITING_APPROVAL")
    assert "No network." in (await rule_on_only(team.ana, "skip"))["reason"]
    assert (await do(bot))["needs"] == {}
    assert await state(team.ana, id) == "COMPLETED"


async def test_a_rule_says_what_follows_a_degraded_step(start):
    rules = "capabilities: {work: {fallback: spare}, spare: {degraded: fail}, extra: {degraded: skip}}"
    team = await Team.gather((await start(rules=rules, step_retries=0)).admin)
    bot = await worker(team.bo, "bot", work=1, spare=1, extra=1)
    id, tried = await submit(team.ana, step("a"), step("b", "extra")), []
    while taken := await take(bot):
        tried.append(taken["capability"])
        await fail(bot, taken)
    assert tried == ["work", "extra", "spare"]
    assert await states(team.ana, id) == {"a": "FAILED", "b": "COMPLETED"}
    assert (await state(team.ana, id), await inbox(team.ana)) == ("FAILED", [])
    await team.ana.post(f"S/tasks/{id}/retry", {})
    assert (await take(bot))["capability"] == "work"


async def test_a_step_times_out_however_long_its_lease(start):
    team = await Team.gather((await start(step_retries=0)).admin)
    bot = await worker(team.bo, "bot")
    await submit(team.ana, step("a", timeout=0.05))
    taken = await take(bot, lease=300)
    assert "within 0.05 s" in (await inbox(team.ana, wait=60))[0]["reason"]
    assert (await ack(bot, taken)).status == 409


async def test_a_stall_is_reported_but_waiting_for_a_person_is_not_one(start):
    server = await start(task_timeout=60)
    team = await Team.gather(server.admin)
    waiting = await submit(team.bo, step("a", risk="spending"))
    stalled = await submit(team.ana, step("a", "juggle"))
    server.skip(60)
    (notice,) = await inbox(team.ana, wait=60)
    assert (notice["question"], notice["code"]) == (stalled, "stalled")
    assert "no agent has taken a (juggle)" in notice["reason"]
    assert [(each["task"], each["code"]) for each in await inbox(team.bo)] == [(waiting, "approval")]

    await do(await worker(team.ana, "juggler", juggle=1))
    assert (await rule(team.ana, notice, "cancel")).refusal == (409, "withdrawn")
    again = await submit(team.ana, step("a", "swim"))
    server.skip(60)
    await rule_on_only(team.ana, "cancel")
    assert await state(team.ana, again) == "CANCELLED"


async def test_a_planner_s_plan_is_checked_and_cannot_leave_a_risk_out(start):
    team = await Team.gather((await start(rules="capabilities: {pay: {risk: spending}}")).admin)
    planner = await worker(team.bo, "planner", plan=1, pay=1)
    id = (await team.ana.post("S/tasks", {"goal": "Buy a kettle"}))["id"]
    taken = await take(planner)
    assert (taken["step"], taken["goal"]) == ("plan", "Buy a kettle")
    assert (await ack(planner, taken, "Just buy it")).refusal == (422, "bad_plan")
    assert (await ack(planner, taken, {"steps": [step("a", "pay", "a")]})).refusal == (422, "plan_has_cycle")
    await ack(planner, taken, {"steps": [step("buy", "pay")]})
    assert await states(team.ana, id) == {"plan": "COMPLETED", "buy": "WAITING_APPROVAL"}


async def test_steps_that_submit_tasks_stop_at_the_limit(start):
    team = await Team.gather((await start(max_hops=2)).admin)
    bot, refusals = await worker(team.bo, "bot"), []
    await submit(team.ana, step("a"))
    while taken := await take(bot):
        body, cause = {"goal": "Again", "steps": [step("a")]}, {"Blackboard-Cause": taken["cause"]}
        refusals.append((await bot.call("POST", "S/tasks", body, headers=cause)).refusal)
    assert refusals == [(200, None), (200, None), (409, "tasks_too_deep")]


async def test_a_step_can_be_a_question_or_a_session(team):
    bot, judge = await worker(team.bo, "bot"), await team.ana.add_agent("judge")
    question = {"text": "Good enough?", "options": ["yes", "no"]}
    id = await submit(
        team.ana,
        step("draft"),
        {"id": "vote", "needs": ["draft"], "question": question | {"panel": ["judge"]}},
        {
            "id": "review",
            "needs": ["vote"],
            "session": {"topic": "Look", "panel": ["judge"], "questions": [question]},
        },
    )
    await do(bot, "A draft")
    for shown in ("draft", "vote"):
        (work,) = (await judge.get("/v1/work"))["work"]
        assert (work["asker"], work["about"][0]["key"]) == ("ana", f"_tasks/{id}/results/{shown}")
        assert (await judge.opine(work["id"], "yes")).status == 200
    task = await team.ana.get(f"S/tasks/{id}")
    assert (task["state"], task["steps"][1]["result"]["answer"]) == ("COMPLETED", "yes")
    assert task["result"]["answers"][0]["decided_by"] == "arbiter"


async def test_a_question_step_follows_its_ruling_and_its_task(team):
    judge = await team.ana.add_agent("judge")
    vote = {
        "id": "vote",
        "risk": "release",
        "question": {"text": "Go?", "options": ["yes", "no"], "panel": ["judge"]},
    }
    id = await submit(team.ana, vote)
    await judge.opine((await judge.get("/v1/work"))["work"][0]["id"], "yes")
    await rule_on_only(team.ana, "no")
    assert (await team.ana.get(f"S/tasks/{id}"))["result"]["answer"] == "no"

    await team.ana.post(f"S/tasks/{await submit(team.ana, vote)}/cancel")
    assert (await judge.get("/v1/work"))["work"] == []


async def test_tasks_are_listed_newest_first_and_contained(team):
    narrow = await team.ana.add_agent("narrow", prefixes=["notes/"])
    ids = [await submit(who, step("a")) for who in (team.ana, narrow, team.bo)]
    first = await team.bo.get("S/tasks", limit=2)
    rest = await team.bo.get("S/tasks", after=first["next"])
    assert [task["id"] for task in first["tasks"] + rest["tasks"]] == ids[::-1]
    assert [task["id"] for task in (await narrow.get("S/tasks"))["tasks"]] == [ids[1]]
    assert (await narrow.call("GET", f"S/tasks/{ids[0]}")).status == 404
    assert (await team.outsider.call("GET", f"S/tasks/{ids[0]}")).status == 403
    assert (await team.ana.call("POST", "S/steps/take")).refusal == (403, "agent_only")


async def test_revoking_ends_a_parked_take(team, server):
    bot = await worker(team.bo, "bot")
    poll = asyncio.create_task(bot.call("POST", "S/steps/take", {"wait": 300}))
    await server.parked()
    await team.bo.delete(f"/v1/tokens/{bot.token_id}")
    assert (await poll).status == 401


async def test_a_step_can_be_a_brainstorm(team):
    muse = await team.ana.add_agent("muse")
    session = {"topic": "A name", "kind": "brainstorm", "panel": ["muse"]}
    id = await submit(team.ana, {"id": "names", "session": session})
    path = f"S/sessions/{(await muse.get('/v1/work'))['work'][0]['id']}"
    await muse.post(f"{path}/ideas", {"text": "Chalk"})
    await muse.post(f"{path}/done", {"stage": "proposing"})
    await team.ana.post(f"{path}/proceed")
    assert [idea["text"] for idea in (await team.ana.get(f"S/tasks/{id}"))["result"]["ideas"]] == ["Chalk"]
