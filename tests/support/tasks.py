"""Short ways to submit tasks, take their steps and rule on them, over plain HTTP."""


def step(id, capability="work", *needs, **more):
    return {"id": id, "capability": capability, "needs": list(needs), **more}


async def submit(person, *steps, **more):
    return (await person.post("S/tasks", {"goal": "Compare prices", "steps": list(steps), **more}))["id"]


async def worker(person, name, **capabilities):
    return await person.add_agent(name, capabilities=capabilities or {"work": 0.9})


async def take(agent, wait=0, **more):
    return await agent.post("S/steps/take", {"wait": wait, **more})


async def ack(agent, taken, result=None):
    return await agent.call("POST", f"/v1/leases/{taken['lease']}/ack", {"result": result})


async def fail(agent, taken, error="It broke."):
    await agent.post(f"/v1/leases/{taken['lease']}/release", {"error": error})


async def do(agent, result=None, wait=60):
    """Take a step and finish it."""
    taken = await take(agent, wait)
    assert (await ack(agent, taken, result)).status == 200
    return taken


async def steps_of(person, id):
    return {step["id"]: step for step in (await person.get(f"S/tasks/{id}"))["steps"]}


async def states(person, id):
    return {id: step["state"] for id, step in (await steps_of(person, id)).items()}


async def state(person, id, wait=0):
    return (await person.get(f"S/tasks/{id}/progress", wait=wait))["state"]


async def inbox(person, wait=0):
    return (await person.get("/v1/escalations", wait=wait))["escalations"]


async def rule(person, escalation, answer, reason=""):
    body = {"answer": answer, "reason": reason}
    return await person.call("POST", f"/v1/escalations/{escalation['id']}/ruling", body)


async def rule_on_only(person, answer, reason=""):
    (escalation,) = await inbox(person, wait=60)
    assert (await rule(person, escalation, answer, reason)).status == 200
    return escalation
