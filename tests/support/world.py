"""A board full of marked secrets, and the callers who must not learn them.

The spaces ``team`` and ``vault`` hold the same things, all Ana's. Each secret is a text that no request
holds, so wherever it turns up, the server gave it away.
"""

import hashlib
from types import SimpleNamespace

from support.api import Api

RULES = "domains: {money: {owner: ana}}"
WORD = "walrus"
"""Stands beside every secret, so that a search can ask for one without naming it."""
TRACE = "ab" * 16
"""Everything is written in this trace."""
PLUGIN = {
    "name": "panel",
    "version": "1",
    "state": "running",
    "agents": [
        {
            "name": name,
            "domains": ["*"],
            "kinds": ["question"],
            "settings_schema": {"properties": {"key": {"type": "string"}}},
        }
        for name in ("first", "second")
    ],
}
HOST = {"host": "elsewhere", "plugins": [PLUGIN]}

SHARED = ("entry", "file", "tuple", "question", "idea", "task", "memory", "document")
NARROW = ("sealed", "message", "attachment", "approval", "note", "paragraph")


def marker(kind, space):
    return f"{kind}_secret_of_{space}"


class Traced(Api):
    """A token's calls in one space, and in the world's trace."""

    def __init__(self, api, space):
        super().__init__(api.session, api.url, api.token, api.name, api.token_id)
        self.space = space

    async def call(self, method, path, *body, headers=None, **query):
        path = f"/v1/spaces/{self.space}/{path[2:]}" if path.startswith("S/") else path
        headers = {"traceparent": f"00-{TRACE}-{'1' * 16}-01"} | (headers or {})
        return await super().call(method, path, *body, headers=headers, **query)


def cite(key="brief", quote=None):
    return [{"key": key, "version": 1, "quote": quote}]


def opinion(answer="yes", rationale="Because.", **cited):
    return {"answer": answer, "confidence": 0.9, "rationale": rationale, "evidence": cite(**cited)}


def question(id, *panel, **more):
    return {"id": id, "text": "Ship it?", "options": ["yes", "no"], "panel": panel, **more}


class World:
    """``callers`` are by name, ``secrets`` are texts by name, and ``scenes`` hold each space's ids."""

    def __init__(self, receiver):
        self.url = receiver.url
        """Where webhooks and notices go."""
        self.callers, self.secrets, self.scenes = {}, {}, {}

    async def build(self, admin):
        await self._people(admin)
        await self._connections(admin)
        for space in ("team", "vault"):
            self.secrets |= {f"{kind} in {space}": marker(kind, space) for kind in (*SHARED, *NARROW)}
            self.scenes[space] = await Scene(self, space).build()
        for name, caller in self.callers.items():
            if caller.token:
                self.secrets[f"token of {name}"] = caller.token
                self.secrets[f"token's hash of {name}"] = hashlib.sha256(caller.token.encode()).hexdigest()
        return self

    async def _people(self, admin):
        callers, both = self.callers, ("team", "vault")
        callers |= {"admin": admin, "nobody": Api(admin.session, admin.url, None)}
        for name in ("ana", "bo", "cy", "outsider", "former"):
            callers[name] = await admin.add_user(name, ["mediator"] if name == "ana" else [])
        ana, bo = callers["ana"], callers["bo"]
        await ana.post("/v1/spaces", {"name": "team", "members": ["bo", "cy", "former"]})
        await ana.post("/v1/spaces", {"name": "vault", "members": ["cy"]})
        await callers["outsider"].post("/v1/spaces", {"name": "abroad"})

        callers["speaker"] = await ana.add_agent("speaker", both, capabilities={"work": 0.9})
        callers["mediator"] = await ana.add_agent("mediator", both)
        callers["listener"] = await callers["cy"].add_agent("listener", both)
        await ana.put("/v1/agents/speaker/people/bo", {})
        callers["bo's agent"] = await bo.add_agent("helper")
        callers["bo's speaker"] = await bo.add_agent("speaker")
        callers["bo's limited speaker"] = await bo.add_agent("speaker", prefixes=["notes/"])
        callers["outsider's agent"] = await callers["outsider"].add_agent("stranger", ["abroad"])
        callers["former's agent"] = await callers["former"].add_agent("leftover")
        callers["sibling"] = await ana.add_agent("sibling")
        callers["limited"] = await ana.add_agent("limited", prefixes=["notes/"])
        callers["write-only"] = await ana.add_agent("write-only", actions=["write"])
        callers["unreading"] = await ana.add_agent(
            "unreading", actions=["write", "take", "ask", "answer", "message"]
        )
        await ana.delete("S/members/former")

        self.orders = await admin.post("/v1/hosts/report", HOST)
        self.secrets["plugin's setting"] = "setting_secret_of_a_plugin"
        await admin.post("/v1/plugins/first/enable", {"settings": {"key": self.secrets["plugin's setting"]}})
        self.secrets["sign-in link"] = (await ana.post("/v1/logins", {}))["url"].rpartition("/")[2]
        invitation = await admin.post("/v1/invitations", {"name": "guest"})
        self.secrets["invitation"] = invitation["url"].rpartition("/")[2]

    async def _connections(self, admin):
        ana, chat = self.callers["ana"], "signing_secret_of_a_chat"
        for address in (self.url, self.channel_url("")):
            await admin.post("/v1/addresses", {"address": address})
        await admin.put("/v1/chats/slack", {"secret": chat})
        self.secrets |= {"chat's secret": chat, "chat code": (await ana.post("/v1/chat-links"))["code"]}
        self.secrets |= {"webhook's path": "path_secret_of_a_webhook", "channel": "path_secret_of_a_channel"}

    def channel_url(self, path):
        return f"{self.url.replace('http', 'json')}/{path}"


class Scene(SimpleNamespace):
    """One space. Its attributes are the ids that requests need."""

    def __init__(self, world, space):
        self.world, self.space = world, space
        self.admin, self.ana, self.speaker, self.listener, self.mediator = (
            Traced(world.callers[name], space) for name in ("admin", "ana", "speaker", "listener", "mediator")
        )

    def secret(self, kind):
        return f"{WORD} {marker(kind, self.space)}"

    async def build(self):
        for part in (self._board, self._panels, self._tasks, self._messages, self._memory, self._spares):
            await part()
        return self

    async def _board(self):
        ana = self.ana
        for key in ("brief", "spare", "notes/open"):
            await ana.put(f"S/entries/{key}", "Nothing to hide.")
        await ana.put("S/entries/plan", self.secret("entry"))
        await ana.put("S/entries/offer", f"Open.\n\ncontext_policy: private\n{self.secret('paragraph')}")
        await ana.put("S/files/report", self.secret("file").encode())
        for _ in range(3):
            await ana.post("S/tuples", {"value": {"job": self.secret("tuple")}})
        self.leases = [(await self.speaker.post("S/tuples/take", {"lease": 600}))["lease"] for _ in range(2)]

    async def _panels(self):
        ana, speaker, listener = self.ana, self.speaker, self.listener
        quoting = opinion(key="plan", quote=self.secret("entry"))
        text = self.secret("question")

        # The limited tokens sit here, in a later round, beside an opinion that quotes what they may not read.
        panel = ["speaker", "listener", *(["limited", "unreading"] if self.space == "team" else [])]
        await ana.post(
            "S/sessions", {"id": "rounds", "topic": "Rounds", "questions": [question("open", *panel)]}
        )
        await speaker.put("S/questions/open/opinion", quoting)
        await listener.put("S/questions/open/opinion", opinion("no"))
        for name in panel[2:]:
            await self.world.callers[name].put("S/questions/open/opinion", {"answer": None})

        session = {"id": "blind", "topic": text, "participants": ["cy"]}
        await speaker.post("S/sessions", session | {"questions": [question("sealed", *panel[:2], text=text)]})
        await speaker.put("S/questions/sealed/opinion", opinion(rationale=self.secret("sealed")))

        for id in ("ruled", "escalated"):
            await speaker.post(
                "S/questions", question(id, "speaker", text=text, risk="spending", domain="money")
            )
            await speaker.put(f"S/questions/{id}/opinion", quoting)
            self.escalation = (await ana.get(f"S/questions/{id}"))["escalation"]
            if id == "ruled":
                await ana.post(f"/v1/escalations/{self.escalation}/ruling", {"answer": "yes"})

        await self.mediator.put("S/mediator", {"seconds": 3600})
        await ana.post("S/questions", question("disputed", "speaker", "listener", text=text))
        await speaker.put("S/questions/disputed/opinion", quoting)
        await listener.put("S/questions/disputed/opinion", opinion("no"))

        await ana.post(
            "S/sessions", {"id": "storm", "kind": "brainstorm", "topic": text, "panel": ["speaker"]}
        )
        await speaker.post("S/sessions/storm/ideas", {"text": self.secret("idea")})
        await ana.post(
            "S/sessions", {"id": "spare", "topic": text, "questions": [question("spare", "speaker")]}
        )

        await self.admin.post("/v1/hosts/report", HOST)
        document = f"# Plan\n\n{self.secret('document')}\n\n<!-- context_policy: private -->\n"
        await ana.post(
            "S/reviews", {"id": "r", "name": "plan.md", "text": document + self.secret("paragraph")}
        )
        concern = {"severity": "minor", "concern": "Unclear.", "quote": self.secret("document")}
        await ana.put("S/reviews/r/concerns", {"document": "reviews/r/v1", "concerns": [concern]})

    async def _tasks(self):
        text = self.secret("task")
        steps = [{"id": id, "capability": "work", "input": text} for id in ("done", "held", "free")]
        steps.append({"id": "risky", "capability": "work", "input": text, "risk": "release"})
        self.task = (await self.speaker.post("S/tasks", {"goal": text, "steps": steps}))["id"]
        done, held = [await self.speaker.post("S/steps/take", {"lease": 600}) for _ in range(2)]
        await self.speaker.post(f"/v1/leases/{done['lease']}/ack", {"result": text})
        self.step_lease = held["lease"]

    async def _messages(self):
        speaker, to = self.speaker, {"recipient": "listener"}
        await speaker.post(
            "S/messages", {"id": "hello", "type": "tool_call", "payload": self.secret("message"), **to}
        )
        self.attachment = await speaker.post("S/attachments", {"value": self.secret("attachment"), **to})
        await speaker.post(
            "S/messages", {"id": "long", "type": "tool_call", "reference": self.attachment, **to}
        )
        approval = await speaker.post(
            "S/messages", {"type": "approval_request", "intent": self.secret("approval")}
        )
        self.approval = approval["escalation"]
        self.grant = (await speaker.post("S/grants", {"reason": "More.", "capabilities": {"more": 1}}))["id"]

    async def _memory(self):
        async def remember(api, kind, tier):
            return (await api.post("S/memory", {"text": self.secret(kind), "tier": tier}))["id"]

        self.memory = await remember(self.ana, "memory", "project")
        self.note = await remember(self.speaker, "note", "private")
        self.proposal = (await self.speaker.post(f"S/memory/{self.note}/promotion", {}))["escalation"]

    async def _spares(self):
        """What requests use up."""
        call = {"model": "local:small", "input_tokens": 1, "output_tokens": 1}
        self.model_call = (await self.speaker.post("S/models/calls", call))["id"]
        world = self.world
        path = world.secrets["webhook's path"]
        hook = await self.ana.post("S/webhooks", {"url": f"{world.url}/{path}", "types": ["never"]})
        receiver = await self.ana.post("S/receivers", {"agent": "incoming"})
        self.webhook, self.receiver = hook["id"], receiver["id"]
        world.secrets[f"webhook's secret in {self.space}"] = hook["secret"]
        world.secrets[f"receiver's secret in {self.space}"] = receiver["secret"]
        channel = {"url": world.channel_url(world.secrets["channel"])}
        self.channel = (await self.ana.post("/v1/channels", channel))["id"]
        self.token = (await self.ana.add_agent("spare", [self.space])).token_id
        invitation = await self.admin.post("/v1/invitations", {"name": f"{self.space}-guest"})
        self.invitation = invitation["url"].rpartition("/")[2]
        await self.admin.post("/v1/invitations", {"name": f"{self.space}-unwanted"})
        self.unwanted = (await self.admin.get("/v1/invitations"))["invitations"][-1]["id"]
