"""Each provider's requests, errors and limits."""

import asyncio
import traceback

import pytest
from aiohttp import web
from support.manual import documented, entry_points
from support.model_server import chat, model_server, refusal

from blackboard.models import Image, ModelError, Tool, Usage, open_embedder, open_model
from blackboard.models.attempts import Patience
from blackboard.models.providers import parse_name

KEY = "secret-key-0123456789"
CLOCK = Tool("clock", "Tells the time", {"type": "object"})


async def hasty(name, **options):
    model = await open_model(name, **options)
    model.patience = Patience(first_pause=0)
    return model


def claude(*content, stop="end_turn"):
    usage = {"input_tokens": 7, "output_tokens": 3, "cache_read_input_tokens": 2}
    return {"model": "claude-served", "content": content, "stop_reason": stop, "usage": usage}


@pytest.mark.parametrize(
    ("name", "provider", "model", "url"),
    [
        ("ollama:qwen3:8b", "ollama", "qwen3:8b", None),
        (" OpenAI:gpt-5 ", "openai", "gpt-5", None),
        ("openai:a/b@2@http://127.0.0.1:1/v1", "openai", "a/b@2", "http://127.0.0.1:1/v1"),
        ("qwen3:8b@http://127.0.0.1:1", "openai", "qwen3:8b", "http://127.0.0.1:1"),
        ("http://127.0.0.1:1/v1", "openai", "", "http://127.0.0.1:1/v1"),
        ("Qwen/Qwen3-8B", "local", "Qwen/Qwen3-8B", None),
    ],
)
def test_names(name, provider, model, url):
    found, connection = parse_name(name)
    assert (found, connection.model, connection.url) == (provider, model, url)


@pytest.mark.parametrize("name", ["gpt-5", "", "ollama:", "opneai:gpt-5"])
def test_no_remote_provider_is_guessed(name):
    with pytest.raises(ModelError, match="PROVIDER:MODEL"):
        parse_name(name)


@pytest.mark.parametrize(
    ("answer", "code", "tries"),
    [
        (refusal(401), "model_denied", 1),
        (refusal(429, code="insufficient_quota"), "model_denied", 1),
        (refusal(429), "model_rate_limited", 3),
        (refusal(429, headers={"Retry-After": "3600"}), "model_rate_limited", 1),
        (refusal(529), "model_unavailable", 3),
        (refusal(400, code="context_length_exceeded"), "model_too_long", 1),
        (refusal(400, "prompt is too long: 9 tokens > 8 maximum"), "model_too_long", 1),
        (refusal(400, "Invalid 'input[0]': maximum input length is 8192 tokens."), "model_too_long", 1),
        (refusal(429, headers={"retry-after-ms": "3600000"}), "model_rate_limited", 1),
        (chat("The answer is", finish="abort"), "model_unavailable", 3),
        (chat("The answer is", finish="error"), "model_unavailable", 3),
        (chat("Yes yes yes", finish="repetition"), "model_cut_off", 3),
        (refusal(404), "model_unknown", 1),
        (refusal(400), "model_rejected", 1),
        (refusal(307, headers={"Location": "/elsewhere"}), "model_rejected", 1),
        (lambda _: web.Response(text="<html>"), "model_unavailable", 3),
    ],
)
async def test_only_passing_failures_are_retried(answer, code, tries):
    async with model_server(answer) as provider:
        with pytest.raises(ModelError) as failure:
            await (await hasty(provider.name)).respond("Hello")
    assert (failure.value.code, len(provider.requests)) == (code, tries)


async def test_a_silent_server_times_out():
    release = asyncio.Event()
    async with model_server(lambda _: release.wait()) as provider:
        with pytest.raises(ModelError, match="did not answer"):
            await (await open_model(provider.name, timeout=0.05, retries=0)).respond("Hello")


async def test_a_key_goes_only_to_its_own_provider_and_into_no_error(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-alone")
    monkeypatch.setenv("BLACKBOARD_MODEL_KEY", KEY + "\n")
    async with model_server(refusal(401, f"Bad key {KEY}, or sk-ab***89")) as provider:
        with pytest.raises(ModelError) as failure:
            await (await open_model(provider.name)).respond("Hello")
        with pytest.raises(ModelError) as in_url:
            await open_model(provider.url.replace("//", f"//me:{KEY}@"))
    assert [headers["Authorization"] for headers in provider.headers] == [f"Bearer {KEY}"]
    shown = "".join(traceback.format_exception(failure.value)) + str(in_url.value)
    assert KEY not in shown
    assert "sk-ab" not in shown


async def test_fields_that_a_server_refuses_are_replaced():
    script = (
        refusal(400, "Use 'max_completion_tokens' instead."),
        refusal(400, "response_format is unavailable"),
    )
    async with model_server(*script, "[1]") as provider:
        reply = await (await open_model(provider.name)).respond(
            "Count", shape=list[int], images=[Image(b"png")]
        )
    assert reply.value == [1]
    assert set(provider.requests[-1]) == {"model", "messages", "max_completion_tokens"}
    assert (
        provider.requests[-1]["messages"][-1]["content"][0]["image_url"]["url"]
        == "data:image/png;base64,cG5n"
    )


async def test_a_server_that_drops_input_is_caught():
    async with model_server(chat("Fine.", usage=(2048, 2))) as provider:
        with pytest.raises(ModelError, match="read only 2048 tokens"):
            await (await open_model(provider.name, context=100_000)).respond("word " * 9000)


@pytest.mark.parametrize(("owner", "local"), [("vllm", True), ("some-gateway", False)])
async def test_a_server_on_this_machine_is_local_only_if_it_runs_the_model(owner, local):
    listing = {"data": [{"id": "m", "owned_by": owner, "max_model_len": 5000}]}
    async with model_server(pages={"/v1/models": listing}) as provider:
        model = await open_model(provider.url)
    assert (model.name, model.context, model.local) == ("openai:m", 5000, local)


@pytest.mark.parametrize(("remote_host", "local"), [("", True), ("https://cloud.example", False)])
async def test_ollama_is_told_its_context_and_not_to_cut(remote_host, local):
    pages = {
        "/v1/models": {"data": [{"id": "test", "owned_by": "library"}]},
        "/api/show": {"model_info": {"llama.context_length": 8000}, "remote_host": remote_host},
    }
    said = {"content": "", "thinking": "hm", "tool_calls": [{"function": {"name": "clock", "arguments": {}}}]}
    async with model_server({"model": "test", "message": said}, pages=pages) as provider:
        model = await open_model(provider.name)
        reply = await model.act("Time?", [CLOCK])
        embedder = await open_embedder(provider.name)
    assert (model.local, embedder.local, reply.calls[0].name) == (local, local, "clock")
    assert (provider.requests[0]["options"]["num_ctx"], provider.requests[0]["truncate"]) == (8000, False)


async def test_anthropic_gets_its_thinking_back_and_all_results_in_one_turn(monkeypatch):
    thought = {"type": "thinking", "thinking": "hm", "signature": "s"}
    uses = [{"type": "tool_use", "id": id, "name": "clock", "input": {}} for id in "ab"]
    script = claude(thought, *uses, stop="tool_use"), claude(thought, {"type": "text", "text": "Noon."})
    async with model_server(*script) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        model = await open_model("anthropic:claude")
        first = await model.act("Time?", [CLOCK], system="Be brief", images=[Image(b"png")])
        last = await model.act(first.with_results({"a": "12", "b": "12"}), [CLOCK])
    assert (last.text, last.model, last.usage, model.local) == ("Noon.", "claude-served", Usage(9, 3), False)
    asked, called, answered = provider.requests[1]["messages"]
    assert asked["content"][0]["source"] == {"type": "base64", "media_type": "image/png", "data": "cG5n"}
    assert called["content"] == [thought, *uses]
    assert [block["tool_use_id"] for block in answered["content"]] == ["a", "b"]
    assert (provider.requests[0]["system"], provider.headers[0]["x-api-key"]) == ("Be brief", KEY)


@pytest.mark.parametrize(
    ("stop", "code"),
    [
        ("max_tokens", "model_cut_off"),
        ("model_context_window_exceeded", "model_cut_off"),
        ("refusal", "model_refused"),
    ],
)
async def test_anthropic_stop_reasons(stop, code):
    async with model_server(claude({"type": "text", "text": "Yes"}, stop=stop)) as provider:
        with pytest.raises(ModelError) as failure:
            await (await open_model(f"anthropic:claude@{provider.url}")).respond("Is it?")
    assert failure.value.code == code


async def test_a_provider_is_a_plugin(tmp_path, monkeypatch):
    (tmp_path / "echo_provider.py").write_text(documented("models.md", "class Echo"))
    (info := tmp_path / "echo-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: echo\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points("models.md", "echo_provider"))
    monkeypatch.syspath_prepend(tmp_path)
    reply = await (await open_model("echo:any")).respond("Hello")
    assert reply.text == "Hello"
    assert reply.usage.output_tokens > 0


async def test_an_endpoint_embeds_unescaped_text_in_order():
    def embed(body):
        rows = [{"index": n, "embedding": [len(text), 4]} for n, text in enumerate(body["input"])]
        return {"data": rows[::-1]}

    async with model_server(embed) as provider:
        vectors = await (await open_embedder(provider.name)).embed(["数据库", "a"])
    assert vectors[0].tolist() == pytest.approx([0.6, 0.8])
    assert provider.requests[0]["input"] == ["a", "数据库"]


async def test_a_text_that_is_refused_in_unknown_words_is_embedded_in_halves():
    def embed(body):
        if max(map(len, body["input"])) > 100:
            return refusal(422, "That is more than I can chew.")(body)
        return {"data": [{"index": n, "embedding": [3, 4]} for n in range(len(body["input"]))]}

    async with model_server(embed) as provider:
        vectors = await (await open_embedder(provider.name)).embed(["word " * 70, "a"])
    assert vectors.tolist() == [pytest.approx([0.6, 0.8])] * 2


async def test_calls_that_share_an_id_each_get_their_own_result():
    call = {"id": "same", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
    async with model_server(chat(None, finish="tool_calls", calls=[call, call])) as provider:
        reply = await (await open_model(provider.name)).act("Time?", [CLOCK])
    results = {call.id: str(number) for number, call in enumerate(reply.calls)}
    assert [message.text for message in reply.with_results(results)[-2:]] == ["0", "1"]


async def test_a_reply_that_ollama_broke_off_is_not_taken_for_a_whole_one():
    said = {"model": "m", "message": {"content": "The answer is"}, "done": False}
    async with model_server(said, pages={"/api/show": {}}) as provider:
        with pytest.raises(ModelError, match="cut off"):
            await (await hasty(f"ollama:m@{provider.url}")).respond("Hello")
