"""Only a whole, valid, final answer comes out of a model."""

import json

import pytest
from msgspec import Struct
from support.model_server import chat, model_server

from blackboard.models import ModelError, Tool, Usage, open_model


class Verdict(Struct):
    answer: str
    quote: str = ""


FINAL = '{"answer": "no"}'
DECOY = '{"answer": "yes"}'
SEARCH = Tool(
    "search", "Finds pages", {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]}
)


def call(name, arguments):
    return chat(None, calls=[{"id": "c1", "function": {"name": name, "arguments": arguments}}])


async def verdict(*replies, **options):
    async with model_server(*replies) as provider:
        return await (await open_model(provider.name)).respond("Is it?", shape=Verdict, **options), provider


@pytest.mark.parametrize(
    "text",
    [
        FINAL,
        f"<think>Perhaps {DECOY}</think>\n```json\n{FINAL}\n```",
        f"<think>\n```json\n{DECOY}\n```\n</think>So: {FINAL}",
        f"Perhaps {DECOY}, but no.\n</think>\n\n{FINAL}",
        f"Sure. <thinking>{DECOY}</thinking>{FINAL}",
        f"[THINK]{DECOY}[/THINK]{FINAL}",
        f"Here it is {{as asked}}:\r\n```\r\n{FINAL}\r\n```\r\nAnything else?",
        [{"type": "thinking", "text": DECOY}, {"type": "text", "text": FINAL}],
    ],
)
async def test_the_final_answer_is_read(text):
    reply, _ = await verdict(chat(text))
    assert (reply.value, reply.model) == (Verdict("no"), "served-model")


@pytest.mark.parametrize(
    "quote", ["<think>a</think> b", "ends with </think>", "```json\n{}\n```", '</think>{"a']
)
async def test_markup_inside_a_quote_is_kept(quote):
    reply, _ = await verdict(json.dumps({"answer": "no", "quote": quote}))
    assert reply.value.quote == quote


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (chat(DECOY, finish="length"), "model_cut_off"),
        (chat(f"<think>I could say {DECOY}"), "model_invalid_reply"),
        (chat(f"Well. <think>I could say {DECOY}"), "model_invalid_reply"),
        (chat(f'Draft: {DECOY} Final: {{"answer": "n'), "model_invalid_reply"),
        (chat(f'{{"example": {DECOY}, "answer": "n'), "model_invalid_reply"),
        (chat(f"{DECOY} or {FINAL}"), "model_invalid_reply"),
        (chat('{"answer": 3}'), "model_invalid_reply"),
        (chat('{"answer": "\\ud800"}'), "model_invalid_reply"),
        (chat('{"a":' * 5000), "model_invalid_reply"),
        (chat(""), "model_invalid_reply"),
        (chat(DECOY, finish="content_filter"), "model_refused"),
    ],
)
async def test_no_value_comes_from_a_cut_off_or_unclear_reply(answer, code):
    with pytest.raises(ModelError) as failure:
        await verdict(answer)
    assert failure.value.code == code


async def test_a_failed_check_is_explained_and_every_try_is_counted():
    def real(value):
        return None if value.quote == "real" else "the quote is invented"

    reply, provider = await verdict(
        '{"answer": "no", "quote": "made up"}', '{"answer": "no", "quote": "real"}', check=real
    )
    assert reply.value.quote == "real"
    assert reply.usage == Usage(40, 10)
    assert "the quote is invented" in provider.requests[1]["messages"][-1]["content"]


async def test_a_cut_off_reply_is_retried_with_more_room():
    _, provider = await verdict(chat("<think>", finish="length"), FINAL)
    assert [request["max_tokens"] for request in provider.requests] == [2048, 4096]


async def test_input_that_fills_the_room_is_sent_whole_and_more_is_refused():
    async with model_server(FINAL) as provider:
        model = await open_model(provider.name, context=2000)
        prompt = "abc" * (model.room(shape=Verdict) - 1)
        await model.respond(prompt, shape=Verdict)
        with pytest.raises(ModelError, match="no room"):
            await model.respond(prompt * 2, shape=Verdict)
    assert [request["messages"][-1]["content"] for request in provider.requests] == [prompt]


async def test_only_offered_tools_are_called_and_with_valid_arguments():
    script = call("shell", "{}"), call("search", '{"q": 1}'), call("search", '{"q": "价格"}'), "Done."
    async with model_server(*script) as provider:
        model = await open_model(provider.name)
        first = await model.act("Find prices", [SEARCH])
        last = await model.act(first.with_results({"c1": {"price": 3}}), [SEARCH])
    assert [(call.name, call.arguments) for call in first.calls] == [("search", {"q": "价格"})]
    assert (last.calls, last.text) == ((), "Done.")
    assert provider.requests[-1]["messages"][-1] == {
        "role": "tool",
        "content": '{"price":3}',
        "tool_call_id": "c1",
    }


async def test_a_plan_uses_known_capabilities_and_has_no_cycle():
    def plan(capability, needs):
        return json.dumps(
            {"steps": [{"id": "a", "capability": capability, "description": "", "needs": needs}]}
        )

    async with model_server(plan("fly", []), plan("search", ["a"]), plan("search", [])) as provider:
        reply = await (await open_model(provider.name)).plan("Compare prices", {"search": "finds pages"})
    assert [(step.capability, step.needs) for step in reply.value.steps] == [("search", [])]


async def test_what_follows_from_sensitive_input_stays_sensitive():
    async with model_server(call("search", '{"q": "x"}')) as near, model_server("Done.") as far:
        reply = await (await open_model(near.name, local=True)).act("Salary", [SEARCH], sensitive=True)
        with pytest.raises(ModelError, match="not marked local"):
            await (await open_model(far.name)).act(reply.with_results({"c1": "y"})[1:], [SEARCH])
    assert far.requests == []
