"""Every page and form of the console, as a browser without scripts asks for them."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from aiohttp import FormData
from support.console import Visitor

from benchmarks.wide.board import DEEP, SPARE_TRACE, TRACE, Crowd, Job


def pages(crowd: Crowd, visitor: Visitor, admin: Visitor) -> Iterator[Job]:
    yield Job("GET /rules/evidence", partial(admin.html, "rules/evidence"), repeatable=True)
    plain = "inbox", "sessions", "tasks", "board", "overview", "rules", "people"
    for name, address, case in (
        *((name, name, "") for name in plain),
        ("board", f"board?space=team&prefix={DEEP}", "deep keys"),
        ("board", "board?space=team&prefix=large/", "64 KB values"),
        ("entry", "entry?space=team&key=large/1", "64 KB value"),
        ("entry", "entry?space=team&key=long", "long history"),
        ("entry", "entry?space=team&key=reviews/big/v1", "large document"),
        ("changes", 'changes?cursor=0&watch=[{"space":"*","prefix":""}]', ""),
        ("memory", "memory?space=team&query=links", ""),
        ("traces/{id}", f"traces/{TRACE}", "long trace"),
        ("inbox/{id}", f"inbox/{crowd.scene.escalation}", ""),
        ("sessions/{space}/{id}", "sessions/team/long", "long session"),
        ("sessions/{space}/{id}", "sessions/team/crowded", "large panel"),
        ("sessions/{space}/{id}", "sessions/team/ideas", "many ideas"),
        ("sessions/{space}/{id}", "sessions/team/big.1", "large document"),
        ("sessions/{space}/{id}/record", "sessions/team/long/record", "long session"),
        ("tasks/{space}/{id}", f"tasks/team/{crowd.task}", "long task"),
    ):
        yield Job(f"GET /{name}", partial(visitor.html, address), case, repeatable=True)


def forms(crowd: Crowd, visitor: Visitor, admin: Visitor, tokens: dict[Visitor, str]) -> Iterator[Job]:
    """``tokens`` go with each visitor's forms. Later steps take what earlier answers showed from ``seen``."""
    guest, vault = Visitor(visitor.session, visitor.url), crowd.world.scenes["vault"]
    seen = {"secret": ""}

    async def send(who: Visitor, method: str, address: str, fields: dict[str, Any]) -> None:
        form = FormData({"csrf": tokens.get(who, "")})
        for name, value in fields.items():
            form.add_field(name, value, filename="by-form.md" if name == "file" else None)
        reply = await who.call(method, address, form if method == "POST" else None)
        if reply.status >= 400:
            raise RuntimeError(reply.body.decode().partition("<h1")[2])
        if found := re.search(r'(?:/join/|/enter/|name="shown" value=")([\w-]+)', reply.body.decode()):
            seen["secret"] = found[1]

    def step(who: Visitor, route: str, *parts: str, **fields: Any) -> Job:
        method, path = route.split(" /")
        address = re.sub(r"{\w+}", "{}", path).format(*parts)
        return Job(route, partial(send, who, method, address, fields))

    draft = {"text": "quorum: 0.6", "space": "team"}
    yield step(visitor, "POST /entry/confirmation", space="team", key="large/1", version="1")
    yield step(visitor, "POST /inbox/{id}", crowd.escalation, option="0")
    yield step(visitor, "POST /reviews", space="team", file=crowd.document.encode())
    yield step(visitor, "POST /brainstorms", space="team", topic="Names")
    yield step(visitor, "POST /sessions/{space}/{id}/{act}", "team", "ideas", "join")
    yield step(visitor, "POST /sessions/{space}/{id}/{act}", "team", "ideas", "propose", text="Walrus")
    yield step(visitor, "POST /sessions/{space}/{id}/{act}", "team", "crowded", "join")
    said = {"question": "crowded.0", "option": "0", "confidence": "0.9", "rationale": "Ready.", "reopen": "1"}
    yield step(visitor, "POST /sessions/{space}/{id}/opinions", "team", "crowded", **said)
    yield step(visitor, "POST /tasks", space="team", goal="Plan it")
    yield step(visitor, "POST /tasks/{space}/{id}/cancel", "team", crowd.task)
    yield step(visitor, "POST /tasks/{space}/{id}/retry", "team", crowd.task)
    yield step(visitor, "POST /traces/{id}/preview", SPARE_TRACE)
    yield step(visitor, "POST /traces/{id}/rollback", SPARE_TRACE, shown=seen["secret"])
    for route in ("POST /rules/check", "POST /rules/replay", "POST /rules"):
        yield step(admin, route, **draft)
    yield step(visitor, "POST /people/tokens/{id}/revocation", crowd.agents[-1].token_id)
    yield step(admin, "POST /people/invitations/{id}/withdrawal", vault.unwanted)
    yield step(admin, "POST /people/invitations", name="newcomer")
    yield step(guest, "GET /join/{secret}", seen["secret"])
    yield step(guest, "POST /join/{secret}", seen["secret"])
    yield step(visitor, "POST /people/members", name="newcomer", space="team")
    yield step(visitor, "POST /people/logins")
    yield step(guest, "GET /enter/{secret}", seen["secret"])
    yield step(guest, "POST /sign-in", token=crowd.ana.token)
    yield step(visitor, "POST /sign-out")
