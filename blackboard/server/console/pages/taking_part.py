"""What a person does in a session: giving opinions and ideas, inviting, and moving it on."""

from aiohttp import web

from blackboard.errors import Problem
from blackboard.server.console.visit import Visit, page
from blackboard.server.console.words import anchor


@page("POST /sessions/{space}/{id}/opinions")
async def give_opinion(visit: Visit, space: str, id: str) -> web.Response:
    asked = await visit.do("questions.get", space=space, id=visit.field("question", exact=True))
    body = {
        "answer": visit.answer(asked.options),
        "confidence": visit.number("confidence"),
        "rationale": visit.field("rationale"),
    }
    if visit.field("reopen"):
        await visit.do("questions.reopen", {"reason": body["rationale"]}, space=space, id=asked.id)
    recorded = await visit.do("opinions.give", body, space=space, id=asked.id)
    address = f"{visit.url('sessions', space, id)}#{anchor(asked.id)}"
    return visit.go(address, recorded.notice or "Your opinion is in.")


@page("POST /sessions/{space}/{id}/{act}")
async def act_in_session(visit: Visit, space: str, id: str, act: str) -> web.Response:
    async def do(operation: str, body: object = None, **more: object) -> None:
        await visit.once(operation, body, space=space, id=id, **more)

    notice = ""
    match act:
        case "propose":
            await do("ideas.propose", {"text": visit.field("text")})
        case "score":
            body = {"score": visit.number("score"), "comment": visit.field("comment")}
            await do("ideas.criticise", body, idea=visit.field("idea"))
        case "done":
            await do("ideas.done", {"stage": visit.field("stage")})
        case "join":
            await do("sessions.join", {"in_person": True})
        case "invite":
            person = visit.field("person")
            await visit.maybe("members.add", space=space, person=person)
            await do("sessions.invite", {"people": [person]})
            notice = f"{person} may now take part. Send them this page's address."
        case "proceed" | "close":
            await do(f"sessions.{act}")
        case _:
            raise Problem(404, "no_such_page", "There is no such page.")
    return visit.go(visit.url("sessions", space, id), notice)
