"""The console over plain HTTP, as a browser without scripts would use it."""

import re

from support.api import Reply
from yarl import URL


class Visitor:
    """Holds the cookie of one sign-in. Paths are those under /console/."""

    def __init__(self, session, url, cookie=""):
        self.session, self.url, self.cookie = session, url, cookie

    @classmethod
    async def of(cls, person):
        visitor = cls(person.session, person.url)
        await visitor.get((await person.post("/v1/logins"))["url"].partition("/console/")[2])
        return visitor

    async def call(self, method, path, data=None, **headers):
        url = URL(f"{self.url}/console/{path}", encoded=True)
        headers = {"Cookie": self.cookie} | {name.replace("_", "-"): value for name, value in headers.items()}
        async with self.session.request(
            method, url, data=data, headers=headers, allow_redirects=False
        ) as response:
            for cookie in response.headers.getall("Set-Cookie", ()):
                if "-notice=" not in cookie:
                    self.cookie = cookie.partition(";")[0]
            return Reply(response.status, response.headers, await response.read())

    async def get(self, path):
        return await self.call("GET", path)

    async def html(self, path):
        reply = await self.get(path)
        assert reply.status == 200, reply.body
        return reply.body.decode()

    async def csrf(self):
        return re.search(r'name="csrf" value="(\w+)"', await self.html("people"))[1]

    async def post(self, path, **fields):
        return await self.call("POST", path, {"csrf": await self.csrf(), **fields}, Console_Script="acting")


async def dispute(team, id="q", **more):
    """A question on which two agents of ana's disagree. Gives its escalation's id."""
    agents = [await team.ana.add_agent(name) for name in ("red", "blue")]
    await team.ana.ask(id, ["red", "blue"], **more)
    for agent, answer in zip(agents, ("yes", "no"), strict=True):
        await agent.opine(id, answer)
    return (await team.ana.get(f"S/questions/{id}"))["escalation"]
