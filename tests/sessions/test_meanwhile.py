"""What triggers and alarms make of writes that share a commit, and of what has changed since."""

import pytest
from support import tasks
from support.interleaving import in_one_commit
from support.servers import eventually
from support.sessions import convene, inbox_of, question, rule, state_of, work_of

VOTE = {"text": "Go?", "options": ["yes", "no"], "panel": ["judge"]}
PANEL_STEPS = {"question": VOTE, "session": {"topic": "Look", "panel": ["judge"], "questions": [VOTE]}}


def rewrite(person, text):
    return person.put("S/entries/brief", text, headers={"If-Match": "*"})


@pytest.mark.parametrize("kind", PANEL_STEPS)
async def test_a_step_does_not_go_ahead_on_a_decision_that_its_own_commit_undid(server, team, kind):
    judge = await team.ana.add_agent("judge")
    id = await tasks.submit(team.ana, {"id": "vote", kind: PANEL_STEPS[kind]})
    (work,) = await work_of(judge)
    await in_one_commit(server, judge.opine(work["id"], "yes"), rewrite(team.bo, "It is called off."))
    assert await tasks.states(team.ana, id) == {"vote": "RUNNING"}
    await judge.opine(work["id"], "no", evidence=[{"key": "brief", "version": 2}])
    assert await tasks.states(team.ana, id) == {"vote": "COMPLETED"}


@pytest.mark.parametrize("others", [0, 300])
async def test_an_agent_can_cancel_its_task_while_a_session_of_it_sits(team, others):
    lead, judge = await team.ana.add_agent("lead"), await team.ana.add_agent("judge")
    steps = [tasks.step(f"s{n}") for n in range(others)]
    id = await tasks.submit(lead, *steps, {"id": "vote", "session": PANEL_STEPS["session"]})
    await lead.post(f"S/tasks/{id}/cancel")
    assert (await tasks.state(team.ana, id), await work_of(judge)) == ("CANCELLED", [])


async def test_erasing_a_word_of_an_id_leaves_no_question_hanging(server, team):
    name = "project-falcon"
    judge = await team.ana.add_agent("judge")
    await team.ana.add_agent("absent")
    asked = question(f"{name}-go", text=f"Ship {name}?")
    await convene(team.ana, id=name, panel=["judge", "absent"], questions=[asked])
    await judge.opine(asked["id"], "yes")
    erasure = await team.admin.post("/v1/erasures", {"text": name})
    assert erasure["remains"]

    await rewrite(team.ana, "It is called off.")
    server.skip(601)
    (escalation,) = await inbox_of(team.ana, wait=60)
    assert escalation["text"] == "Ship [erased]?"
    await rule(team.ana, "no")
    assert await state_of(team.ana, f"sessions/{name}") == "concluded"


async def test_erasing_a_word_of_a_steps_id_leaves_its_task_going(team):
    judge, bot = await team.ana.add_agent("judge"), await tasks.worker(team.ana, "bot")
    vote, build = {"id": "project-falcon", "question": VOTE}, tasks.step("build", "work", "project-falcon")
    id = await tasks.submit(team.ana, vote, build)
    await team.admin.post("/v1/erasures", {"text": "project-falcon"})
    await judge.opine((await work_of(judge))[0]["id"], "yes")
    await tasks.do(bot, wait=0)
    assert await tasks.state(team.ana, id) == "COMPLETED"


async def test_the_arbiter_does_not_write_again_what_was_erased(team):
    await team.admin.put("/v1/rules", {"text": "rules: [{id: learn, target_error: 0.1}]"})
    judge, secret = await team.ana.add_agent("judge"), "sk-example-0001"

    async def learn(number, options):
        await team.ana.ask(f"q{number}", ["judge"], options=options)
        await judge.opine(f"q{number}", options[0])
        await rule(team.ana, options[1])

        async def learnt():
            reply = await team.ana.call("GET", "S/entries/_learnt/general")
            return reply.status == 200 and reply.json["value"]["rulings"] == number and reply.body.decode()

        return await eventually(learnt)

    for number in range(1, 5):
        kept = await learn(number, [f"use {secret}", "no"])
    assert secret in kept
    await team.admin.post("/v1/erasures", {"text": secret})
    assert secret not in await learn(5, ["yes", "no"])


async def test_no_call_is_reserved_that_could_never_be_settled(team):
    bot, label = await team.ana.add_agent("b" * 60), "\N{GRINNING FACE}" * 300
    body = {"model": label, "task": label, "input_tokens": 1, "output_tokens": 1}
    assert (await bot.call("POST", "S/models/calls", body)).refusal == (422, "bad_key")


async def test_the_width_of_a_range_must_be_a_number(team):
    """Or every spread would be a zero share of it, and any answers would agree."""
    body = {"id": "q", "text": "How many?", "panel": ["bo"], "numeric": True, "range": [-1e308, 1e308]}
    assert (await team.ana.call("POST", "S/questions", body)).status == 422
