"""Chat Completions, as OpenAI, llama.cpp, vLLM and many others serve it."""

import os
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from blackboard.models import ollama
from blackboard.models.adapter import Adapter, Connection
from blackboard.models.endpoint import Endpoint, checked_url
from blackboard.models.failures import ModelError
from blackboard.models.messages import Completion, Message, Request, ToolCall, Usage, as_json

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_CONTEXT = 128_000
UNSTATED_CONTEXT = 8192
# These run the model themselves. Any other server on this machine may be a gateway to a remote one.
RUN_THEIR_OWN = ("llamacpp", "vllm")
# vLLM and gateways answer these with 200 and whatever text there was by then.
_BROKEN_OFF = ("abort", "error")
_CUT_OFF = ("length", "repetition")


class Listed(Struct):
    id: str
    owned_by: str | None = None
    max_model_len: int | None = None
    context_length: int | None = None


class _Listing(Struct):
    data: list[Listed]


class _Function(Struct):
    name: str
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None


class _Said(Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    message: _Said
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Answer(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    model: str | None = None
    usage: _Usage | None = None


def endpoint_for(connection: Connection) -> Endpoint:
    """OpenAI's key goes only where OpenAI's own variables point, never to a URL typed beside a model."""
    if connection.url is None:
        url, key_env = os.environ.get("OPENAI_BASE_URL") or OPENAI_URL, "OPENAI_API_KEY"
    else:
        url = checked_url(connection.url)
        url = url if urlsplit(url).path else f"{url}/v1"
        key_env = "OPENAI_API_KEY" if url == OPENAI_URL else "BLACKBOARD_MODEL_KEY"
    endpoint = Endpoint(url, connection.key_env or key_env, connection.timeout)
    if endpoint.url == OPENAI_URL:
        endpoint.require_key()
    return endpoint


async def connect(connection: Connection) -> Adapter:
    endpoint = endpoint_for(connection)
    if endpoint.url == OPENAI_URL and connection.model:
        return OpenAI(endpoint, connection.model, connection.context or OPENAI_CONTEXT)
    listed = await find_model(endpoint, connection.model)
    if is_ollama(endpoint, listed):
        # Ollama's imitation of this API cuts long input without a word, and its own API can be told not to.
        return await ollama.connect(replace(connection, model=listed.id, url=endpoint.url))
    context = connection.context or listed.max_model_len or listed.context_length
    if not context and listed.owned_by == "llamacpp":
        context = await _llama_context(endpoint)
    adapter = OpenAI(endpoint, listed.id, context or UNSTATED_CONTEXT)
    adapter.local = endpoint.on_this_machine and listed.owned_by in RUN_THEIR_OWN
    return adapter


def is_ollama(endpoint: Endpoint, listed: Listed) -> bool:
    return listed.owned_by == "library" or urlsplit(endpoint.url).port == ollama.PORT


async def find_model(endpoint: Endpoint, model: str) -> Listed:
    try:
        served = (await endpoint.call("/models", _Listing, timeout=min(10, endpoint.timeout))).data
    except ModelError:
        if not model:
            raise
        # Not every server lists its models. If it is down, the first call says so.
        served = []
    if model:
        return next((listed for listed in served if listed.id == model), Listed(model))
    if len(served) != 1:
        names = ", ".join(listed.id for listed in served[:10]) or "none"
        raise ModelError("model_unknown", f"Name a model, as openai:NAME@{endpoint.url}. It serves: {names}.")
    return served[0]


async def _llama_context(endpoint: Endpoint) -> int | None:
    """The size of one slot, which is what a request gets, not the size that the model was trained for."""
    root = Endpoint(endpoint.url.removesuffix("/v1"), endpoint.key_env, 10)
    properties = await root.call("/props", dict[str, Any])
    return int(properties.get("default_generation_settings", {}).get("n_ctx", 0)) or None


class OpenAI(Adapter):
    def __init__(self, endpoint: Endpoint, model: str, context: int) -> None:
        self.endpoint, self.model, self.context = endpoint, model, context
        self.name = f"openai:{model}"
        self._limit_field = "max_completion_tokens" if endpoint.url == OPENAI_URL else "max_tokens"
        self._takes_schema = True

    async def complete(self, request: Request) -> Completion:
        answer = await self._send(request)
        choice = answer.choices[0]
        if choice.finish_reason in _BROKEN_OFF:
            detail = f"The server of {self.name} broke off its reply ({choice.finish_reason})."
            raise ModelError("model_unavailable", detail)
        said = choice.message
        usage = answer.usage and Usage(answer.usage.prompt_tokens, answer.usage.completion_tokens)
        # No tokenizer needs fewer tokens than there are words, so such a count means that input was dropped.
        if usage and 1024 < usage.input_tokens < len(request.text().split()) * 0.8:
            raise ModelError(
                "model_too_long",
                f"{self.name} read only {usage.input_tokens} tokens of its input. "
                "Raise the server's context size, or state the real one in BLACKBOARD_MODEL_CONTEXT.",
            )
        text = said.content or ""
        if not isinstance(text, str):
            text = "".join(part.get("text", "") for part in text if part.get("type") == "text")
        refused = said.refusal or choice.finish_reason == "content_filter"
        return Completion(
            text=text,
            model=answer.model or self.model,
            calls=_tool_calls(said.tool_calls or []),
            stop="refused" if refused else "cut_off" if choice.finish_reason in _CUT_OFF else "done",
            usage=usage if usage and usage.input_tokens else None,
        )

    async def _send(self, request: Request) -> _Answer:
        """Servers differ on two fields, and say so by name when they refuse one."""
        while True:
            body = self._body(request)
            try:
                return await self.endpoint.call("/chat/completions", _Answer, body)
            except ModelError as error:
                if error.code != "model_rejected":
                    raise
                if "max_tokens" in body and "max_completion_tokens" in error.detail:
                    self._limit_field = "max_completion_tokens"
                elif "response_format" in body and (
                    "response_format" in error.detail or "schema" in error.detail
                ):
                    self._takes_schema = False
                else:
                    raise

    def _body(self, request: Request) -> dict[str, Any]:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body = {
            "model": self.model,
            "messages": [*system, *map(_message, request.messages)],
            self._limit_field: request.max_tokens,
        }
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if request.schema and self._takes_schema:
            schema = {"name": "reply", "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body


def _message(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.images:
        urls = (f"data:{image.media_type};base64,{image.base64()}" for image in message.images)
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        sent["content"] = [*images, {"type": "text", "text": message.text}]
    if message.calls:
        sent["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": as_json(call.arguments)},
            }
            for call in message.calls
        ]
    if message.answers:
        sent["tool_call_id"] = message.answers.id
    return sent


def _tool_calls(calls: list[_Call]) -> tuple[ToolCall, ...]:
    """Results are matched to calls by id, and some servers give none, or one to all."""
    ids = [call.id for call in calls if call.id]
    if len(set(ids)) < len(calls):
        ids = [f"call_{number}" for number in range(len(calls))]
    return tuple(
        ToolCall(id, call.function.name, _arguments(call.function.arguments or {}))
        for id, call in zip(ids, calls, strict=True)
    )


def _arguments(given: Any) -> Any:
    try:
        return msgspec.json.decode(given) if isinstance(given, str) else given
    except (msgspec.DecodeError, RecursionError):
        return None
