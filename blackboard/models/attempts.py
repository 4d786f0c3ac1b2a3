"""Getting one valid answer out of one model: fitting the context, retrying, and correcting it."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec.structs import replace

from blackboard.models.adapter import Adapter
from blackboard.models.failures import TRANSIENT, InvalidReply, ModelError
from blackboard.models.messages import Completion, Message, Reply, Request, Usage
from blackboard.models.reading import check_calls, without_thinking
from blackboard.tracing import agent_span

T = TypeVar("T")

REPLY_TOKENS = 4096
IMAGE_TOKENS = 1600
# Room for the chat template's own tokens and for a correction.
MARGIN_TOKENS = 128
LONGEST_PAUSE = 60


def reply_tokens(context: int) -> int:
    return min(REPLY_TOKENS, context // 4)


@dataclass(frozen=True)
class Patience:
    retries: int = 2
    first_pause: float = 1


@dataclass
class Exchange(Generic[T]):
    """One question, which may be put to several models in turn. ``usage`` adds up over all of them."""

    request: Request
    read: Callable[[str], T]
    usage: Usage = Usage()  # noqa: RUF009 (it is frozen)

    async def put_to(
        self,
        adapter: Adapter,
        patience: Patience,
        complete: Callable[[Request], Awaitable[Completion]] | None = None,
    ) -> Reply[T]:
        request = replace(self.request, max_tokens=self.request.max_tokens or reply_tokens(adapter.context))
        space = _space_for_reply(adapter, request)
        attempt = 0
        while True:
            try:
                request = replace(request, max_tokens=min(request.max_tokens, space))
                return self._accept(
                    await _traced(complete or adapter.complete, adapter, request), adapter, request
                )
            except InvalidReply as complaint:
                if attempt >= patience.retries:
                    detail = f"{adapter.name} gave no valid reply: {complaint}"
                    raise ModelError("model_invalid_reply", detail) from None
                request = self._corrected(request, str(complaint))
            except ModelError as error:
                if attempt >= patience.retries:
                    raise
                if error.code == "model_cut_off":
                    request = self._corrected(request, "it was too long and was cut off; be brief")
                    request = replace(request, max_tokens=self.request.max_tokens or request.max_tokens * 2)
                elif error.code in TRANSIENT and (error.retry_after or 0) <= LONGEST_PAUSE:
                    backoff = patience.first_pause * 2**attempt * random.uniform(1, 1.25)
                    await asyncio.sleep(max(backoff, error.retry_after or 0))
                else:
                    raise
            attempt += 1

    def _accept(self, completion: Completion, adapter: Adapter, request: Request) -> Reply[T]:
        self.usage += usage_of(completion, adapter, request)
        if completion.stop == "refused":
            raise ModelError("model_refused", f"{adapter.name} declined to answer.")
        if completion.stop == "cut_off":
            detail = f"The reply of {adapter.name} was cut off at its limit of {request.max_tokens} tokens."
            raise ModelError("model_cut_off", detail)
        text = without_thinking(completion.text)
        check_calls(completion.calls, request.tools)
        if not text and not completion.calls:
            raise InvalidReply("the reply is empty")
        turn = Message(
            "assistant", text, calls=completion.calls, native=completion.native, sensitive=request.sensitive
        )
        return Reply(
            value=self.read(text),
            text=text,
            model=completion.model,
            usage=self.usage,
            calls=completion.calls,
            messages=(*self.request.messages, turn),
        )

    def _corrected(self, request: Request, complaint: str) -> Request:
        """The first request and a note. The bad reply is left out: it may not fit, and models copy it."""
        note = f"Your last reply was not accepted: {complaint[:200]}. Answer again."
        *earlier, last = self.request.messages
        if last.role == "user":
            return replace(request, messages=(*earlier, replace(last, text=f"{last.text}\n\n{note}")))
        return replace(request, messages=(*earlier, last, Message("user", note)))


async def _traced(
    complete: Callable[[Request], Awaitable[Completion]], adapter: Adapter, request: Request
) -> Completion:
    # What follows an @ in a model's name is an address, which may hold a key.
    name = adapter.name.partition("@")[0]
    with agent_span(f"chat {name}", None, {"gen_ai.request.model": name}) as attributes:
        completion = await complete(request)
        attributes["gen_ai.response.model"] = completion.model
        if completion.usage:
            attributes["gen_ai.usage.input_tokens"] = completion.usage.input_tokens
            attributes["gen_ai.usage.output_tokens"] = completion.usage.output_tokens
        return completion


def usage_of(completion: Completion, adapter: Adapter, request: Request) -> Usage:
    """The provider's count, or ours where it gives none."""
    return completion.usage or Usage(_input_tokens(adapter, request), adapter.count_tokens(completion.text))


def _input_tokens(adapter: Adapter, request: Request) -> int:
    return adapter.count_tokens(request.text()) + IMAGE_TOKENS * request.image_count


def _space_for_reply(adapter: Adapter, request: Request) -> int:
    needed = _input_tokens(adapter, request)
    space = adapter.context - needed - MARGIN_TOKENS
    if space < min(request.max_tokens, reply_tokens(adapter.context) // 2):
        raise ModelError(
            "model_too_long",
            f"About {needed} tokens of input leave no room for a reply: {adapter.name} has a context of "
            f"{adapter.context}. Send less at a time, or state a larger context if the model has one.",
        )
    return space
