"""The example configuration, in a real nginx with TLS in front of two nodes."""

import asyncio
import getpass
import grp
import os
import re
import ssl
from pathlib import Path

import aiohttp
import pytest
from support.api import Api, Team, escaped
from support.databases import needs, run
from support.ports import free_port
from support.servers import ADMIN_TOKEN, eventually

from blackboard.settings import Settings

EXAMPLES = Path(__file__).parents[2] / "examples" / "deployment"
SITE = (EXAMPLES / "nginx.conf").read_text()
_TEMPORARY = "".join(
    f"{kind}_temp_path temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
)


@pytest.fixture
async def front(tmp_path):
    """``await front(*nodes)`` starts nginx and gives the admin's Api through it."""
    key, certificate = tmp_path / "privkey.pem", tmp_path / "fullchain.pem"
    await run(
        *("openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
    )
    trusting = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=certificate))
    started = []

    async def front(*nodes):
        port = free_port()
        site = SITE.replace("listen 443", f"listen 127.0.0.1:{port}").replace(
            "/etc/ssl/blackboard", str(tmp_path)
        )
        servers = "".join(f"server {node.url.removeprefix('http://')};" for node in nodes)
        site = site.replace("server 127.0.0.1:8750;", servers)
        main = f"user {getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name}; daemon off; "
        main += f"pid pid; events {{}} http {{ access_log off; {_TEMPORARY}\n{site}\n}}"
        (tmp_path / "nginx.conf").write_text(main)
        started.append(
            await asyncio.create_subprocess_exec("nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr")
        )
        admin = Api(session, f"https://127.0.0.1:{port}", ADMIN_TOKEN)

        async def listening():
            try:
                return await admin.get("/readyz")
            except aiohttp.ClientConnectorError:
                assert started[-1].returncode is None

        await eventually(listening)
        return admin

    async with aiohttp.ClientSession(connector=trusting) as session:
        yield front
    for process in started:
        process.terminate()
        await process.wait()


@needs("nginx")
async def test_keys_large_values_and_long_polls_pass_through(front, server, tmp_path):
    ana = (await Team.gather(await front(server))).ana
    parked = asyncio.create_task(ana.get("S/events", wait=300))
    await server.parked()
    key = "a//b/../c%2F é?.html"
    await ana.put(f"S/entries/{escaped(key)}", 1)
    assert [event["key"] for event in (await parked)["events"]] == [key]

    await ana.post("S/txn", {"writes": [{"key": f"n/{n}", "value": "x" * 10**6} for n in range(3)]})
    assert (await ana.call("PUT", "S/entries/big", "x" * 2**21)).refusal == (413, "value_too_large")

    trust = ssl.create_default_context(cafile=tmp_path / "fullchain.pem")
    _, vanishing = await asyncio.open_connection("127.0.0.1", ana.url.rpartition(":")[2], ssl=trust)
    headers = f"Host: board\r\nAuthorization: Bearer {ana.token}"
    vanishing.write(f"GET /v1/spaces/team/events?wait=300 HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    await server.parked()
    vanishing.transport.abort()
    await eventually(lambda: not server.node.board.watches)

    await server.stop()
    reply = await ana.call("GET", f"S/entries/{escaped(key)}")
    assert reply.refusal == (503, "no_node") and reply.headers["Retry-After"] == "1"
    assert reply.headers["Content-Type"] == "application/problem+json"


@needs("nginx")
async def test_a_write_that_nginx_sends_to_a_second_node_is_made_once(front, join, relay, postgres):
    dying, other = await join(relay.url, process=True), await join()
    ana = (await Team.gather(await front(dying, other))).ana
    # The node dies once its commit is on its way, so nginx gets no answer to a write that is made.
    committing, sent = relay.at(b"COMMIT", "freeze"), 0
    while not committing.is_set():
        sent += 1
        write = asyncio.create_task(ana.put("S/entries/n", sent, headers={"If-Match": "*"}))
        await eventually(lambda: write.done() or committing.is_set())  # noqa: B023
    await dying.kill()
    relay.mend()
    assert (await write)["version"] == sent
    assert [event["value"] for event in await ana.all_events("n")] == list(range(1, sent + 1))


def test_nginx_outwaits_the_longest_long_poll():
    assert int(re.search(r"proxy_read_timeout (\d+)s", SITE)[1]) > Settings().max_wait
