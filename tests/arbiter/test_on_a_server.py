import asyncio
import json
import threading

import pytest
from click.testing import CliRunner
from support.api import Team
from support.panels import honest, synthetic
from support.servers import ADMIN_TOKEN, Server, eventually

from blackboard.arbiter import Layer, load_rules
from blackboard.board import SYSTEM, Origin
from blackboard.cli import main
from blackboard.sessions.rules.rulebook import SERVER_RULES, Applied

LAX = "# Easy going.\nthresholds: {support: 0.4}\n"


@pytest.fixture
async def agents(team):
    return [await team.ana.add_agent(name) for name in ("a", "b", "c")]


async def put_to(team, agents, id, *votes, **more):
    """Each vote is an answer and a confidence. Gives the closed question."""
    await team.ana.ask(id, [agent.name for agent in agents[: len(votes)]], **more)
    for agent, vote in zip(agents, votes, strict=False):
        assert (await agent.opine(id, *vote)).status == 200
    return await team.ana.get(f"S/questions/{id}")


async def rule_on(team, question, answer):
    await team.ana.post(
        f"/v1/escalations/{question['escalation']}/ruling", {"answer": answer, "reason": "So."}
    )


async def rules_command(server, *arguments):
    flags = ["--url", server.url, "--token", ADMIN_TOKEN]
    result = await asyncio.to_thread(
        CliRunner().invoke, main, ["rules", *map(str, arguments), *flags], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.output


async def test_applied_rules_take_effect_at_once_and_a_broken_file_changes_nothing(team, agents):
    assert (await put_to(team, agents, "q1", ("yes", 0.5)))["state"] == "escalated"
    await team.admin.put("/v1/rules", {"text": LAX})
    refused = await team.admin.call("PUT", "/v1/rules", {"text": "quorum: 1\nthresholds: {suport: 1}"})
    assert (refused.refusal, refused.json["line"]) == ((422, "bad_rules"), 2)
    assert (await put_to(team, agents, "q2", ("yes", 0.5)))["state"] == "decided"
    assert (await team.admin.post("/v1/rules/revert"))["applied"]["version"] == 2
    assert (await put_to(team, agents, "q3", ("yes", 0.5)))["state"] == "escalated"

    report = await team.admin.post("/v1/rules/replay")
    assert (report["questions"], report["changed"]) == (3, 0)
    report = await team.admin.post("/v1/rules/replay", {"draft": {"text": LAX}}, space="team")
    assert [change["question"] for change in report["changes"]] == ["q1", "q3"]


async def test_only_the_admin_changes_rules_and_a_spaces_are_its_own(team, agents):
    for caller in (team.ana, agents[0]):
        for method, path in (("PUT", ""), ("POST", "/revert"), ("POST", "/replay"), ("POST", "/tune")):
            assert (await caller.call(method, f"/v1/rules{path}", {"text": LAX}, space="team")).status == 403
    await team.admin.put("/v1/rules", {"text": LAX, "name": "lax.yaml"}, space="team")

    def support(shown):
        return next(part for part in shown["parts"] if part["path"] == "thresholds.support")

    own = support(await team.ana.get("/v1/rules", space="team"))
    assert (own["value"], own["file"], own["line"]) == (0.4, "lax.yaml", 2)
    assert support(await team.ana.get("/v1/rules"))["value"] == 0.6
    assert (await team.outsider.call("GET", "/v1/rules", space="team")).status in (403, 404)
    assert (await team.outsider.call("GET", "S/learning")).status in (403, 404)
    refused = await team.admin.call("PUT", "/v1/rules", {"text": "memory: {panel: []}"}, space="team")
    assert "server's rules" in refused.json["detail"]


async def test_two_admins_do_not_overwrite_each_other(team):
    await team.admin.put("/v1/rules", {"text": LAX, "if_version": 0})
    late = await team.admin.call("PUT", "/v1/rules", {"text": "quorum: 0.5", "if_version": 0})
    assert late.refusal == (412, "rules_changed")


async def test_a_file_that_would_break_a_spaces_is_refused(team):
    await team.admin.put("/v1/rules", {"text": "rules: [{id: mine, then: weigh}]"})
    await team.admin.put("/v1/rules", {"text": "rules: [{id: mine, remove: true}]"}, space="team")
    refused = await team.admin.call("PUT", "/v1/rules", {"text": LAX})
    assert "would break the rules of the space team" in refused.json["detail"]
    assert (await team.admin.post("/v1/rules/check", {"text": LAX}))["errors"]


async def test_applied_rules_outlast_a_restart_which_says_that_its_file_differs(start, caplog):
    server = await start(rules="quorum: 0.5")
    applied = (await server.admin.put("/v1/rules", {"text": LAX}))["applied"]
    await server.restart()
    assert (await server.admin.get("/v1/rules"))["hash"] == applied["hash"]
    assert "--rules rules.yaml differs from the applied rules (version 1)" in caplog.text


async def test_a_spaces_rules_stay_when_a_restart_takes_away_what_they_stood_on(start):
    server = await start(rules="rules: [{id: mine, then: weigh}]")
    team = await Team.gather(server.admin)
    await team.admin.put("/v1/rules", {"text": LAX + "rules: [{id: mine, remove: true}]"}, space="team")
    server.options.rules = Layer("other.yaml", "quorum: 0.5")
    await server.restart()
    assert (await put_to(team, [await team.ana.add_agent("a")], "q", ("yes", 0.5)))["state"] == "decided"
    assert '"thresholds.support"' in json.dumps(await team.admin.get("/v1/rules", space="team"))


async def test_rule_files_are_loaded_once_in_a_thread_before_a_write_needs_them(
    server, team, agents, monkeypatch
):
    loads = []

    def watched(layers):
        if layers:
            loads.append((layers[-1].text, threading.current_thread() is threading.main_thread()))
        return load_rules(layers)

    await team.admin.put("/v1/rules", {"text": LAX}, space="team")
    monkeypatch.setattr("blackboard.sessions.rules.rulebook.load_rules", watched)
    await server.restart()
    assert loads == [(LAX, False)]
    await team.admin.put("/v1/rules", {"text": "quorum: 0.5"})
    assert (await put_to(team, agents, "q", ("yes", 0.5)))["state"] == "decided"
    assert loads[1:] == [("quorum: 0.5", False), (LAX, False)]

    # As from another node, where nothing here has checked it first.
    applied = Applied("other.yaml", "quorum: 0.6", "", "")
    await server.node.board.write(
        Origin.of_server("test"), lambda tx: tx.put(SYSTEM, SERVER_RULES, applied, type="rules.applied")
    )

    async def loaded():
        return loads[3:] == [("quorum: 0.6", False), (LAX, False)]

    await eventually(loaded)


async def test_the_commands_for_versions(server, team, agents, tmp_path):
    (path := tmp_path / "team.yaml").write_text(LAX + "domains: {cost: {owner: nobody}}\n")
    assert "no such person yet" in await rules_command(server, "apply", path, "-m", "Ask \x1b[2J less")
    assert f"{path}:2" in await rules_command(server, "show")
    path.write_text("quorum: 0.5\n")
    assert "+quorum: 0.5" in await rules_command(server, "diff", path)
    await rules_command(server, "apply", path)
    assert "version 3" in await rules_command(server, "revert")
    assert "-quorum: 0.5" in await rules_command(server, "diff")
    assert "No difference" in await rules_command(server, "diff", 1, 3)
    assert "Ask \\u001b[2J less" in await rules_command(server, "history")

    await put_to(team, agents, "q", ("yes", 0.5))
    assert "confidence of a is 0.39" in await rules_command(server, "explain", "q")
    assert "1 of 1 outcomes change. 1 more would reach a person" in await rules_command(
        server, "replay", path
    )


async def test_it_learns_from_rulings_and_every_decision_can_be_replayed(start, tmp_path):
    server = await start(space_opinions_per_minute=10_000)
    team = await Team.gather(server.admin)
    agents = [await team.ana.add_agent(name) for name in ("a", "b", "c")]
    await team.admin.put("/v1/rules", {"text": "rules: [{id: learn, target_error: 0.1, audit_rate: 0.5}]"})
    cases, truth = synthetic(100, a=honest(0.97), b=honest(0.85), c=honest(0.6))
    codes = []
    for case in cases:
        question = await put_to(team, agents, case.question, *((v.answer, v.confidence) for v in case.votes))
        codes.append(question["verdict"]["code"])
        if codes[-1] == "audit" and codes.count("audit") == 1:
            assert (question["answer"], question["verdict"]["leading"]) == (None, None)
            hidden = await team.ana.call("GET", f"S/questions/{case.question}/explanation")
            assert hidden.refusal == (409, "audit_open")
        if question["state"] == "escalated":
            await rule_on(team, question, truth[case.question])
        await team.ana.get("S/learning")
        if len(codes) == 60:
            await server.restart()

    assert set(codes[:20]) == {"unsure"} and {"learnt", "audit"} <= set(codes[60:])
    assert "reproduce all 100" in await rules_command(server, "replay")
    (progress,) = (await team.bo.get("S/learning"))["domains"]
    assert progress["audits"]["count"] >= codes.count("audit") - 3 and progress["voters"][0]["agent"] == "a"
    assert "It decides about" in await rules_command(server, "learning", "-s", "team")
    audited = cases[codes.index("audit")].question
    assert "would have answered" in await rules_command(server, "explain", audited, "-s", "team")
    assert "+weights:" in await rules_command(server, "tune", "-o", tmp_path / "tuned.yaml")
    await rules_command(server, "apply", tmp_path / "tuned.yaml")


async def test_rules_applied_on_one_node_are_in_force_on_another(postgres, http, tmp_path):
    one, other = [await Server(http, tmp_path / name, postgres).start() for name in ("one", "other")]
    try:
        applied = (await one.admin.put("/v1/rules", {"text": LAX}))["applied"]
        assert (await other.admin.get("/v1/rules"))["hash"] == applied["hash"]
    finally:
        await asyncio.gather(one.stop(), other.stop())


async def test_misspelt_agents_and_dropped_sections_are_warned_of(team):
    await team.ana.add_agent("data")
    file, stranger = (
        {"text": "weights: {data: 1, dta: 2, bo: 1}"},
        "The rules name agents that do not exist yet: dta.",
    )
    assert (await team.admin.post("/v1/rules/replay", {"draft": file}))["warnings"] == [stranger]
    assert (await team.admin.put("/v1/rules", file))["warnings"] == [stranger]
    (warning,) = (await team.admin.put("/v1/rules", {"text": "quorum: 0.5"}))["warnings"]
    assert "also set `weights`" in warning
