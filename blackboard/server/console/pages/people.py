"""People, invitations, and the tokens of one's agents."""

from aiohttp import web

from blackboard.server.console.visit import Visit, page


@page("GET /people")
async def people(visit: Visit) -> web.Response:
    caller, spaces = visit.caller, (await visit.do("spaces.list")).spaces
    tokens = [token for token in (await visit.do("tokens.list")).tokens if token.agent]
    return await visit.show(
        "people.html",
        people=(await visit.do("users.list")).users,
        spaces=[space.name for space in spaces],
        owned=[space.name for space in spaces if visit.acts_as(space.owner)],
        tokens=sorted(tokens, key=lambda token: (token.expires_at is not None, token.person != caller.actor)),
        invitations=(await visit.do("invitations.list")).invitations if caller.admin else [],
    )


@page("POST /people/invitations")
async def invite(visit: Visit) -> web.Response:
    name, space = visit.field("name"), visit.field("space")
    body = {"name": name, "spaces": [space] if space else [], "recover": bool(visit.field("recover"))}
    link = await visit.do("invitations.create", body)
    return await visit.fragment("link.html", link=link, label=f"Send this to {name}")


@page("POST /people/invitations/{id}/withdrawal")
async def withdraw(visit: Visit, id: str) -> web.Response:
    await visit.do("invitations.withdraw", id=id)
    return visit.go(visit.url("people"), "That invitation no longer works.")


@page("POST /people/members")
async def add_member(visit: Visit) -> web.Response:
    name, space = visit.field("name"), visit.field("space")
    await visit.do("members.add", space=space, person=name)
    return visit.go(visit.url("people"), f"{name} is now in {space}.")


@page("POST /people/logins")
async def another_device(visit: Visit) -> web.Response:
    link = await visit.do("logins.create")
    return await visit.fragment("link.html", link=link, label="Open this on your other device")


@page("POST /people/tokens/{id}/revocation")
async def revoke(visit: Visit, id: str) -> web.Response:
    await visit.do("tokens.revoke", id=id)
    return visit.go(visit.url("people"), "That token is revoked.")
