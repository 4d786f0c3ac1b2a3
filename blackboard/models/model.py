"""The interface that agents call: respond, plan and act."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar, Unpack, overload

import msgspec
from msgspec.structs import replace

from blackboard.models.adapter import Adapter, estimate_tokens
from blackboard.models.attempts import MARGIN_TOKENS, Exchange, Patience, reply_tokens
from blackboard.models.failures import InvalidReply, ModelError
from blackboard.models.messages import Image, Message, Plan, Reply, Request, Tool, as_json
from blackboard.models.reading import check_plan, read_value

T = TypeVar("T")
Prompt = str | Sequence[Message]
# Returns what is wrong with a reply, in words for the model, or None.
Check = Callable[[T], str | None]


class Options(TypedDict, total=False):
    system: str
    images: Sequence[Image]
    max_tokens: int
    kind: str
    sensitive: bool


class Model(ABC):
    """Each call returns a checked :class:`Reply` or raises :class:`ModelError`."""

    name: str
    local: bool
    context: int

    @overload
    async def respond(
        self, prompt: Prompt, *, check: Check[str] | None = None, **options: Unpack[Options]
    ) -> Reply[str]: ...

    @overload
    async def respond(
        self, prompt: Prompt, *, shape: type[T], check: Check[T] | None = None, **options: Unpack[Options]
    ) -> Reply[T]: ...

    async def respond(
        self,
        prompt: Prompt,
        *,
        shape: Any = None,
        check: Check[Any] | None = None,
        **options: Unpack[Options],
    ) -> Reply[Any]:
        """Answer in text, or with a value of ``shape``, which is any type that msgspec decodes."""

        def read(text: str) -> Any:
            value = text if shape is None else read_value(text, shape)
            if check and (complaint := check(value)):
                raise InvalidReply(complaint)
            return value

        return await self.answer(Exchange(_request(prompt, shape, options), read))

    async def plan(
        self,
        goal: str,
        capabilities: Mapping[str, str],
        *,
        check: Check[Plan] | None = None,
        **options: Unpack[Options],
    ) -> Reply[Plan]:
        """Break a goal into steps without a cycle, each using one of ``capabilities`` (name: description)."""

        def check_all(plan: Plan) -> str | None:
            check_plan(plan, list(capabilities))
            return check(plan) if check else None

        prompt = (
            "Break the goal into as few steps as it needs. Each step uses one capability, and lists under "
            "`needs` the ids of the steps whose results it uses.\n\n"
            f"Capabilities: {as_json(dict(capabilities))}\n\nGoal: {goal}"
        )
        options.setdefault("kind", "plan")
        return await self.respond(prompt, shape=Plan, check=check_all, **options)

    async def act(self, prompt: Prompt, tools: Sequence[Tool], **options: Unpack[Options]) -> Reply[str]:
        """Take one turn: ``calls`` to offered tools with valid arguments, or none and the final text.

        Running the calls is left to the caller, who knows which need a person's approval.
        """
        options.setdefault("kind", "act")
        return await self.answer(Exchange(replace(_request(prompt, None, options), tools=tuple(tools)), str))

    def count_tokens(self, text: str) -> int:
        return estimate_tokens(text)

    def room(self, *, system: str = "", shape: Any = None) -> int:
        """How many tokens a prompt may have beside these instructions and the reply."""
        fixed = self.count_tokens(_request("", shape, {"system": system}).text())
        return self.context - reply_tokens(self.context) - MARGIN_TOKENS - fixed

    @abstractmethod
    async def answer(self, exchange: Exchange[T]) -> Reply[T]: ...


class SingleModel(Model):
    def __init__(self, adapter: Adapter, patience: Patience, timeout: float) -> None:
        self.adapter, self.patience, self.timeout = adapter, patience, timeout
        self.name, self.local, self.context = adapter.name, adapter.local, adapter.context

    def count_tokens(self, text: str) -> int:
        return self.adapter.count_tokens(text)

    async def answer(self, exchange: Exchange[T]) -> Reply[T]:
        if exchange.request.sensitive and not self.local:
            detail = f"This work holds sensitive data, and {self.name} is not marked local. Nothing was sent."
            raise ModelError("model_needs_person", detail)
        return await exchange.put_to(self.adapter, self.patience)


def _request(prompt: Prompt, shape: Any, options: Options) -> Request:
    *earlier, last = [Message("user", prompt)] if isinstance(prompt, str) else prompt
    last = replace(
        last,
        images=(*last.images, *options.get("images", ())),
        sensitive=last.sensitive or options.get("sensitive", False),
    )
    system, schema = options.get("system", ""), None
    if shape is not None:
        schema = _schema(shape)
        # Servers that cannot enforce a schema ignore it without a word, so the model is told as well.
        system = f"{system}\n\nReply with JSON alone, following this JSON Schema:\n{as_json(schema)}".lstrip()
    return Request(
        messages=(*earlier, last),
        system=system,
        schema=schema,
        max_tokens=options.get("max_tokens", 0),
        kind=options.get("kind", "respond"),
    )


def _schema(shape: Any) -> dict[str, Any]:
    """Providers want the object itself at the root, where msgspec puts a reference to it."""
    schema = msgspec.json.schema(shape)
    if "$ref" not in schema:
        return schema
    definitions, name = schema["$defs"], schema["$ref"].rpartition("/")[2]
    recursive = as_json(schema["$ref"]) in as_json(definitions)
    root: dict[str, Any] = definitions[name] if recursive else definitions.pop(name)
    return {**root, "$defs": definitions} if definitions else root
