"""Schemathesis against a real server. ``scripts/fuzz`` runs it, since it is too slow for every test run."""

import asyncio
import os
import re

import pytest
from support.api import Team

from blackboard.server.catalogue import Who, load_catalogue

EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "3")
SEED = os.environ.get("FUZZ_SEED", "1")

# With these the admin makes the server call an address, or replaces what the rest of the run stands on.
NOT_AS_ADMIN = ("webhooks.add", "channels.add", "board.restore")


async def furnished(team):
    """Something under each kind of id, so that requests get past "not found". Gives an agent and the ids."""
    agent = await team.ana.add_agent("helper", capabilities={"draft": 1})
    await team.ana.post(
        "S/sessions", {"id": "x", "kind": "brainstorm", "topic": "Names", "panel": ["helper", "ana"]}
    )
    await team.ana.ask("x", ["helper", "ana", "bo"])
    await team.ana.post("S/messages", {"id": "x", "type": "task_delegate", "recipient": "helper"})
    steps = [{"id": "s", "capability": "draft"}, {"id": "t", "capability": "draft", "risk": "spending"}]
    task = await team.ana.post("S/tasks", {"goal": "Draft", "steps": steps})
    memory = await team.ana.post("S/memory", {"text": "A fact.", "tier": "project"})
    lease = (await agent.post("S/steps/take", {"lease": 3600}))["lease"]
    (escalation,) = (await team.ana.get("/v1/escalations"))["escalations"]
    ids = {"tasks": task["id"], "memory": memory["id"], "leases": lease, "escalations": escalation["id"]}
    ids["tokens"] = (await team.ana.add_agent("spare")).token_id
    return agent, ids | dict.fromkeys(("sessions", "questions", "messages"), "x")


def configuration(ids):
    lines = ["[parameters]", '"path.space" = "team"']
    # Left to itself it takes names from answers, and would end the token that it runs on.
    lines += [
        "[[operations]]",
        'include-path-regex = "/users/[{]"',
        'parameters = {"path.name" = "outsider"}',
    ]
    for kind, id in ids.items():
        lines += [
            "[[operations]]",
            f'include-path-regex = "/{kind}/[{{]id"',
            f'parameters = {{"path.id" = "{id}"}}',
        ]
    return "\n".join(lines)


@pytest.mark.timeout(0 if "FUZZ_EXAMPLES" in os.environ else 600)
@pytest.mark.parametrize("who", [Who.PERSON, Who.AGENT, Who.ADMIN], ids=lambda who: who.name.lower())
async def test_schemathesis_finds_no_server_error(start, tmp_path, who, caplog):
    server = await start(max_wait=0.01, default_wait=0.01)
    team = await Team.gather(server.admin)
    agent, ids = await furnished(team)
    caller = {Who.PERSON: team.ana, Who.AGENT: agent, Who.ADMIN: team.admin}[who]
    theirs = {who, Who.ANYONE, Who.PUBLIC} if who is Who.PERSON else {who}
    if "FUZZ_EXAMPLES" in os.environ:
        theirs |= {Who.ANYONE, Who.PERSON}
    names = [
        name
        for name, operation in load_catalogue().operations.items()
        if operation.who in theirs and not (who is Who.ADMIN and name in NOT_AS_ADMIN)
    ]
    (tmp_path / "schemathesis.toml").write_text(configuration(ids))
    process = await asyncio.create_subprocess_exec(
        *(os.environ.get("SCHEMATHESIS", "schemathesis"), "run", f"{server.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {caller.token}", "--no-color", "--max-redirects", "0"),
        *("--include-operation-id-regex", f"^({'|'.join(names)})$"),
        *("--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"),
        *("--phases", os.environ.get("FUZZ_PHASES", "fuzzing"), "--max-examples", EXAMPLES, "--seed", SEED),
        *("--suppress-health-check", "all", "--generation-database", "none", "--no-shrink"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        report = (await process.communicate())[0].decode()
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0, report + caplog.text
    await caller.get("/v1/me")
    # A run in which everything is refused at the door would prove nothing.
    succeeded = {name for name, status in server.node.observer.calls if status == 200}
    assert len(succeeded.intersection(names)) > len(names) / 3, sorted(set(names) - succeeded)
    assert re.search(rf"Tested: {len(names)}\b", report), report
