"""Links, cookies, invitations and the guards on forms."""

import pytest
from support.api import Team
from support.console import Visitor, dispute
from support.servers import eventually


def path_of(link):
    return link["url"].partition("/console/")[2]


async def test_a_link_opens_the_inbox_once(http, team):
    link, first, second = (
        path_of(await team.ana.post("/v1/logins")),
        *(Visitor(http, team.ana.url) for _ in "ab"),
    )
    await second.call("HEAD", link)
    reply = await first.get(link)
    assert (reply.status, reply.headers["Location"]) == (303, "/console/inbox")
    assert {"HttpOnly", "SameSite=Lax", "Path=/console"} <= set(reply.headers["Set-Cookie"].split("; "))
    assert "Nothing waits for you" in await first.html("inbox")
    assert [(await second.get(path)).status for path in (link, "inbox")] == [401, 401]


async def test_no_secret_is_kept_on_the_board(server, team):
    links = [await team.ana.post("/v1/logins"), await team.admin.post("/v1/invitations", {"name": "cy"})]
    secrets = [link["url"].rpartition("/")[2] for link in links]
    secrets.append((await Visitor.of(team.ana)).cookie.partition("=")[2])
    board = server.node.board
    stored = repr([*(await board.store.log(0, 1000, 2**24)).events, *[row async for row in board.rows("")]])
    assert "sign-in/" in stored and not [secret for secret in secrets if secret in stored]


async def test_links_sign_ins_and_invitations_expire(http, start):
    server = await start(login_seconds=0.001, invitation_seconds=0.001, sign_in_seconds=0.001)
    stranger = Visitor(http, server.url)
    login = path_of(await server.admin.post("/v1/logins"))
    invitation = path_of(await server.admin.post("/v1/invitations", {"name": "cy"}))
    assert (await stranger.call("POST", "sign-in", {"token": server.admin.token})).status == 303
    then = server.node.board.now
    await eventually(lambda: server.node.board.now > then + 0.001)
    assert [(await stranger.get(path)).status for path in (login, invitation, "inbox")] == [401, 404, 401]


async def test_revoking_a_token_ends_its_sign_ins_and_links(http, team):
    ana, link = await Visitor.of(team.ana), path_of(await team.ana.post("/v1/logins"))
    await team.admin.post("/v1/users/ana/token")
    assert [(await ana.get(path)).status for path in ("inbox", link)] == [401, 401]


async def test_signing_out_ends_the_sign_in_and_not_only_the_cookie(http, team):
    ana = await Visitor.of(team.ana)
    copy = Visitor(http, ana.url, ana.cookie)
    await ana.post("sign-out")
    assert (await copy.get("inbox")).status == 401


async def test_agents_do_not_sign_in_and_cookies_do_not_open_the_api(http, team):
    agent, ana = await team.ana.add_agent("red"), await Visitor.of(team.ana)
    assert (await agent.call("POST", "/v1/logins")).refusal == (403, "person_only")
    assert (await Visitor(http, ana.url).call("POST", "sign-in", {"token": agent.token})).status == 403
    async with http.get(f"{ana.url}/v1/me", headers={"Cookie": ana.cookie}) as response:
        assert response.status == 401


@pytest.mark.parametrize(("page", "goes"), [("/tasks", "/tasks"), ("x\r\ny", "/inbox"), ("//x", "//x")])
async def test_a_token_signs_in_and_goes_on_only_to_a_page_of_the_console(http, team, page, goes):
    reply = await Visitor(http, team.ana.url).call("POST", "sign-in", {"token": team.ana.token, "page": page})
    assert reply.headers["Location"] == f"/console{goes}"


async def test_a_form_from_elsewhere_does_nothing(team):
    id, ana, bo = await dispute(team), await Visitor.of(team.ana), await Visitor.of(team.bo)
    right = {"option": "0", "csrf": await ana.csrf()}
    for fields, headers in [
        ({"option": "0"}, {}),
        (right | {"csrf": await bo.csrf()}, {}),
        (right, {"Origin": "null"}),
        (right, {"Sec_Fetch_Site": "same-site"}),
    ]:
        assert (await ana.call("POST", f"inbox/{id}", fields, **headers)).status == 403
    assert (await team.ana.get(f"/v1/escalations/{id}"))["state"] == "open"
    assert (await ana.call("POST", f"inbox/{id}", right, Origin=ana.url)).status == 303


async def test_behind_https_links_use_the_public_address_and_cookies_are_secure(http, server):
    server.options.public_url = "https://board.example/"
    link = await server.admin.post("/v1/logins")
    assert link["url"].startswith("https://board.example/console/enter/")
    reply = await Visitor(http, server.url).get(path_of(link))
    assert "Secure" in reply.headers["Set-Cookie"]
    policy = reply.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


async def test_an_invitation_outlasts_previews_and_is_used_once(http, team):
    link = path_of(await team.admin.post("/v1/invitations", {"name": "cy", "spaces": ["team"]}))
    cy = Visitor(http, team.ana.url)
    assert [(await cy.call(method, link)).status for method in ("HEAD", "GET", "GET")] == [200] * 3
    assert "cy" not in [person["name"] for person in (await team.admin.get("/v1/users"))["users"]]
    assert b"Welcome, cy" in (await cy.call("POST", link)).body
    assert "We plan to ship" in await cy.html("board")
    assert (await cy.call("POST", link)).status == 404


async def test_only_the_admin_invites_and_never_as_someone_else_by_mistake(http, server):
    team = await Team.gather(server.admin)
    assert (await team.ana.call("POST", "/v1/invitations", {"name": "cy"})).refusal == (403, "admin_only")
    assert (await team.admin.call("POST", "/v1/invitations", {"name": "bo"})).refusal == (409, "name_taken")
    links = [await team.admin.post("/v1/invitations", {"name": "bo", "recover": True}) for _ in "ab"]
    withdrawn = (await team.admin.get("/v1/invitations"))["invitations"][0]
    await team.admin.delete(f"/v1/invitations/{withdrawn['id']}")
    await team.bo.get("/v1/me")
    bo = Visitor(http, server.url)
    assert [(await bo.call("POST", path_of(link))).status for link in links] == [404, 200]
    assert (await team.bo.call("GET", "/v1/me")).status == 401


async def test_an_invitation_ends_with_the_token_that_made_it(http, server):
    link = path_of(await server.admin.post("/v1/invitations", {"name": "cy"}))
    server.options.admin_token = "another-admin-token"
    await server.restart()
    assert (await Visitor(http, server.url).call("POST", link)).status == 404
