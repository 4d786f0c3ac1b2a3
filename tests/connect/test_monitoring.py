import asyncio
import json
import logging
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.api import Api, Team
from support.model_server import model_server
from support.plugins import Site, status
from support.servers import ADMIN_TOKEN, clean_environment, eventually

from blackboard.logs import JsonFormatter

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = {"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01"}

THINKER = """
class Thinker(Agent):
    name = "thinker"

    async def answer(self, question, job):
        reply = await (await job.model()).respond(question.text)
        return Opinion("yes", 0.9, reply.value, [(await job.board.get("brief")).cite("ship")])
"""


async def test_metrics_need_their_token_which_opens_nothing_else(team):
    scraper = Api(team.ana.session, team.ana.url, (await team.admin.post("/v1/metrics/tokens"))["token"])
    stranger = Api(team.ana.session, team.ana.url, None)
    assert [(await who.call("GET", "/metrics")).status for who in (stranger, team.ana)] == [401, 403]
    assert (await scraper.call("GET", "S/entries/brief")).status == 403
    await team.ana.call("PUT", "S/entries/brief", 1)
    await team.ana.post(
        "S/tasks", {"goal": "Pay", "steps": [{"id": "s", "capability": "c", "risk": "spending"}]}
    )
    text = (await scraper.call("GET", "/metrics")).body.decode()
    samples = {
        (sample.name.removeprefix("blackboard_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["calls_total", "200", "entries.put"] == samples["calls_total", "428", "entries.put"] == 1
    assert samples["calls_total", "401", "metrics.get"] == 1
    assert (
        samples["call_seconds_bucket", "+Inf", "entries.put"]
        == samples["call_seconds_count", "entries.put"]
        == 2
    )
    assert samples[("open_escalations",)] == 1
    assert "team" not in text


async def test_logs_are_json_lines_with_trace_ids(http, tmp_path):
    server = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "blackboard", "serve", "--data", tmp_path, "--port", "0", "--no-agents"),
        *("--log-level", "info", "--log-format", "json"),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=clean_environment(BLACKBOARD_ADMIN_TOKEN=ADMIN_TOKEN),
    )
    try:
        team = await Team.gather(
            Api(http, (await server.stdout.readline()).split()[-1].decode(), ADMIN_TOKEN)
        )
        await team.bo.put("S/entries/private-key", "private-value", headers=TRACEPARENT)
        reader, writer = await asyncio.open_connection("127.0.0.1", int(team.bo.url.rpartition(":")[2]))
        writer.write(f"GET /v1/me HTTP/1.1\r\nAuthorization: Bearer {team.bo.token}\0\r\n\r\n".encode())
        assert b" 400 " in await reader.readline()
        writer.close()
    finally:
        server.terminate()
        log = (await server.communicate())[1].decode()
    (line,) = [line for line in map(json.loads, log.splitlines()) if line.get("trace_id") == TRACE]
    assert [line[name] for name in ("message", "actor", "space", "status")] == [
        "entries.put",
        "bo",
        "team",
        200,
    ]
    assert "private" not in log and team.bo.token not in log


async def test_a_failure_is_logged_with_its_trace(server, team, caplog, monkeypatch):
    monkeypatch.setattr(server.node.schemas, "check", None)
    assert (await team.ana.call("PUT", "S/entries/a", 1, headers=TRACEPARENT)).refusal == (
        500,
        "internal_error",
    )
    (record,) = [record for record in caplog.records if record.levelno == logging.ERROR]
    line = json.loads(JsonFormatter().format(record))
    assert (line["trace_id"], "TypeError" in line["exception"]) == (TRACE, True)


async def test_nothing_heavy_loads_before_its_first_use(tmp_path):
    program = f"""
import asyncio, pathlib, sys
from blackboard.server.node import Options
from blackboard.server.running import running
async def main():
    async with running(Options(data=pathlib.Path({str(tmp_path)!r}), port=0, agents=False)):
        await asyncio.sleep(0)
asyncio.run(main())
print(*{{"mcp", "apprise", "prometheus_client", "opentelemetry"}} & set(sys.modules), "checked")
"""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, stdout=asyncio.subprocess.PIPE, env=clean_environment()
    )
    assert (await process.communicate())[0].split() == [b"checked"]


async def test_spans_follow_a_trace_from_request_to_agent_to_model(receiver, spawn, tmp_path, monkeypatch):
    protocol = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    Site(tmp_path / "site", monkeypatch).install("thinker", THINKER)
    server = await spawn(agents=True, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url, OTEL_BSP_SCHEDULE_DELAY="50")
    team = await Team.gather(server.admin)
    await status(team.admin, "thinker", "ready", "idle")

    def spans():
        batches = [protocol.ExportTraceServiceRequest.FromString(each.body) for each in receiver.requests]
        found = {
            span.name: span
            for batch in batches
            for resource in batch.resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if span.trace_id.hex() == TRACE
        }
        return {"questions.ask", "opinions.give", "invoke_agent thinker"} <= found.keys() and found

    async with model_server("A private thought.") as provider:
        await team.admin.post("/v1/agent-models", {"model": provider.name})
        question = {"id": "q", "text": "Ship?", "panel": ["thinker"], "options": ["yes", "no"]}
        await team.ana.post(
            "S/questions", question | {"context": {"model": provider.name}}, headers=TRACEPARENT
        )
        found = await eventually(spans, 60)
    request, agent = found["questions.ask"], found["invoke_agent thinker"]
    (model,) = [span for name, span in found.items() if name.startswith("chat ")]
    assert request.parent_span_id.hex() == "00f067aa0ba902b7"
    assert agent.parent_span_id == request.span_id
    assert model.parent_span_id == found["opinions.give"].parent_span_id == agent.span_id
    assert {each.key: each.value.int_value for each in model.attributes}["gen_ai.usage.output_tokens"] == 5
    assert not any(b"private thought" in each.body for each in receiver.requests)
