"""The board that ``benchmarks.wide`` works on: the tests' world, and a great deal of everything around it."""

from collections.abc import Awaitable, Callable
from itertools import product
from typing import Any

from msgspec import Struct
from support.api import Api
from support.world import HOST, World, opinion, question

from benchmarks.review import of_size
from benchmarks.wire import gathered

TRACE, SPARE_TRACE = "cd" * 16, "ef" * 16
"""The traces in which deep keys are written."""
DEEP = "/".join(f"level-{depth}" for depth in range(20)) + "/"
LARGE = {"rows": [{"id": n, "name": f"row {n}", "tags": ["a", "b"], "share": n / 7} for n in range(900)]}
"""About 64 KB."""
_ASSISTANT = {"name": "assistant", "settings_schema": {"properties": {"role": {"type": "string"}}}}


class Job(Struct):
    name: str
    """The operation, page, tool, call or command, as its interface lists it."""
    run: Callable[[], Awaitable[object]]
    case: str = ""
    repeatable: bool = False


def plan(size: int) -> list[dict[str, Any]]:
    return [{"id": f"s{n}", "capability": "bulk", "needs": [f"s{n // 2}"] * bool(n)} for n in range(size)]


class Crowd:
    """Every count is a usual one times ``scale``. All is Ana's, and nearly all is in ``team``."""

    agents: list[Api]
    rover: Api
    """An agent in all the other spaces."""
    task: str
    escalation: str

    def __init__(self, world: World, scale: int) -> None:
        self.world, self.scale = world, scale
        self.scene = world.scenes["team"]
        self.admin, self.ana = world.callers["admin"], world.callers["ana"]
        self.document = of_size(95 * scale)

    async def gather(self) -> None:
        for part in (self._people, self._entries, self._sessions, self._tasks, self._texts):
            await part()

    async def report_host(self) -> None:
        """Its agents do nothing, but fill seats. A host that is silent for long is taken to have gone."""
        assistant = {"name": "assistant", "version": "1", "state": "running", "agents": [_ASSISTANT]}
        await self.admin.post("/v1/hosts/report", HOST | {"plugins": [*HOST["plugins"], assistant]})

    def _times(self, usual: int) -> range:
        return range(usual * self.scale)

    async def _people(self) -> None:
        await gathered(self.admin.add_user(f"person-{n}") for n in self._times(10))
        await gathered(self.ana.put(f"S/members/person-{n}", {}) for n in self._times(10))
        await gathered(self.ana.post("/v1/spaces", {"name": f"space-{n}"}) for n in self._times(100))
        self.agents = await gathered(
            self.ana.add_agent(f"agent-{n}", capabilities={"bulk": 0.9}) for n in self._times(50)
        )
        spaces = [f"space-{n}" for n in self._times(100)]
        self.rover = await self.ana.add_agent("rover", spaces, capabilities={"bulk": 0.9})

    async def _entries(self) -> None:
        ana = self.ana
        for batch, (trace, prefix) in product(
            self._times(1), ((TRACE, DEEP), (SPARE_TRACE, f"spare/{DEEP}"))
        ):
            writes = [{"key": f"{prefix}{batch}/{n}", "value": n, "if_version": 0} for n in range(500)]
            traced = {"traceparent": f"00-{trace}-{'1' * 16}-01"}
            await self.agents[0].post("S/txn", {"writes": writes}, headers=traced)
        await gathered(ana.put(f"S/entries/large/{n}", LARGE) for n in self._times(10))
        await gathered(ana.put("S/entries/long", n, headers={"If-Match": "*"}) for n in self._times(200))
        await gathered(ana.post("S/tuples", {"value": {"kind": "bulk", "n": n}}) for n in self._times(100))
        await gathered(ana.put(f"S/schemas/typed-{n}/", {"type": "object"}) for n in self._times(5))

    async def _session(self, id: str, questions: int, panel: list[Api]) -> None:
        """The panel is split on each question, so each is escalated."""
        asked = [question(f"{id}.{n}", *(agent.name for agent in panel)) for n in range(questions)]
        await self.ana.post("S/sessions", {"id": id, "topic": "Ship?", "rounds": 1, "questions": asked})
        await gathered(
            agent.put(f"S/questions/{id}.{n}/opinion", opinion(("yes", "no")[seat % 2]))
            for n in range(questions)
            for seat, agent in enumerate(panel)
        )

    async def _sessions(self) -> None:
        ana, agents = self.ana, self.agents
        await self.scene.mediator.put("S/mediator", {"seconds": 0.001})
        await gathered(self._session(f"s{n}", 4, agents[2 * n : 2 * n + 2]) for n in self._times(10))
        await self._session("long", 10 * self.scale, agents[:2])
        await self._session("crowded", 1, agents[: 10 * self.scale])
        asked = await gathered(
            ana.get(f"S/questions/s{n}.{part}") for n in self._times(10) for part in (0, 1)
        )
        await gathered(
            ana.post(f"/v1/escalations/{q['escalation']}/ruling", {"answer": "yes"}) for q in asked
        )
        await gathered(ana.post("S/questions", question(f"open-{n}", "agent-0")) for n in self._times(20))
        self.escalation = (await ana.get("S/questions/long.0"))["escalation"]
        panel = agents[: 2 * self.scale]
        storm = {"id": "ideas", "kind": "brainstorm", "topic": "Names", "panel": [a.name for a in panel]}
        await ana.post("S/sessions", storm)
        await gathered(
            agent.post("S/sessions/ideas/ideas", {"text": f"Call it {agent.name}{n} or {n}x{seat}."})
            for seat, agent in enumerate(panel)
            for n in range(10)
        )

    async def _tasks(self) -> None:
        ana, agents = self.ana, self.agents
        await gathered(ana.post("S/tasks", {"goal": f"Goal {n}", "steps": plan(5)}) for n in self._times(20))
        self.task = (await ana.post("S/tasks", {"goal": "Long", "steps": plan(200 * self.scale)}))["id"]
        message = {"recipient": "agent-0", "type": "tool_call", "payload": "Look."}
        await gathered(agent.post("S/messages", message) for agent in agents[1:])
        call = {"model": "local:small", "input_tokens": 1, "output_tokens": 1}
        await gathered(agent.post("S/models/calls", call) for agent in agents)

    async def _texts(self) -> None:
        facts = self.document.split("\n\n")[: 50 * self.scale]
        await gathered(self.ana.post("S/memory", {"text": text, "tier": "project"}) for text in facts)
        await self.report_host()
        await self.ana.post("S/reviews", {"id": "big", "name": "big.md", "text": self.document})
