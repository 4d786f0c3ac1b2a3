"""What an agent has at hand for one piece of work."""

import asyncio
from typing import TYPE_CHECKING, Any

from blackboard.client import AsyncClient, Problem, Step

if TYPE_CHECKING:
    from blackboard.models import Embedder, Model, Reply

# The question or session moved on while the agent thought.
_TOO_LATE = (404, 409)


class Job:
    def __init__(
        self,
        board: AsyncClient,
        person: str,
        *,
        model: str | None = None,
        asked_model: str | None = None,
        task: str | None = None,
    ) -> None:
        self.board = board
        """A client in the work's space and trace, with the agent's own token."""
        self.person = person
        """Whom the agent acts for."""
        self.model_name = asked_model or model
        """The model that the asker named, else the agent's ``model`` setting, else None."""
        self.task = task
        """The task or session that its model calls are counted against."""
        self.step: Step | None = None
        """The step that it holds, if that is the work."""
        self.made: list[dict[str, Any]] = []
        """The calls of tools in this job, each with its ``tool``, ``arguments`` and ``result``."""
        self.made_before: list[dict[str, Any]] = []
        """Those made before the step was put down to wait for a person."""
        self._configured = model
        self._tokens = 0

    async def model(self, kind: str = "respond") -> "Model":
        """Open ``model_name``, or the rule file's route for this kind of call, within the budgets.

        After each reply, writes through ``board`` are recorded as the work of the model that gave it.
        """
        from blackboard.models.routed import RoutedModel

        def answered(reply: "Reply[Any]") -> None:
            self.board = self.board.using(model=reply.model)
            self._tokens += reply.usage.input_tokens + reply.usage.output_tokens

        if self.model_name != self._configured:
            # The name came with the work, so it is a stranger's until the server says that it is allowed.
            await self.board.request("POST", self.board.path("plugins", "models"), {"model": self.model_name})
        return await RoutedModel.open(
            self.board, self.model_name, kind=kind, task=self.task, answered=answered
        )

    async def embedder(self, name: str) -> "Embedder":
        """Open an embedder, unless this work is sensitive and it is not local. Budgets count a remote one."""
        from blackboard.models import ModelError, open_embedder
        from blackboard.models.metering import MeteredEmbedder

        embedder = await open_embedder(name)
        if embedder.local:
            return embedder
        routing = await self.board.request("POST", self.board.path("models", "route"), {"kind": "embed"})
        if routing["sensitive"]:
            raise ModelError("model_needs_person", "This work is sensitive, and the embedder is not local.")
        return MeteredEmbedder(embedder, self.board, self.task)

    async def precedents(self, question: str) -> list[str]:
        """How people ruled on questions like this one, each with its source, as lines for a prompt."""
        path = self.board.path("memory", "precedents")
        found = await self.board.request("POST", path, {"question": question})
        return [f"{' '.join(each['text'].split())[:500]} [{each['source']}]" for each in found["precedents"]]

    async def send(self, method: str, *path: str, **body: Any) -> None:
        """Contribute to a question or session, with the tokens used since the last time.

        A rate limit is waited out, so that the thinking is not done again. Coming too late is no error.
        """
        tokens, self._tokens = self._tokens, 0
        while True:
            try:
                await self.board.request(method, self.board.path(*path), body | {"tokens": tokens})
                return
            except Problem as problem:
                if problem.status in _TOO_LATE:
                    return
                if problem.status != 429:
                    raise
                await asyncio.sleep(problem.extra.get("retry_after", 1))
