"""A chat model that transformers runs in this process."""

import asyncio
import copy
import threading
from functools import cache, cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from blackboard.models import weights
from blackboard.models.adapter import Adapter, Connection
from blackboard.models.failures import ModelError
from blackboard.models.messages import Completion, Message, Request, ToolCall, Usage, as_json
from blackboard.models.reading import read_value

# Attention over a model's full context takes more memory than most machines have.
USUAL_CONTEXT = 8192


class _Turn(Struct):
    tool: str | None = None
    arguments: dict[str, Any] = {}
    answer: str = ""


async def connect(connection: Connection) -> Adapter:
    return await weights.in_model_thread(lambda: _loaded(connection))


@cache
def _loaded(connection: Connection) -> Adapter:
    return Local(connection)


class Local(Adapter):
    local = True

    def __init__(self, connection: Connection) -> None:
        self._tokenizer, self._model = weights.load(connection.model, "AutoModelForCausalLM")
        if not self._tokenizer.chat_template:
            detail = f"{connection.model} has no chat template. Name an instruction-tuned model."
            raise ModelError("model_unknown", detail)
        self._connection = connection
        # Counting happens on the event loop while the model's thread generates.
        self._counter = copy.deepcopy(self._tokenizer)
        self.name = f"local:{connection.model}"
        trained = getattr(self._model.config.get_text_config(), "max_position_embeddings", USUAL_CONTEXT)
        self.context = min(connection.context or USUAL_CONTEXT, trained)

    def count_tokens(self, text: str) -> int:
        return len(self._counter.encode(text, add_special_tokens=False))

    async def complete(self, request: Request) -> Completion:
        if request.image_count:
            detail = f"{self.name} reads no images. Serve a vision model with Ollama, llama.cpp or vLLM."
            raise ModelError("model_rejected", detail)
        abandoned = threading.Event()
        sent = _tools_as_schema(request) if request.tools else request
        try:
            completion = await weights.in_model_thread(lambda: self._generate(sent, abandoned))
        except asyncio.CancelledError:
            abandoned.set()
            raise
        if not request.tools or completion.stop != "done":
            return completion
        turn = read_value(completion.text, _Turn)
        calls = (ToolCall(f"call_{len(request.messages)}", turn.tool, turn.arguments),) if turn.tool else ()
        return replace(completion, text=turn.answer, calls=calls)

    def _generate(self, request: Request, abandoned: threading.Event) -> Completion:
        import torch

        chat = [{"role": "system", "content": request.system}] if request.system else []
        chat += [self._turn(message) for message in request.messages]
        inputs = self._tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=True, return_tensors="pt", enable_thinking=False
        ).to(self._model.device)
        length = inputs["input_ids"].shape[1]
        if length >= self.context:
            raise ModelError("model_too_long", f"{length} tokens do not fit the context of {self.name}.")
        limit = min(request.max_tokens, self.context - length)
        try:
            output = self._model.generate(
                **inputs,
                max_new_tokens=limit,
                max_time=self._connection.timeout,
                do_sample=False,
                logits_processor=[self._constraint(request.schema, length)] if request.schema else [],
                stopping_criteria=[
                    lambda ids, *_, **__: torch.tensor([abandoned.is_set()], device=ids.device)
                ],
            )[0, length:].tolist()
        except torch.OutOfMemoryError:
            raise ModelError("model_too_long", f"{self.name} ran out of memory on {length} tokens.") from None
        ends = self._model.generation_config.eos_token_id
        finished = output[-1] in (ends if isinstance(ends, list) else [ends])
        if not finished and len(output) < limit:
            raise ModelError(
                "model_timeout", f"{self.name} did not finish in {self._connection.timeout:g} s."
            )
        return Completion(
            text=self._tokenizer.decode(output, skip_special_tokens=True),
            model=self._connection.model,
            stop="done" if finished else "cut_off",
            usage=Usage(length, len(output)),
        )

    def _turn(self, message: Message) -> dict[str, str]:
        text = message.text
        if message.answers:
            text = f"Result of {message.answers.name}: {text}"
        elif message.calls:
            text = "\n".join(
                as_json({"tool": call.name, "arguments": call.arguments}) for call in message.calls
            )
        # A document that spells out the template's own markers must not be able to open a new turn.
        for marker in self._markers:
            text = text.replace(marker, f"{marker[0]} {marker[1:]}")
        return {"role": "assistant" if message.role == "assistant" else "user", "content": text}

    @cached_property
    def _markers(self) -> list[str]:
        return [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]

    @cached_property
    def _vocabulary(self) -> Any:
        import llguidance.hf

        return llguidance.hf.from_tokenizer(self._tokenizer)

    def _constraint(self, schema: dict[str, Any], prompt_length: int) -> Any:
        """A logits processor that allows only tokens that keep the reply within the schema."""
        import torch
        from llguidance import LLMatcher

        grammar = LLMatcher.grammar_from_json_schema(schema, overrides={"whitespace_pattern": " ?"})
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0)

        def constrain(ids: Any, scores: Any) -> Any:
            if ids.shape[1] > prompt_length:
                matcher.consume_token(int(ids[0, -1]))
            if matcher.is_error():
                # The schema is beyond llguidance. The reply is validated all the same.
                return scores
            allowed = torch.zeros(scores.shape[1], dtype=torch.bool)
            bias = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
            allowed[: len(bias)] = bias[: len(allowed)] > 0
            return scores.masked_fill(~allowed.to(scores.device), float("-inf"))

        return constrain


def _tools_as_schema(request: Request) -> Request:
    """Each model family spells tool calls its own way; a constrained JSON reply works with all of them."""

    def exactly(**properties: Any) -> dict[str, Any]:
        fixed = {"required": list(properties), "additionalProperties": False}
        return {"type": "object", "properties": properties, **fixed}

    choices = [exactly(tool={"const": tool.name}, arguments=tool.parameters) for tool in request.tools]
    system = (
        f"{request.system}\n\nTools: {as_json(request.tools)}\n"
        'Reply with {"tool": NAME, "arguments": {...}} to use one, or {"answer": TEXT} when you are done.'
    )
    schema = {"anyOf": [*choices, exactly(answer={"type": "string"})]}
    return replace(request, system=system.lstrip(), schema=schema, tools=())
