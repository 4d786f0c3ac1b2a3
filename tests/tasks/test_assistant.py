"""A person's own agent, the planner and a reviewer. Only the paid model is a stand-in."""

import json

import pytest
from support.api import Team
from support.model_server import chat, model_server
from support.servers import command, eventually
from support.tasks import do, inbox, state, step, steps_of, submit, worker

from agents_plugins.assistant.agents import Assistant, Planner
from agents_plugins.review.reviewers import Words
from blackboard.agents import Problem


@pytest.fixture
def database():
    """These test what lies outside the server, so one store will do."""


def calls(name, **arguments):
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return chat(None, finish="tool_calls", calls=[call])


def plan(*steps):
    return json.dumps({"steps": [{"description": "Do it.", **each} for each in steps]})


async def test_agents_add_starts_an_agent_that_takes_a_goal_and_reports_back(start, tmp_path):
    server = await start(agents=True)
    team = await Team.gather(server.admin)
    script = [
        plan(step("look", "general", milestone="Find out")),
        calls("read_entry", key="brief"),
        "We ship on Monday.",
    ]
    async with model_server(*script) as provider:

        def run(*arguments, token=team.ana.token):
            return command(
                *arguments, BLACKBOARD_URL=server.url, BLACKBOARD_TOKEN=token, BLACKBOARD_SPACE="team"
            )

        add = ("agents", "add", "ada", "--role", "Keeps the calendar", "--model", provider.name)
        code, _, err = await run(*add)
        assert code == 1 and "allow-model" in err
        await run("plugins", "allow-model", provider.name, token=server.admin.token)
        assert (await run(*add))[0] == 0

        code, out, err = await run("task", "submit", "When do we ship?", "--agent", "ada", "--watch")
        assert code == 0 and "Find out: 1/1" in out and out.endswith("We ship on Monday.\n"), (out, err)
        assert "Keeps the calendar" in provider.received and "We plan to ship on Monday." in provider.received

    assert (await team.ana.get("S/messages", wait=20))["messages"][0]["sender"] == "ada"
    assert "| We ship on Monday." in (await run("task", "reports"))[1]
    assert (await team.ana.get("S/messages"))["messages"] == []
    await team.ana.delete("/v1/agents/ada")
    assert "ada" not in [agent["agent"] for agent in (await team.ana.get("S/registry"))["agents"]]

    id = (await team.ana.post("S/tasks", {"goal": "The installed planner has no model"}))["id"]

    async def says_so():
        return "No agent can plan it" in ((await steps_of(team.ana, id))["plan"]["reason"] or "")

    await eventually(says_so)


async def test_the_planner_is_held_to_real_capabilities_and_their_schemas(team, employ):
    finder = await worker(team.bo, "finder", find=1)
    schema = {"type": "object", "required": ["query"]}
    await finder.put("S/registry/me", {"tools": [{"name": "find", "schema": schema}]})
    script = [
        plan(step("a", "fly")),
        plan(step("a", "find")),
        plan(step("a", "find", input={"query": "tea"})),
    ]
    async with model_server(*script) as provider:
        await employ(team.admin, Planner({"model": provider.name}), "thinker")
        id = (await team.ana.post("S/tasks", {"goal": "Find tea"}))["id"]
        assert (await do(finder, wait=20))["input"] == {"query": "tea"}
        assert "one of the capabilities find" in provider.received and "its schema" in provider.received
    assert await state(team.ana, id) == "COMPLETED"


async def test_it_answers_others_without_its_person_s_private_memory(team, employ, client_of):
    await team.ana.post("S/memory", {"text": "The budget is SECRET euros", "tier": "private"})
    async with model_server(
        calls("search_memory", query="budget"), calls("list_entries", prefix="_memory/"), "I cannot say."
    ) as provider:
        await employ(team.ana, Assistant({"model": provider.name}), "ada")
        other = client_of(await team.bo.add_agent("other"))
        assert (await other.call("ada", "What is the budget?")).payload == "I cannot say."
        with pytest.raises(Problem, match="Ask in words"):
            await other.call("ada", {"tool": "read_entry", "arguments": {"key": "brief"}}, type="tool_call")
        assert "SECRET" not in provider.received and "Refused: Of the keys" in provider.received
        await client_of(team.ana).call("ada", "What is the budget?")
        assert "SECRET" in provider.received


async def test_its_person_s_limited_agent_cannot_reach_private_memory_through_it(team, employ, client_of):
    await team.ana.post("S/memory", {"text": "Ship it? The budget to compare prices is SECRET euros"})
    unsure = json.dumps({"answer": None, "confidence": 0, "rationale": "Unsure."})
    async with model_server("No.", "No.", unsure, "Done.") as provider:
        await employ(team.ana, Assistant({"model": provider.name}), "ada", capabilities={"work": 0.5})
        limited = await team.ana.add_agent("limited", prefixes=["notes/"])
        await client_of(limited).call("ada", "What is the budget?")
        assert await state(limited, await submit(limited, step("a")), wait=20) == "COMPLETED"
        await limited.ask("q", ["ada"])
        await limited.get("S/questions/q", wait=20)
        assert len(provider.requests) == 3 and "SECRET" not in provider.received
        await state(team.ana, await submit(team.ana, step("a")), wait=20)
        assert "SECRET" in provider.received


async def test_it_sits_on_a_panel_and_must_quote_truly(team, employ):
    def view(quote):
        return json.dumps({"answer": "yes", "confidence": 0.9, "rationale": "It is planned.", "quote": quote})

    async with model_server(view("ship on Friday"), view("ship on Monday")) as provider:
        await employ(team.ana, Assistant({"model": provider.name}), "ada")
        await team.bo.ask("q", ["ada"], about=[{"key": "brief", "version": 1}])
        question = await team.bo.get("S/questions/q", wait=20)
    assert (question["answer"], question["opinions"][0]["evidence"][0]["quote"]) == ("yes", "ship on Monday")


async def test_with_no_model_its_step_goes_straight_to_a_person(team, employ):
    await employ(team.ana, Assistant(), "ada", capabilities={"general": 0.5})
    await submit(team.ana, step("a", "general"))
    assert "Attempt 1: ada cannot do it: No model is set" in (await inbox(team.ana, wait=20))[0]["reason"]


async def test_its_model_calls_are_held_to_the_request_s_quota(start, employ, client_of):
    async with model_server("Done.") as provider:
        rules = (
            f"models: {{available: {{paid: {{model: '{provider.name}', input_price: 1, output_price: 1}}}}}}"
        )
        team = await Team.gather((await start(rules=rules)).admin)
        await employ(team.ana, Assistant({"model": "paid"}), "ada")
        asker = client_of(await team.bo.add_agent("asker"))
        with pytest.raises(Problem, match="the cost that its request allows"):
            await asker.call("ada", "Think hard.", cost=0.0001)
        assert provider.requests == []
        assert (await asker.call("ada", "Think hard.", cost=1)).cost == pytest.approx(25e-6)


async def test_a_reviewer_that_serves_two_spaces_reads_each_one_s_own_document(team, employ):
    await team.ana.post("/v1/spaces", {"name": "other"})
    await employ(team.ana, Words(), "reader", spaces=["team", "other"])
    texts = {
        "team": "If the release fails we roll back, and a rollback restores the backup that we have.",
        "other": "The new page shows the people in a team, and it lets them change their names.",
    }
    answers = []
    for space, text in texts.items():
        at = f"/v1/spaces/{space}"
        await team.ana.put(f"{at}/entries/design", {"text": text})
        await team.ana.put(
            f"{at}/entries/checks", {"undo": {"topic": "Undo", "terms": ["rollback", "backup"]}}
        )
        context = {"check": "undo", "checklist": "checks", "review": "r", "stage": "draft"}
        asked = {"id": "q", "text": "Undo?", "panel": ["reader"], "options": ["covered", "missing"]}
        about = [{"key": "design", "version": 1}]
        await team.ana.post(f"{at}/questions", asked | {"context": context, "about": about})
        answers.append((await team.ana.get(f"{at}/questions/q", wait=20))["opinions"][0]["answer"])
    assert answers == ["covered", "missing"]
