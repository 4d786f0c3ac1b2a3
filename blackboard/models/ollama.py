"""Ollama's own chat API, the only one through which it takes a context size and refuses long input."""

import os
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from blackboard.models.adapter import Adapter, Connection
from blackboard.models.endpoint import Endpoint
from blackboard.models.messages import Completion, Message, Request, ToolCall, Usage

PORT = 11434
# Ollama allocates the whole context up front, so a model's full size can exhaust a laptop.
USUAL_CONTEXT = 16_384


class _Shown(Struct):
    model_info: dict[str, Any] | None = None
    remote_host: str = ""


class _Function(Struct):
    name: str
    arguments: Any = None


class _Call(Struct):
    function: _Function


class _Said(Struct):
    content: str = ""
    tool_calls: list[_Call] = []


class _Answer(Struct):
    model: str
    message: _Said
    done: bool = True
    """False, with a 200, when it stops a model that repeats itself."""
    done_reason: str = "stop"
    prompt_eval_count: int = 0
    eval_count: int = 0


def endpoint_for(connection: Connection) -> Endpoint:
    url = connection.url or os.environ.get("OLLAMA_HOST") or "127.0.0.1"
    if "://" not in url:
        url = f"http://{url}" if ":" in url.rpartition("]")[2] else f"http://{url}:{PORT}"
    key_env = "OLLAMA_API_KEY" if urlsplit(url).hostname == "ollama.com" else "BLACKBOARD_MODEL_KEY"
    return Endpoint(url.rstrip("/").removesuffix("/v1"), connection.key_env or key_env, connection.timeout)


async def connect(connection: Connection) -> Adapter:
    endpoint = endpoint_for(connection)
    shown = await endpoint.call("/api/show", _Shown, {"model": connection.model}, timeout=10)
    trained = [size for key, size in (shown.model_info or {}).items() if key.endswith(".context_length")]
    adapter = Ollama(endpoint, connection.model, min([connection.context or USUAL_CONTEXT, *trained]))
    forwarded = shown.remote_host or connection.model.endswith((":cloud", "-cloud"))
    adapter.local = endpoint.on_this_machine and not forwarded
    return adapter


class Ollama(Adapter):
    def __init__(self, endpoint: Endpoint, model: str, context: int) -> None:
        self.endpoint, self.model, self.context = endpoint, model, context
        self.name = f"ollama:{model}"

    async def complete(self, request: Request) -> Completion:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body = {
            "model": self.model,
            "messages": [*system, *map(_message, request.messages)],
            "tools": [{"type": "function", "function": tool} for tool in request.tools],
            "options": {"num_ctx": self.context, "num_predict": request.max_tokens},
            "stream": False,
            "truncate": False,
            "shift": False,
            **({"format": request.schema} if request.schema else {}),
        }
        answer = await self.endpoint.call("/api/chat", _Answer, body)
        return Completion(
            text=answer.message.content,
            model=answer.model,
            calls=tuple(
                ToolCall(f"call_{number}", call.function.name, call.function.arguments or {})
                for number, call in enumerate(answer.message.tool_calls)
            ),
            stop="cut_off" if answer.done_reason == "length" or not answer.done else "done",
            usage=Usage(answer.prompt_eval_count, answer.eval_count),
        )


def _message(message: Message) -> dict[str, Any]:
    return {
        "role": message.role,
        "content": message.text,
        "images": [image.base64() for image in message.images],
        "tool_calls": [
            {"function": {"name": call.name, "arguments": call.arguments}} for call in message.calls
        ],
        "tool_name": message.answers.name if message.answers else "",
    }
