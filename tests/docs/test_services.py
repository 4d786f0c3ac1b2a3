"""The manual's configuration for systemd and Prometheus, at work on real servers in a temporary folder."""

import asyncio
import configparser
import shlex
import sys
from contextlib import asynccontextmanager

import psutil
import pytest
from support.api import Api
from support.databases import needs
from support.manual import ROOT, documented
from support.servers import command, eventually

UNIT = ROOT / "examples/deployment/blackboard.service"


@asynccontextmanager
async def started(*arguments, **options):
    process = await asyncio.create_subprocess_exec(*map(str, arguments), **options)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


@pytest.fixture
def unit(tmp_path):
    """The example, with its program and its folder moved."""
    program, copy = tmp_path / "blackboard", tmp_path / UNIT.name
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m blackboard "$@"\n')
    program.chmod(0o755)
    text = UNIT.read_text().replace("/opt/blackboard/bin/blackboard", str(program))
    copy.write_text(text.replace("/var/lib/blackboard", str(tmp_path / "state")))
    return copy


@needs("systemd-analyze")
async def test_systemd_finds_no_fault_in_the_unit(unit):
    options = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    async with started("systemd-analyze", "verify", "--man=no", unit, **options) as check:
        said = (await check.communicate())[0].decode()
    # A misspelt key is only warned of. Warnings about the machine's own units are not ours.
    assert (check.returncode, [line for line in said.splitlines() if unit.name in line]) == (0, [])


async def test_the_unit_serves_with_nothing_but_its_own_variables(unit, database, http, tmp_path):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(unit)
    service, state = parser["Service"], tmp_path / "state"
    state.mkdir(int(service["StateDirectoryMode"], 8))
    lines = [service["Environment"]]
    if database:
        example = "postgresql://blackboard:PASSWORD@db.example.org/blackboard?sslmode=require"
        text = documented("deployment.md", "BLACKBOARD_ADMIN_TOKEN=")
        assert example in text
        lines += text.replace(example, database).splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    line = [*shlex.split(service["ExecStart"]), "--port", 0]
    async with started(*line, env=variables, cwd="/", stdout=asyncio.subprocess.PIPE) as server:
        url = (await server.stdout.readline()).split()[-1].decode()
        token = variables["BLACKBOARD_ADMIN_TOKEN"] if database else (state / "admin.token").read_text()
        link = await Api(http, url, token.strip()).post("/v1/logins")
    assert link["url"].startswith("https://blackboard.example.org/")
    assert (server.returncode, (state / "board.sqlite").exists()) == (0, not database)


@needs("prometheus")
@pytest.mark.parametrize("database", [None])
async def test_prometheus_scrapes_a_server(server, http, tmp_path):
    secret, configuration = tmp_path / "blackboard.token", tmp_path / "prometheus.yml"
    _, printed, _ = await command("metrics", "token", "--url", server.url, "--token", server.admin.token)
    secret.write_text(printed)
    text = documented("monitoring.md", "scrape_configs")
    target = server.url.removeprefix("http://")
    for example, real in ("/etc/prometheus/blackboard.token", str(secret)), ("127.0.0.1:8750", target):
        assert example in text
        text = text.replace(example, real)
    configuration.write_text(f"global: {{scrape_interval: 1s}}\n{text}")
    options = [f"--config.file={configuration}", "--web.listen-address=127.0.0.1:0", "--log.level=error"]
    async with started("prometheus", *options, cwd=tmp_path) as prometheus:

        async def scraped():
            for each in psutil.Process(prometheus.pid).net_connections():
                if each.status == psutil.CONN_LISTEN:
                    api = Api(http, f"http://127.0.0.1:{each.laddr.port}", None)
                    reply = await api.call("GET", "/api/v1/query", query="blackboard_revision")
                    return reply.status == 200 and reply.json["data"]["result"]
            return None

        (series,) = await eventually(scraped)
    assert series["metric"]["job"] == "blackboard" and float(series["value"][1]) > 0
