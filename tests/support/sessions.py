"""Short ways to convene a session and to look at it."""


def question(id, **more):
    return {"id": id, "text": "Ship it?", "options": ["yes", "no"], **more}


async def convene(owner, *questions, **more):
    body = {"id": "s", "topic": "The launch", "questions": [question(id) for id in questions], **more}
    return await owner.post("S/sessions", body)


async def state_of(api, path):
    return (await api.get(f"S/{path}"))["state"]


async def inbox_of(person, **query):
    return (await person.get("/v1/escalations", **query))["escalations"]


async def work_of(agent, **query):
    return (await agent.get("/v1/work", **query))["work"]


async def rule(person, answer, reason=""):
    """On the one thing in their inbox."""
    (escalation,) = await inbox_of(person)
    await person.post(f"/v1/escalations/{escalation['id']}/ruling", {"answer": answer, "reason": reason})
    return escalation


async def opponents(team):
    """Two agents of equal weight."""
    return await team.ana.add_agent("pro"), await team.bo.add_agent("con")


def cite(key, quote=None, version=1):
    return [{"key": key, "version": version, "quote": quote}]
