"""The example team. Its agents follow the script in team.yaml, through the same calls as any client."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from blackboard.arbiter import Layer
from blackboard.client import AsyncClient, Problem
from blackboard.server.node import Node, Options
from blackboard.server.running import running
from blackboard.settings import Settings

Json = dict[str, Any]

SPACE = "invoice-exports"
_PAST = "last-quarter"
_DOCUMENT = "designs/invoice-exports"
_FOLDER = Path(__file__).parent


@asynccontextmanager
async def example_board(
    data: Path, *, port: int = 0, agents: bool = True
) -> AsyncIterator[tuple[Node, AsyncClient]]:
    """A running server with the team at work on it, and a client for its admin."""
    script = YAML(typ="safe").load(_FOLDER / "team.yaml")
    options = Options(
        data=data,
        port=port,
        rules=Layer("example.yaml", script["rules"]),
        agents=agents,
        example=True,
        settings=Settings(space_opinions_per_minute=1000),
    )
    async with running(options) as node, AsyncClient(node.url, node.admin_token, space=SPACE) as admin:
        team = Team(admin, script)
        await team.gather()
        await team.look_back()
        await team.argue()
        await team.brainstorm()
        await team.keep_house()
        workers = [node.spawn(team.work(name)) for name in script["agents"]]
        await team.call("admin", "POST tasks", script["task"])
        try:
            yield node, admin
        finally:
            for worker in workers:
                worker.cancel()


class Team:
    def __init__(self, admin: AsyncClient, script: Json) -> None:
        self.script = script
        self.clients = {"admin": admin}

    async def call(self, who: str, route: str, body: object = None, space: str = SPACE) -> Any:
        method, path = route.split()
        path = path if path.startswith("/") else f"/v1/spaces/{space}/{path}"
        return await self.clients[who].request(method, path, body or {})

    async def gather(self) -> None:
        admin, agents = self.clients["admin"], self.script["agents"]
        for name in self.script["people"]:
            own = [agent for agent in agents if agents[agent]["person"] == name]
            added = await self.call("admin", "POST /v1/users", {"name": name, "agents": own})
            self.clients[name] = admin.using(token=added["token"])
        for space in (SPACE, _PAST):
            await self.call("admin", "POST /v1/spaces", {"name": space, "members": self.script["people"]})
        for name, agent in agents.items():
            grant = {
                "agent": name,
                "spaces": [SPACE, _PAST],
                "capabilities": dict.fromkeys(agent["can"], 0.9),
            }
            issued = await self.call(agent["person"], "POST /v1/tokens", grant)
            self.clients[name] = admin.using(token=issued["token"])
        document = {
            "name": "Scheduled invoice exports",
            "format": "markdown",
            "text": self.script["document"],
        }
        await self.clients["ana"].put(_DOCUMENT, document)

    async def look_back(self) -> None:
        """Past questions and rulings, for the rules page to replay and learn from."""
        await self.clients["ana"].using(space=_PAST).put("backlog", "Last quarter's change requests.")
        numbers = range(1, self.script["past"]["questions"] + 1)
        truths = dict(await asyncio.gather(*map(self._decide_change, numbers)))
        inbox = await self.clients["ana"].request("GET", "/v1/escalations", params={"brief": "true"})
        await asyncio.gather(
            *(
                self.call(
                    "ana", f"POST /v1/escalations/{each['id']}/ruling", {"answer": truths[each["question"]]}
                )
                for each in inbox["escalations"]
            )
        )

    async def _decide_change(self, number: int) -> tuple[str, str]:
        """Gives the question's id and its right answer."""
        chance, skills = random.Random(number), self.script["past"]["skill"]
        id, options = f"change-{number}", ["accept", "decline"]
        right, wrong = chance.sample(options, 2)
        question = {"id": id, "text": f"Accept change request {number}?", "options": options}
        await self.call("ana", "POST questions", question | {"panel": [*skills]}, _PAST)
        for agent, skill in skills.items():
            sure = round(chance.triangular(0.5, 1, 0.95), 2)
            answer = right if chance.random() < 0.5 + skill * (sure - 0.5) else wrong
            opinion = {"answer": answer, "confidence": sure, "evidence": [{"key": "backlog", "version": 1}]}
            await self.call(agent, f"PUT questions/{id}/opinion", opinion, _PAST)
        return id, right

    async def argue(self) -> None:
        session = self.script["session"]
        questions = [
            {"panel": [*each["rounds"][0]], **{name: each[name] for name in each if name != "rounds"}}
            for each in session["questions"]
        ]
        about = [{"key": _DOCUMENT, "version": 1}]
        await self.call("admin", "POST sessions", session | {"questions": questions, "about": about})
        for question in session["questions"]:
            path = f"questions/{question['id']}"
            for said in question["rounds"]:
                for agent in question["rounds"][0]:
                    if agent not in said:
                        await self.call(agent, f"POST {path}/stand")
                        continue
                    answer, confidence, rationale, quote = said[agent]
                    opinion = {"answer": answer, "confidence": confidence, "rationale": rationale}
                    await self.call(
                        agent, f"PUT {path}/opinion", opinion | {"evidence": [about[0] | {"quote": quote}]}
                    )

    async def brainstorm(self) -> None:
        topic, ideas = self.script["brainstorm"]["topic"], self.script["brainstorm"]["ideas"]
        opening = {"id": "first-export", "kind": "brainstorm", "topic": topic, "panel": ["admin"]}
        await self.call("admin", "POST sessions", opening | {"participants": self.script["people"]})
        for who, text, critic, score, comment in ideas:
            idea = await self.call(who, "POST sessions/first-export/ideas", {"text": text})
            critique = {"score": score, "comment": comment}
            await self.call(critic, f"PUT sessions/first-export/ideas/{idea['id']}/critique", critique)

    async def keep_house(self) -> None:
        """Entries with a history, memories, a message, and the tokens that real agents would have used."""
        for who, key, value in self.script["entries"]:
            await self.clients[who].put(key, value, version="*")
        for who, text in self.script["memories"]:
            await self.call(who, "POST memory", {"text": text, "tier": "project"})
        sent = await self.call("backend", "POST messages", self.script["message"])
        await self.call(
            self.script["message"]["recipient"],
            "POST messages",
            {"type": "task_result", "parent": sent["id"]},
        )
        for name, agent in self.script["agents"].items():
            used = {"input_tokens": agent["tokens"], "output_tokens": agent["tokens"] // 8}
            asked = {"kind": "review", "model": "example", "local": True, "seconds": 60}
            reserved = await self.call(name, "POST models/calls", asked | used)
            await self.call(name, f"PUT models/calls/{reserved['id']}", {"tokens": [*used.values()]})

    async def work(self, agent: str) -> None:
        """Take steps for as long as the server runs, slowly enough to be watched."""
        while True:
            try:
                if taken := await self.call(agent, "POST steps/take", {"wait": 20}):
                    await asyncio.sleep(self.script["pauses"].get(taken["step"], 0))
                    result = self.script["results"].get(taken["step"], "An example agent did nothing here.")
                    await self.call(agent, f"POST /v1/leases/{taken['lease']}/ack", {"result": result})
            except Problem as problem:
                # The visitor may have cancelled the task, or revoked the agent's token.
                if problem.status == 401:
                    return
                if problem.status != 409:
                    raise
