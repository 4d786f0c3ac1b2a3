"""The adapters against real models, which are too small to judge: only the plumbing is checked."""

from typing import Literal

import pytest
from msgspec import Struct
from support.llama import SMALL_MODEL, downloaded, llama_server

from blackboard.models import ModelError, Tool, open_embedder, open_model


class Verdict(Struct, forbid_unknown_fields=True):
    answer: Literal["yes", "no"]


@pytest.fixture(scope="module")
def llama():
    with llama_server(context=1024) as url:
        yield url


async def test_llama_cpp_states_its_context_and_follows_a_schema(llama):
    model = await open_model(llama)
    assert (model.name, model.local, model.context) == ("openai:smol", True, 1024)
    reply = await model.respond("Is Paris in France?", shape=Verdict)
    assert isinstance(reply.value, Verdict)
    assert reply.model == "smol"
    assert reply.usage.input_tokens > 20 > reply.usage.output_tokens > 0


async def test_llama_cpp_reports_a_cut_off_reply_and_a_long_input(llama):
    model = await open_model(llama, context=100_000, retries=0)
    with pytest.raises(ModelError) as cut:
        await model.respond("Tell a long story.", max_tokens=3)
    with pytest.raises(ModelError) as long:
        await model.respond("many words " * 2000)
    assert (cut.value.code, long.value.code) == ("model_cut_off", "model_too_long")


async def test_a_local_model_is_held_to_schemas_and_tools():
    model = await open_model(str(downloaded(SMALL_MODEL)))
    assert model.local
    assert isinstance((await model.respond("Is Paris in France?", shape=Verdict)).value, Verdict)
    city = {"properties": {"city": {"enum": ["Paris"]}}, "required": ["city"], "additionalProperties": False}
    reply = await model.act("Weather in Paris?", [Tool("weather", "Get weather", {"type": "object", **city})])
    assert [(call.name, call.arguments) for call in reply.calls] == [("weather", {"city": "Paris"})]


async def test_a_local_embedder_reads_a_long_text_to_its_end():
    embedder = await open_embedder(str(downloaded("sentence-transformers/all-MiniLM-L6-v2")))
    filler = "The weather was mild that day. " * 40
    query, ending, plain = await embedder.embed(["database", filler + "We chose PostgreSQL. " * 30, filler])
    assert query @ query == pytest.approx(1)
    assert query @ ending > query @ plain + 0.05
