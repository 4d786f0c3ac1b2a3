"""The tools of a person's own agent. All of them work through the board, on the agent's own rights."""

from typing import Any

from blackboard.agents import Agent, Job, Problem, tool

_LISTED = 100
_REPLY_SECONDS = 120


def _open_to_all(key: str) -> str:
    """The agent may read its person's private memory and messages, and its model could be talked into it."""
    if key.startswith("_") and not key.startswith(("_tasks/", "_questions/")):
        raise Problem(
            403, "reserved_key", "Of the keys that start with _, only tasks and questions are open."
        )
    return key


class Toolkit(Agent):
    @tool()
    async def read_entry(self, job: Job, key: str, version: int | None = None) -> Any:
        """Read an entry of the board, such as a document or the result of an earlier step."""
        entry = await job.board.get(_open_to_all(key), version=version)
        return {"version": entry.version, "value": entry.value}

    @tool()
    async def list_entries(self, job: Job, prefix: str = "") -> list[str]:
        """List the keys on the board that start with a prefix."""
        return [entry.key for entry in (await job.board.page(_open_to_all(prefix), limit=_LISTED)).entries]

    @tool()
    async def write_entry(self, job: Job, key: str, text: str, version: int | None = None) -> int:
        """Write text that the whole space can read. To replace an entry, give the version you read."""
        return (await job.board.put(key, text, version=version)).version

    @tool(timeout=30)
    async def search_memory(self, job: Job, query: str) -> list[str]:
        """Search what the team has remembered."""
        return await recall(job, query, private=False)

    @tool()
    async def list_agents(self, job: Job) -> list[dict[str, Any]]:
        """List the other agents here, whom each speaks for, and what each can do."""
        agents = (await job.board.request("GET", job.board.path("registry")))["agents"]
        shown = ("agent", "person", "role", "capabilities", "status")
        return [{name: agent[name] for name in shown} for agent in agents if agent["agent"] != self.name]

    @tool(timeout=_REPLY_SECONDS + 5)
    async def ask_agent(self, job: Job, agent: str, request: str) -> Any:
        """Ask another agent for something, and wait for its reply."""
        return (await job.board.call(agent, request, wait=_REPLY_SECONDS)).payload


async def recall(job: Job, query: str, *, private: bool) -> list[str]:
    body = {"query": query[:2000], "limit": 5, "tiers": None if private else ["project", "global"], "wait": 5}
    found = await job.board.request("POST", job.board.path("memory", "search"), body)
    return [item["text"] for item in found["results"]]
