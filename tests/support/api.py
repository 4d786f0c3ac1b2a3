"""Plain HTTP against a server, so that tests see just what an outside client sees."""

import json
from dataclasses import dataclass
from urllib.parse import quote

import aiohttp
from yarl import URL

NO_BODY = object()


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body) if self.body else None

    @property
    def refusal(self):
        return self.status, (self.json or {}).get("code")


def escaped(text):
    return quote(text, safe="")


class Api:
    """One token's calls. A path that starts with ``S/`` is in the space ``team``.

    ``get``, ``post``, ``put`` and ``delete`` assert success and give the JSON; ``call`` gives the Reply.
    """

    def __init__(self, session: aiohttp.ClientSession, url, token, name="admin", token_id=None):
        self.session, self.url, self.token, self.name, self.token_id = session, url, token, name, token_id

    async def call(self, method, path, body=NO_BODY, *, headers=None, **query):
        if path.startswith("S/"):
            path = f"/v1/spaces/team/{path[2:]}"
        if query:
            path += "?" + "&".join(f"{name}={escaped(str(value))}" for name, value in query.items())
        data = None if body is NO_BODY else body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = ({"Authorization": f"Bearer {self.token}"} if self.token else {}) | (headers or {})
        url = URL(self.url + path, encoded=True)
        async with self.session.request(method, url, data=data, headers=headers) as response:
            return Reply(response.status, response.headers, await response.read())

    async def _succeed(self, *arguments, **options):
        reply = await self.call(*arguments, **options)
        assert reply.status < 300, (reply.status, reply.body)
        return reply.json

    async def get(self, path, **options):
        return await self._succeed("GET", path, **options)

    async def post(self, path, body=NO_BODY, **options):
        return await self._succeed("POST", path, body, **options)

    async def put(self, path, body, **options):
        return await self._succeed("PUT", path, body, **options)

    async def delete(self, path, **options):
        return await self._succeed("DELETE", path, **options)

    def at(self, url):
        return Api(self.session, url, self.token, self.name, self.token_id)

    async def add_user(self, name, agents=()):
        added = await self.post("/v1/users", {"name": name, "agents": list(agents)})
        return Api(self.session, self.url, added["token"], name)

    async def add_agent(self, name, spaces=("team",), **limits):
        issued = await self.post("/v1/tokens", {"agent": name, "spaces": list(spaces), **limits})
        return Api(self.session, self.url, issued["token"], name, issued["id"])

    async def all_events(self, prefix="", cursor="0"):
        events = []
        while True:
            page = await self.get("S/events", cursor=cursor, prefix=prefix, wait=0)
            if not page["events"]:
                return events
            events += page["events"]
            cursor = page["cursor"]

    async def ask(self, id, panel, **more):
        shape = {} if more.get("numeric") else {"options": ["yes", "no"]}
        return await self.post("S/questions", {"id": id, "text": "Ship it?", "panel": panel, **shape, **more})

    async def opine(self, id, answer, confidence=0.9, **more):
        """Cites the entry ``brief``, which the ``team`` fixture writes. Gives the Reply."""
        evidence = [{"key": "brief", "version": 1, "quote": "ship on Monday"}]
        body = {"answer": answer, "confidence": confidence, "rationale": "Because.", "evidence": evidence}
        return await self.call("PUT", f"S/questions/{id}/opinion", body | more)


@dataclass
class Team:
    """Two people in the space ``team``, which ``ana`` owns, and an outsider."""

    admin: Api
    ana: Api
    bo: Api
    outsider: Api

    @classmethod
    async def gather(cls, admin):
        ana, bo, outsider = [await admin.add_user(name) for name in ("ana", "bo", "outsider")]
        await ana.post("/v1/spaces", {"name": "team", "members": ["bo"]})
        await ana.put("S/entries/brief", {"text": "We plan to ship on Monday."})
        return cls(admin, ana, bo, outsider)

    async def assigned(self, person, *agents):
        """A new member who holds agents' names that the rules weigh, and those agents."""
        holder = await self.admin.add_user(person, agents)
        await self.ana.put(f"S/members/{person}", {})
        return [await holder.add_agent(name) for name in agents]
