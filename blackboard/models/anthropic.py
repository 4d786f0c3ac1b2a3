"""Anthropic's Messages API."""

import os
from typing import Any

from msgspec import Struct

from blackboard.models.adapter import Adapter, Connection
from blackboard.models.endpoint import Endpoint
from blackboard.models.messages import Completion, Message, Request, ToolCall, Usage

ANTHROPIC_URL = "https://api.anthropic.com"
CONTEXT = 200_000
_FINISHED = ("end_turn", "stop_sequence", "tool_use")


class _Usage(Struct):
    input_tokens: int
    output_tokens: int
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class _Answer(Struct):
    model: str
    content: list[dict[str, Any]]
    usage: _Usage
    stop_reason: str | None = None


async def connect(connection: Connection) -> Adapter:
    url = connection.url or os.environ.get("ANTHROPIC_BASE_URL") or ANTHROPIC_URL
    url = url.rstrip("/").removesuffix("/v1")
    official = url == ANTHROPIC_URL
    key_env = "ANTHROPIC_API_KEY" if official or connection.url is None else "BLACKBOARD_MODEL_KEY"
    endpoint = Endpoint(
        url,
        connection.key_env or key_env,
        connection.timeout,
        lambda key: {"x-api-key": key, "anthropic-version": "2023-06-01"},
    )
    if official:
        endpoint.require_key()
    return Anthropic(endpoint, connection.model, connection.context or CONTEXT)


class Anthropic(Adapter):
    """A schema travels in the instructions: the API's own enforcement takes only a subset of JSON Schema."""

    def __init__(self, endpoint: Endpoint, model: str, context: int) -> None:
        self.endpoint, self.model, self.context = endpoint, model, context
        self.name = f"anthropic:{model}"

    async def complete(self, request: Request) -> Completion:
        body: dict[str, Any] = {
            "model": self.model,
            "max_tokens": request.max_tokens,
            "messages": self._turns(request),
        }
        if request.system:
            body["system"] = request.system
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
        answer = await self.endpoint.call("/v1/messages", _Answer, body)
        used, stop = answer.usage, answer.stop_reason
        cached = (used.cache_creation_input_tokens or 0) + (used.cache_read_input_tokens or 0)
        return Completion(
            text="".join(block["text"] for block in answer.content if block.get("type") == "text"),
            model=answer.model,
            calls=tuple(
                ToolCall(block["id"], block["name"], block["input"])
                for block in answer.content
                if block.get("type") == "tool_use"
            ),
            stop="refused" if stop == "refusal" else "done" if stop in _FINISHED else "cut_off",
            usage=Usage(used.input_tokens + cached, used.output_tokens),
            native={self.name: answer.content},
        )

    def _blocks(self, message: Message) -> list[dict[str, Any]]:
        if isinstance(message.native, dict) and self.name in message.native:
            return list(message.native[self.name])
        if message.answers:
            return [{"type": "tool_result", "tool_use_id": message.answers.id, "content": message.text}]
        blocks: list[dict[str, Any]] = [
            {
                "type": "image",
                "source": {"type": "base64", "media_type": image.media_type, "data": image.base64()},
            }
            for image in message.images
        ]
        if message.text:
            blocks.append({"type": "text", "text": message.text})
        return blocks + [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            for call in message.calls
        ]

    def _turns(self, request: Request) -> list[dict[str, Any]]:
        """All results of one turn's calls have to arrive in one user turn."""
        turns: list[dict[str, Any]] = []
        for message in request.messages:
            role = "assistant" if message.role == "assistant" else "user"
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += self._blocks(message)
        return turns
