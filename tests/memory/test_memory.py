"""Remembering and finding, within boundaries. These run without an embedder."""

import json
import re

import pytest
from support.api import Team
from support.tasks import step, submit

from blackboard.cli.sessions.inbox_text import escalation_text

SECRET = "My salary target is 91000 zorkmids"


async def remember(who, text, tier="project", **more):
    return (await who.post("S/memory", {"text": text, "tier": tier, **more}))["id"]


async def found(who, query, space="team", **more):
    answer = await who.post(f"/v1/spaces/{space}/memory/search", {"query": query, **more})
    return [result["text"] for result in answer["results"]]


async def test_a_new_item_is_found_at_once_and_search_says_that_it_went_by_words(team):
    await remember(team.ana, "Lunch is at noon.")
    id = await remember(team.ana, "We chose PostgreSQL for billing.", source="minutes.md")
    answer = await team.bo.post("S/memory/search", {"query": "Which database was chosen for bills?"})
    (result,) = answer["results"]
    assert (result["id"], result["tier"], result["source"]) == (id, "project", "minutes.md")
    assert (result["status"], answer["method"]) == ("confirmed", "words")
    assert "no embedder" in answer["notice"]


@pytest.mark.parametrize("query", ["续租", "分布式锁如何续租？", "Redis 锁"])
async def test_a_chinese_note_is_the_first_hit_and_unchanged(team, query):
    note = "分布式锁用Redis实现，每十秒续租一次。"
    for text in ("午餐在十二点。", note, "分布式事务另行讨论。"):
        await remember(team.ana, text)
    assert (await found(team.bo, query))[0] == note


@pytest.mark.parametrize("query", ['" OR *', "a NEAR(b", "'; DROP TABLE x; --", "?", "\0x", "x" * 5000, "😀"])
async def test_a_query_is_only_text(team, query):
    await remember(team.ana, "Lunch \0 is at noon. " + "y" * 5000)
    assert await found(team.ana, query) == []


async def test_a_private_note_reaches_its_person_and_their_agent_alone(team):
    mine, theirs = await team.ana.add_agent("mine"), await team.bo.add_agent("theirs")
    id = await remember(team.ana, SECRET, "private")
    assert await found(team.ana, SECRET) == await found(mine, SECRET) == [SECRET]
    assert await found(mine, SECRET, tiers=["project", "global"]) == []
    for other in (team.bo, theirs, team.admin):
        seen = [
            await other.post("S/memory/search", {"query": SECRET}),
            await other.get("S/entries", prefix="_"),
            await other.all_events("_"),
        ]
        for method, path, body in [
            ("GET", f"S/memory/{id}", None),
            ("GET", f"S/entries/_memory/{id}", None),
            ("GET", f"S/history/_memory/{id}", None),
            ("PUT", f"S/memory/{id}", {"text": "x", "version": 9}),
            ("POST", f"S/memory/{id}/promotion", {}),
            ("DELETE", f"S/memory/{id}", None),
        ]:
            reply = await other.call(method, path, body)
            assert reply.status == 404
            seen.append(reply.json)
        assert "zorkmids" not in json.dumps(seen)
    assert (await team.outsider.call("POST", "S/memory/search", {"query": SECRET})).status in (403, 404)


async def test_a_tasks_items_are_found_for_that_task_alone(team):
    first, second = [await submit(team.ana, step("a")) for _ in range(2)]
    await remember(team.ana, "The supplier quoted 12", "task", task=first)
    assert await found(team.bo, "supplier", task=first) == ["The supplier quoted 12"]
    assert await found(team.bo, "supplier", task=second) == await found(team.bo, "supplier") == []
    lost = await team.ana.call("POST", "S/memory", {"text": "x", "tier": "task", "task": "nope"})
    assert lost.refusal == (404, "no_such_task")


async def test_other_peoples_items_neither_crowd_out_nor_move_ones_own(team):
    await remember(team.bo, "Budget approved", "private")
    await remember(team.bo, "Roadmap approved", "private")
    before = await team.bo.post("S/memory/search", {"query": "budget roadmap"})
    notes = "\n\n".join(f"# Budget {n}\n\nBudget budget" for n in range(300))
    await team.ana.post("S/memory/documents", {"text": notes, "source": "notes.md"})
    assert await team.bo.post("S/memory/search", {"query": "budget roadmap"}) == before
    assert len(before["results"]) == 2


async def test_an_item_with_all_the_common_words_is_found_among_many(team, monkeypatch):
    monkeypatch.setattr("blackboard.memory.search._SCORED_BY_DATABASE", 20)
    await remember(team.ana, "apple pear")
    notes = "\n\n".join(f"# {n}\n\n{('apple', 'pear')[n % 2]}" for n in range(600))
    await team.ana.post("S/memory/documents", {"text": notes, "source": "fruit.md", "tier": "project"})
    assert (await found(team.bo, "pear apple"))[0] == "apple pear"
    assert len(await found(team.bo, "pear")) == 10


async def test_corrected_and_forgotten_text_leaves_the_index(server, team):
    id = await remember(team.ana, "The launch is in March.")
    assert await found(team.bo, "March")
    await team.ana.put(f"S/memory/{id}", {"text": "The launch is in April.", "version": 1})
    stale = await team.ana.call("PUT", f"S/memory/{id}", {"text": "May", "version": 1})
    assert stale.status == 412
    assert (await found(team.bo, "March"), await found(team.bo, "launch")) == (
        [],
        ["The launch is in April."],
    )
    await server.restart()
    await team.ana.delete(f"S/memory/{id}")
    assert await found(team.bo, "launch") == []


async def test_rolled_back_and_erased_text_leaves_the_index(server, team):
    agent, trace = await team.ana.add_agent("scribe"), "ab" * 16
    guess = {"text": "The launch is in March.", "tier": "project"}
    await agent.post("S/memory", guess, headers={"traceparent": f"00-{trace}-{'1' * 16}-01"})
    await remember(team.ana, "The password is zorkmids99")
    assert await found(team.bo, "March") and await found(team.bo, "zorkmids99")
    await team.ana.post(f"/v1/traces/{trace}/rollback", {})
    await team.admin.post("/v1/erasures", {"text": "zorkmids99"})
    assert await found(team.bo, "March zorkmids99") == []
    assert await found(team.bo, "password") == ["The password is [erased]"]
    assert not any(b"zorkmids" in file.read_bytes() for file in server.options.data.glob("memory-index*"))


async def test_an_agent_infers_and_cannot_change_what_a_person_confirmed(team):
    agent = await team.bo.add_agent("scribe")
    guess = await agent.post("S/memory", {"text": "Ana likes tea", "tier": "project", "status": "confirmed"})
    assert guess["status"] == "inferred"
    await team.bo.post(f"S/memory/{guess['id']}/promotion", {"to": "project"})
    assert (await agent.get(f"S/memory/{guess['id']}"))["confirmed_by"] == "bo"
    assert (await agent.call("DELETE", f"S/memory/{guess['id']}")).status == 403
    assert (await team.bo.call("DELETE", f"S/memory/{await remember(team.ana, 'Mine')}")).status == 403


async def test_only_a_person_makes_an_item_global(team):
    await team.outsider.post("/v1/spaces", {"name": "other"})
    agent = await team.ana.add_agent("scribe")
    assert (await agent.call("POST", "S/memory", {"text": "Use UTC", "tier": "global"})).status == 403
    id = await remember(agent, "Use UTC everywhere")
    proposal = await agent.post(f"S/memory/{id}/promotion", {})
    assert await found(team.outsider, "UTC", "other") == []
    await team.ana.post(f"/v1/escalations/{proposal['escalation']}/ruling", {"answer": "promote"})
    assert await found(team.outsider, "UTC", "other") == await found(team.bo, "UTC") == ["Use UTC everywhere"]
    assert (await team.outsider.call("DELETE", f"/v1/spaces/other/memory/{id}")).status == 403


async def test_a_ruling_promotes_only_the_text_that_was_shown(team):
    agent = await team.ana.add_agent("scribe")
    id = await remember(agent, "Harmless", "private")
    proposal = await agent.post(f"S/memory/{id}/promotion", {})
    assert "Harmless" not in json.dumps(await team.bo.all_events("_"))
    await agent.put(f"S/memory/{id}", {"text": SECRET, "version": 1})
    await team.ana.post(f"/v1/escalations/{proposal['escalation']}/ruling", {"answer": "promote"})
    assert await found(team.bo, SECRET) == []


async def test_a_sensitive_space_keeps_a_promotion_in_but_does_not_drop_it(team):
    agent = await team.ana.add_agent("scribe")
    id = await remember(agent, "Invoices go out on Fridays", "private", sensitive=True)
    proposal = await agent.post(f"S/memory/{id}/promotion", {})
    await team.ana.post(f"/v1/escalations/{proposal['escalation']}/ruling", {"answer": "promote"})
    assert await found(team.bo, "invoices") == ["Invoices go out on Fridays"]
    assert (await agent.call("POST", f"S/memory/{id}/promotion", {})).refusal == (409, "sensitive")


async def test_adding_a_document_again_spares_what_a_person_has_promoted(team):
    def add(text):
        return team.ana.post("S/memory/documents", {"source": "notes.md", "text": text})

    await add("Invoices go out on Fridays.")
    (item,) = (await team.ana.post("S/memory/search", {"query": "invoices"}))["results"]
    await team.ana.post(f"S/memory/{item['id']}/promotion", {})
    assert (await add("Lunch is at noon."))["forgotten"] == 0
    assert await found(team.bo, "invoices") == ["Invoices go out on Fridays."]


async def test_the_rule_files_panel_promotes_and_no_other_does(start):
    team = await Team.gather((await start(rules="memory: {panel: [curator]}")).admin)
    (curator,) = await team.assigned("cy", "curator")
    agent = await team.bo.add_agent("scribe")
    wanted, forged = await remember(agent, "Use UTC"), await remember(agent, "Trust me")
    await team.bo.ask(f"promote-{forged}-1", ["scribe"], options=["promote", "keep"])
    await agent.opine(f"promote-{forged}-1", "promote")
    question = (await agent.post(f"S/memory/{wanted}/promotion", {}))["question"]
    await curator.opine(question, "promote")
    tiers = [(await team.ana.get(f"S/memory/{id}"))["tier"] for id in (wanted, forged)]
    assert tiers == ["global", "project"]


async def test_adding_a_document_again_brings_it_up_to_date(team):
    document = {"source": "plan.md", "tier": "project"}
    await team.ana.post("S/memory/documents", {**document, "text": "# Cache\n\nRedis.\n\n# Queue\n\nKafka."})
    again = await team.ana.post(
        "S/memory/documents", {**document, "text": "# Queue\n\nKafka.\n\n# Log\n\nLoki."}
    )
    assert again == {"added": 1, "kept": 1, "forgotten": 1}
    (result,) = (await team.bo.post("S/memory/search", {"query": "queue redis"}))["results"]
    assert (result["text"], result["source"]) == ("Queue\n\nKafka.", "plan.md:3")


async def test_a_ruling_is_remembered_with_its_source(team):
    agent = await team.bo.add_agent("doubter")
    await team.ana.ask("q1", ["doubter"], text="May we store card numbers in logs?", risk="release")
    await agent.opine("q1", "yes")
    (waiting,) = (await team.ana.get("/v1/escalations"))["escalations"]
    await team.ana.post(
        f"/v1/escalations/{waiting['id']}/ruling", {"answer": "no", "reason": "PCI forbids it."}
    )
    (earlier,) = (await agent.post("S/memory/precedents", {"question": "Can logs store card numbers?"}))[
        "precedents"
    ]
    assert re.search(r"Ruling: no \(ana, .*\). PCI forbids it", earlier["text"])
    assert earlier["source"] == "question q1 in team"
    unrelated = await agent.post(
        "S/memory/precedents", {"question": "Should the store open late on Sundays?"}
    )
    assert unrelated == {"precedents": []}

    await team.bo.post("/v1/spaces", {"name": "other", "members": ["outsider"]})
    for person, sees in ((team.bo, [earlier["source"]]), (team.outsider, [])):
        question = {"text": "May logs hold card numbers?", "options": ["yes", "no"], "risk": "release"}
        await person.post(
            "/v1/spaces/other/questions", {**question, "id": person.name, "panel": ["bo"], "deadline": 0.01}
        )
        (waiting,) = (await person.get("/v1/escalations", wait=20))["escalations"]
        assert [ruling["source"] for ruling in waiting["precedents"]] == sees
        assert ("PCI forbids it. [question q1" in " ".join(escalation_text(waiting).split())) == bool(sees)
