"""The base class of agents."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from blackboard.agents.job import Job
from blackboard.agents.tools import Tool, tools_of, use
from blackboard.client import Entry, Evidence, Message, Problem, Step

Work = dict[str, Any]
"""An item of ``GET /v1/work``, with at least ``kind``, ``space`` and ``id``."""


class Said(Struct):
    """What a member of the panel said in the round before."""

    agent: str
    answer: str | float | None
    confidence: float | None
    rationale: str
    evidence: list[Evidence]


class Question(Struct, kw_only=True):
    id: str
    text: str
    options: list[str] = []
    numeric: bool = False
    domain: str | None = None
    about: list[Evidence] = []
    """The versions of entries that it concerns. In a review, the first is the document."""
    context: dict[str, Any] = {}
    """Whatever else the asker passed."""
    round: int = 1
    opinions: list[Said] = []
    """Empty in the first round, which is blind."""
    work: Work = {}
    """The whole item, as the server gave it."""


class Opinion(Struct, omit_defaults=True):
    """An answer needs evidence. An answer of None abstains, and needs none."""

    answer: str | float | None
    confidence: float
    rationale: str
    evidence: Sequence[Evidence] = ()
    model: str | None = None
    """The model or method behind it. The default is the job's model, if the agent opened it."""
    veto: bool = False
    rebuts: Sequence[str] = ()
    """The agents whose opinions it answers."""

    @classmethod
    def abstain(cls, reason: str) -> "Opinion":
        return cls(None, 0, reason)


class Agent:
    """Say what the agent watches, and override what it does.

    There is one object for each person and space that it works for, so what it keeps on ``self`` stays
    apart. Work of any other kind than a question goes to a method named ``on_KIND(work, job)``.
    """

    name: str
    """Its name on panels and in the log."""
    domains: ClassVar[Sequence[str]] = ()
    """The panels that it joins in a review. ``"*"`` is all of them."""
    watches: ClassVar[Sequence[str]] = ()
    """Key prefixes whose changes go to ``react``."""
    capabilities: ClassVar[Mapping[str, float]] = {}
    """What steps of a task it can do, each with a confidence from 0 to 1."""
    defaults: ClassVar[Mapping[str, Any]] = {}
    """Its settings and their defaults, whose types are checked. Every agent also has ``model``."""
    time_limit: float = 540
    """Seconds for one job. The default ends inside a question's default deadline."""
    concurrency: int = 8
    """Jobs at once for one person and space. Events are handled one at a time."""
    lease: float = 30
    """Seconds after which a step goes to another agent, should this one die. It is renewed meanwhile."""

    def __init__(self, settings: Mapping[str, Any] | None = None) -> None:
        self.settings: dict[str, Any] = {"model": None, **self.defaults, **(settings or {})}

    async def answer(self, question: Question, job: Job) -> Opinion | None:
        """Give an opinion. None abstains."""
        return None

    async def reconsider(self, question: Question, job: Job) -> Opinion | None:
        """Rebut or revise in a later round of a session, given ``question.opinions``. None stands firm.

        An agent that does not override this is asked once, and no later round waits for it.
        """
        return None

    @property
    def reconsiders(self) -> bool:
        return type(self).reconsider is not Agent.reconsider

    async def react(self, event: Entry, job: Job) -> None:
        """Act on a change under ``watches`` that someone else made."""

    async def perform(self, step: Step, job: Job) -> object:
        """Do a step of a task and return its result. The default calls the tool named as its capability."""
        return await self.use(step.capability, step.input or {}, job)

    async def receive(self, message: Message, job: Job) -> object:
        """Act on a message. What it returns is the reply, if one is wanted. The default serves tool calls."""
        if message.type == "tool_call" and isinstance(message.payload, dict):
            return await self.use(str(message.payload.get("tool")), message.payload.get("arguments", {}), job)
        if message.wants_reply:
            raise Problem(
                422, "not_understood", f"{self.name} takes only tool calls, as {{tool, arguments}}."
            )
        return None

    async def able(self, job: Job) -> bool:
        """While this is false, the agent is given no steps by its capabilities. It is asked now and then."""
        return True

    @property
    def role(self) -> str:
        """What the registry says of it."""
        return (type(self).__doc__ or "").strip().partition("\n")[0]

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return tools_of(type(self))

    async def use(self, name: str, arguments: object, job: Job) -> Any:
        """Call a tool with its arguments checked, its time limited and any risk approved."""
        if name not in self.tools:
            raise Problem(
                404,
                "no_such_tool",
                f"{self.name} has no tool {name}. It has: {', '.join(self.tools) or 'none'}.",
            )
        return await use(self, self.tools[name], arguments, job)

    @property
    def takes_steps(self) -> bool:
        return bool(self.tools) or type(self).perform is not Agent.perform

    async def on_message(self, work: Work, job: Job) -> None:
        message = msgspec.convert(work, Message)
        if message.quota.wait:
            await job.board.mark(message, "accepted")
        try:
            result = await self.receive(await job.board.unpack(message), job)
        except Problem as problem:
            if problem.status >= 500 or problem.status == 429:
                raise
            await self._close(message, job, error=problem.detail[:4000])
        else:
            await self._close(message, job, payload=result)

    async def _close(self, message: Message, job: Job, **reply: object) -> None:
        try:
            await (job.board.reply(message, **reply) if message.wants_reply else job.board.mark(message))
        except Problem as problem:
            if problem.code != "message_closed":
                raise

    def handles(self, kind: str) -> bool:
        return hasattr(self, f"on_{kind}")

    async def handle(self, work: Work, job: Job) -> None:
        await getattr(self, f"on_{work['kind']}")(work, job)

    async def on_question(self, work: Work, job: Job) -> None:
        question = msgspec.convert(
            {k: v for k, v in work.items() if v is not None} | {"work": work}, Question
        )
        if not (self.reconsiders and any(said.agent == work["seat"] for said in question.opinions)):
            opinion = await self.answer(question, job)
            await self.submit(work, opinion or Opinion.abstain("It has no opinion on this question."), job)
        elif opinion := await self.reconsider(question, job):
            await self.submit(work, opinion, job)
        else:
            await self._stand(work, job)

    async def _stand(self, work: Work, job: Job) -> None:
        await job.send("POST", "questions", work["id"], "stand")

    async def submit(self, work: Work, opinion: Opinion, job: Job) -> None:
        body = msgspec.to_builtins(opinion) | {"final": not self.reconsiders}
        await job.send("PUT", "questions", work["id"], "opinion", **body)

    async def give_up(self, work: Work, reason: str, job: Job) -> None:
        """Called when the retries are spent. A panel is told, so that it does not wait for its deadline."""
        if work["kind"] == "message":
            await self._close(msgspec.convert(work, Message), job, error=reason[:4000])
        if work["kind"] != "question":
            return
        if any(said["agent"] == work["seat"] for said in work.get("opinions", ())):
            await self._stand(work, job)
        else:
            await self.submit(work, Opinion.abstain(f"It failed: {reason}"), job)
