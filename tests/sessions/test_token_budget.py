"""A session's budget of tokens binds model calls before they are made."""

from support.sessions import convene, opponents, question


async def test_calls_under_way_cannot_pass_a_session_s_budget(team):
    pro, con = await opponents(team)
    await convene(team.ana, tokens=1000, questions=[question("q", panel=["pro", "con"])])

    def reserve(agent, tokens):
        call = {"model": "any", "task": "s", "input_tokens": tokens, "output_tokens": 100}
        return agent.call("POST", "S/models/calls", call)

    first = await reserve(pro, 500)
    assert (await reserve(con, 500)).refusal == (429, "budget_held")
    await pro.put(f"S/models/calls/{first.json['id']}", {"tokens": [500, 50]})
    refused = await reserve(con, 500)
    assert refused.refusal == (402, "model_over_budget") and "session s" in refused.json["detail"]

    # The same 550 when they are reported are not counted twice, and what is reported beyond them counts.
    assert (await pro.opine("q", "yes", tokens=700)).status == 200
    assert (await reserve(con, 201)).status == 402
    assert (await reserve(con, 200)).status == 200
