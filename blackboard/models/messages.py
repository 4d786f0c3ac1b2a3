"""What is sent to a model and what comes back, in no provider's dialect."""

import base64
from collections.abc import Mapping
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")


class Image(Struct, frozen=True):
    data: bytes
    media_type: str = "image/png"

    def base64(self) -> str:
        return base64.b64encode(self.data).decode()


class Tool(Struct, frozen=True):
    """A function that a model may ask for. ``parameters`` is the JSON Schema of its arguments."""

    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: Any


class Message(Struct, frozen=True):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    images: tuple[Image, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None
    # A provider's own form of an assistant turn, where it wants that back untouched (signed thinking).
    native: Any = None
    sensitive: bool = False


class Usage(Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)


class Request(Struct, frozen=True, kw_only=True):
    messages: tuple[Message, ...]
    system: str = ""
    tools: tuple[Tool, ...] = ()
    schema: dict[str, Any] | None = None
    max_tokens: int = 0
    kind: str = "respond"

    @property
    def sensitive(self) -> bool:
        return any(message.sensitive for message in self.messages)

    @property
    def image_count(self) -> int:
        return sum(len(message.images) for message in self.messages)

    def text(self) -> str:
        """Everything that the model will read, for measuring."""
        parts = [self.system, *(message.text for message in self.messages)]
        structures = [*self.tools, *(call for message in self.messages for call in message.calls)]
        return "\n".join([*parts, *(as_json(structure) for structure in structures)])


class Completion(Struct, frozen=True, kw_only=True):
    """One raw answer, as an adapter hands it over."""

    text: str
    model: str
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["done", "cut_off", "refused"] = "done"
    usage: Usage | None = None
    native: Any = None


class Reply(Struct, Generic[T], frozen=True, kw_only=True):
    """A checked answer. ``model`` really gave it, and ``usage`` includes the tries that failed."""

    value: T
    text: str
    model: str
    usage: Usage
    calls: tuple[ToolCall, ...]
    messages: tuple[Message, ...]

    def with_results(self, results: Mapping[str, Any]) -> list[Message]:
        """The conversation so far and each call's result, keyed by the call's id: the next prompt."""
        answers = (Message("tool", _as_text(results[call.id]), answers=call) for call in self.calls)
        return [*self.messages, *answers]


class PlannedStep(Struct, frozen=True):
    id: str
    capability: str
    description: str
    needs: list[str] = []


class Plan(Struct, frozen=True):
    steps: list[PlannedStep]


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _as_text(result: Any) -> str:
    return result if isinstance(result, str) else as_json(result)
