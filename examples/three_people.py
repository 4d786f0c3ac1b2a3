"""Three people and two scripted agents review one requirement, each with a token of their own.

    python examples/three_people.py

The agents and the mediator here are scripted: what they say is written below, and no model is involved.
What the server does with it is real. The people are examples.
"""

import asyncio
import tempfile
from pathlib import Path

from blackboard.client import AsyncClient
from blackboard.server.node import Options
from blackboard.server.running import running

REQUIREMENT = "Customers can export a year of invoices. The export must feel instant."
LOAD_TEST = "A year of invoices takes 40 s to render. The gateway drops any request after 30 s."


async def add_person(admin: AsyncClient, name: str, agents: list[str]) -> AsyncClient:
    added = await admin.request("POST", "/v1/users", {"name": name, "agents": agents})
    return admin.using(token=added["token"], space="billing")


async def agent_of(person: AsyncClient, name: str) -> AsyncClient:
    issued = await person.request("POST", "/v1/tokens", {"agent": name, "spaces": ["billing"]})
    return person.using(token=issued["token"])


async def review(admin: AsyncClient) -> None:
    manager = await add_person(admin, "manager", [])
    designer = await add_person(admin, "designer", ["design-agent"])
    engineer = await add_person(admin, "engineer", ["build-agent"])
    await manager.request("POST", "/v1/spaces", {"name": "billing", "members": ["designer", "engineer"]})
    design_agent, build_agent = (
        await agent_of(designer, "design-agent"),
        await agent_of(engineer, "build-agent"),
    )
    mediator = await agent_of(admin.using(space="billing"), "mediator")
    await mediator.request("PUT", mediator.path("mediator"), {})

    print("The manager asks for a review of a requirement, and the others join with their agents.")
    await manager.put("requirements/export", REQUIREMENT)
    await engineer.put("load-tests/export", LOAD_TEST)
    requirement, load_test = await manager.get("requirements/export"), await manager.get("load-tests/export")
    session = manager.path("sessions", "export")
    await manager.request(
        "POST",
        manager.path("sessions"),
        {
            "id": "export",
            "topic": "Exporting a year of invoices",
            "about": [{"key": requirement.key, "version": requirement.version}],
            "wait_for": ["designer", "engineer"],
        },
    )
    await designer.request("POST", f"{session}/join", {"agents": ["design-agent"]})
    await engineer.request("POST", f"{session}/join", {"agents": ["build-agent"]})

    print("The designer's scripted agent offers two options:")
    for text in ("Download in the page", "Send a link by email"):
        await design_agent.request("POST", f"{session}/ideas", {"text": text})
    in_page, by_email = [
        group["text"] for group in (await manager.request("GET", f"{session}/ideas"))["groups"]
    ]
    print(f"  {in_page}\n  {by_email}")
    question = {"id": "delivery", "text": "How is the export delivered?", "options": [in_page, by_email]}
    await manager.request("POST", f"{session}/questions", question)

    print("Round 1 is blind.")
    await design_agent.opine(
        "delivery",
        in_page,
        confidence=0.8,
        rationale="Waiting for an email does not feel instant.",
        evidence=[requirement.cite("The export must feel instant.")],
    )
    seen = await build_agent.question("delivery")
    print(f"  {len(seen['answered'])} opinion is in. The engineer's agent can read {len(seen['opinions'])}.")
    await build_agent.opine(
        "delivery",
        by_email,
        confidence=0.8,
        rationale="A year of invoices is slow to render.",
        evidence=[load_test.cite("A year of invoices takes 40 s to render.")],
    )

    print("Round 2: the engineer's scripted agent objects to the first option, with evidence.")
    await build_agent.opine(
        "delivery",
        by_email,
        confidence=0.9,
        rationale="A download in the page would be cut off before it finishes.",
        evidence=[load_test.cite(LOAD_TEST)],
        rebuts=["design-agent"],
    )
    await design_agent.request("POST", manager.path("questions", "delivery", "stand"), {})
    print("Round 3: neither moves.")
    for agent in (design_agent, build_agent):
        await agent.request("POST", manager.path("questions", "delivery", "stand"), {})

    (dispute,) = await mediator.work()
    print(f"The scripted mediator hears {len(dispute['sides'])} sides, and cannot settle it.")
    await mediator.request(
        "PUT",
        mediator.path("questions", "delivery", "mediation"),
        {
            "answer": None,
            "rationale": "Both quotes hold. Whether the requirement or the gateway gives way is a priority.",
            "evidence": [
                requirement.cite("must feel instant"),
                load_test.cite("drops any request after 30 s"),
            ],
        },
    )

    (escalation,) = (await manager.request("GET", "/v1/escalations"))["escalations"]
    print(f"It reaches the manager: {escalation['reason']}")
    for side in escalation["sides"]:
        print(f'  {side["answer"]} ({side["speaker"]}): {side["reason"]} "{side["evidence"][0]["quote"]}"')
    print(f"  What would change it: {escalation['would_change']}")
    ruling = {"answer": by_email, "reason": "An export that fails is worse than one that takes a minute."}
    await manager.request("POST", f"/v1/escalations/{escalation['id']}/ruling", ruling)

    print("The manager rules. This is the record:\n")
    async with manager.stream("GET", f"{session}/record/page", params={"format": "markdown"}) as record:
        print(await record.text())


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = Options(data=Path(folder), port=0, agents=False)
        async with running(options) as node, AsyncClient(node.url, node.admin_token) as admin:
            await review(admin)


if __name__ == "__main__":
    asyncio.run(main())
