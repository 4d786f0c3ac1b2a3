"""A model that the board chooses and meters, call by call."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from blackboard.arbiter.sections.models import ModelChoice
from blackboard.client import AsyncClient
from blackboard.models.attempts import IMAGE_TOKENS, MARGIN_TOKENS, Exchange, Patience, usage_of
from blackboard.models.failures import ModelError
from blackboard.models.messages import Completion, Reply, Request
from blackboard.models.metering import Busy, metered
from blackboard.models.model import Model, SingleModel
from blackboard.models.providers import AUTO, open_model

T = TypeVar("T")


class _Routing(Struct):
    order: list[str]
    table: dict[str, ModelChoice]
    sensitive: bool


async def open_choice(choice: ModelChoice) -> SingleModel:
    return await open_model(
        choice.model,
        key_env=choice.key_env,
        local=choice.marked_local,
        context=choice.context,
        timeout=choice.timeout,
    )


class RoutedModel(Model):
    """Tries each model of a call's route in turn. ``context`` and ``local`` describe the first that opens."""

    _first: SingleModel

    def __init__(
        self,
        board: AsyncClient,
        named: str | None,
        task: str | None,
        answered: Callable[[Reply[Any]], None] | None,
    ) -> None:
        self._board, self._task, self._answered = board, task, answered
        self._named = None if named == AUTO else named
        self._opened: dict[str, SingleModel] = {}

    @classmethod
    async def open(
        cls,
        board: AsyncClient,
        named: str | None = None,
        *,
        kind: str = "respond",
        task: str | None = None,
        answered: Callable[[Reply[Any]], None] | None = None,
    ) -> Self:
        """``task`` is what the calls are counted against, and ``answered`` hears of each reply."""
        model = cls(board, named, task, answered)
        routing = await model._route(kind, False)
        failures = []
        # The calls may be of a kind that has a route although this one has none.
        for name in routing.order or ([] if routing.sensitive else routing.table):
            try:
                model._first = first = await model._open(name, routing)
            except ModelError as error:
                failures.append(error)
                continue
            stated = [routing.table[other].context for other in routing.order if other in routing.table]
            model.name, model.local = first.name, first.local
            model.context = min([first.context, *filter(None, stated)])
            return model
        raise _no_answer(kind, routing, failures)

    def count_tokens(self, text: str) -> int:
        return self._first.count_tokens(text)

    async def answer(self, exchange: Exchange[T]) -> Reply[T]:
        request = exchange.request
        routing = await self._route(request.kind, request.sensitive)
        # A busy model goes to the back of the queue, where it takes the call however busy it is.
        queue = deque((name, len(routing.order) > 1) for name in routing.order)
        failures: list[ModelError] = []
        while queue:
            name, unless_busy = queue.popleft()
            try:
                model = await self._open(name, routing)
                complete = partial(self._metered, name, model, unless_busy and bool(queue))
                reply = await exchange.put_to(
                    model.adapter, Patience(0) if queue else model.patience, complete
                )
            except Busy:
                queue.append((name, False))
            except ModelError as error:
                failures.append(error)
            else:
                if self._answered:
                    self._answered(reply)
                return reply
        raise _no_answer(request.kind, routing, failures)

    async def _route(self, kind: str, sensitive: bool) -> _Routing:
        body = {"kind": kind, "task": self._task, "sensitive": sensitive, "named": self._named}
        return await self._board.request("POST", self._board.path("models", "route"), body, shape=_Routing)

    async def _open(self, name: str, routing: _Routing) -> SingleModel:
        choice = routing.table.get(name)
        # The table can change between calls, and a mark must never vouch for the model that it replaced.
        key = repr(choice or name)
        if key not in self._opened:
            self._opened[key] = await (open_choice(choice) if choice else open_model(name))
        return self._opened[key]

    async def _metered(
        self, name: str, model: SingleModel, unless_busy: bool, request: Request
    ) -> Completion:
        # No tokenizer makes more tokens than there are bytes, and tools come with instructions of their own.
        overhead = MARGIN_TOKENS * (5 if request.tools else 1) + 3 * IMAGE_TOKENS * request.image_count
        call = {
            "model": name,
            "local": model.local,
            "kind": request.kind,
            "task": self._task,
            "sensitive": request.sensitive,
            "input_tokens": len(request.text().encode()) + overhead,
            "output_tokens": request.max_tokens,
            "seconds": model.timeout,
            "unless_busy": unless_busy,
        }
        async with metered(self._board, call) as reserved:
            completion = await model.adapter.complete(replace(request, max_tokens=reserved.output_tokens))
            reserved.outcome = {
                "outcome": completion.stop,
                "tokens": astuple(usage_of(completion, model.adapter, request)),
                "served_by": completion.model[:200] or None,
            }
        return completion


def _no_answer(kind: str, routing: _Routing, failures: list[ModelError]) -> ModelError:
    reasons = " ".join(dict.fromkeys(failure.detail for failure in failures))
    if routing.sensitive:
        why = reasons or "None is marked `local: true` in the rule file."
        detail = f"This work is sensitive and no local model could do it, so it needs a person. {why}"
        return ModelError("model_needs_person", detail)
    if failures:
        return ModelError(failures[-1].failure, reasons)
    detail = (
        f"No model is set for {kind!r}. Name one with --model, or add a route under `models` in the rules."
    )
    return ModelError("model_unknown", detail)
