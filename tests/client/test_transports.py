"""Both clients' connections, when the server or the way to it misbehaves."""

import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from blackboard.client import AsyncClient, Client, Problem, Write, thread_transport


class InThreads:
    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        return partial(asyncio.to_thread, getattr(self._client, name))


@asynccontextmanager
async def blocking(*arguments, **options):
    with Client(*arguments, **options) as client:
        yield InThreads(client)


@pytest.fixture(params=[AsyncClient, blocking], ids=["async", "blocking"])
def connect(request):
    return request.param


def answering(handler):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    return TestServer(app)


async def test_a_write_whose_answer_is_lost_is_done_once(connect, http, team):
    attempts = []

    async def forward_and_drop_the_first_answer(request):
        url, body = team.ana.url + request.raw_path, await request.read()
        async with http.request(request.method, url, data=body, headers=request.headers) as response:
            attempts.append(response.status)
            if len(attempts) == 1:
                request.transport.abort()
            return web.Response(status=response.status, body=await response.read())

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", forward_and_drop_the_first_answer)
    async with (
        TestServer(app) as proxy,
        connect(str(proxy.make_url("")), team.ana.token, space="team") as client,
    ):
        answer = await client.txn([Write("k", 1, if_version="*")])
    assert (attempts, answer["writes"][0]["version"]) == ([200, 200], 1)


async def test_something_that_is_not_a_server_is_named_and_its_redirect_is_not_followed(connect):
    seen = []

    async def page(request):
        seen.append(request.path)
        if request.method == "PUT":
            raise web.HTTPTemporaryRedirect("/login")
        return web.Response(text="<html>")

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", page)
    async with TestServer(app) as other, connect(str(other.make_url("")), "t", space="s") as client:
        for call in (client.get("k"), client.put("k", 1)):
            with pytest.raises(Problem, match="as a Blackboard server does"):
                await call
    assert seen == ["/v1/spaces/s/entries/k"] * 2


async def test_a_server_that_never_answered_is_not_waited_for(connect, server):
    await server.stop()
    async with connect(server.url, "token", space="team", retry_for=10_000) as client:
        with pytest.raises(Problem, match="No server answers"):
            await client.get("k")


async def test_a_connection_that_the_server_closed_while_idle_is_no_failure(connect, server, team):
    async with connect(server.url, team.ana.token, space="team", retry_for=0) as client:
        await client.put("k", "x" * 500_000)
        await server.stop()
        await server.start()
        assert (await client.get("k")).value == "x" * 500_000


async def test_a_body_that_is_refused_unread_gives_the_reason(connect, team):
    async with connect(team.ana.url, team.ana.token, space="team") as client:
        with pytest.raises(Problem, match="max_request_bytes"):
            await client.put("k", "x" * 20_000_000)
        assert (await client.put("k", 1)).version == 1


async def test_an_answer_in_chunks_under_a_path_and_one_that_never_comes(connect):
    async def page(request):
        if request.path != "/board/chunks":
            await asyncio.Future()
        response = web.StreamResponse()
        await response.prepare(request)
        for chunk in (b"[1,", b"2]"):
            await response.write(chunk)
        return response

    async with answering(page) as other:
        async with connect(str(other.make_url("/board/")), "t") as client:
            assert await client.request("GET", "/chunks") == [1, 2]
            with pytest.raises(ValueError):
                await client.request("GET", "/chunks", headers={"A": "b\r\nC: d"})
        async with connect(str(other.make_url("")), "t", timeout=0.01, retry_for=0) as client:
            with pytest.raises(Problem, match=r"did not answer in time|No server answers"):
                await client.request("GET", "/silence")


async def test_the_blocking_client_speaks_tls_only_to_a_server_that_it_trusts(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)

    async def page(request):
        return web.json_response(request.secure)

    other = answering(page)
    await other.start_server(ssl=context)
    async with other:
        async with blocking(str(other.make_url("")), "t") as client:
            with pytest.raises(Problem, match="The TLS connection"):
                await client.request("GET", "/")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        async with blocking(str(other.make_url("")), "t") as client:
            assert await client.request("GET", "/") is True


async def test_closing_the_blocking_client_ends_a_wait_in_another_thread(server, team):
    with Client(server.url, team.ana.token, space="team") as client:
        waiting = asyncio.create_task(asyncio.to_thread(next, client.watch("w/")))
        await server.parked()
    with pytest.raises(RuntimeError, match="closed"):
        await waiting


@asynccontextmanager
async def proxy(*scripts):
    """Each connection in turn is sent its script's bytes, a piece for each request, and None closes it."""
    scripts, writers = list(scripts), []

    async def serve(reader, writer):
        writers.append(writer)
        for piece in scripts.pop(0):
            if piece is None:
                writer.close()
            else:
                await reader.readuntil(b"\r\n\r\n")
                writer.write(piece)

    async with await asyncio.start_server(serve, "127.0.0.1") as listening:
        try:
            yield f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}"
        finally:
            for writer in writers:
                writer.close()


def answer(digit):
    return b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d" % digit


async def test_a_late_answer_is_never_taken_for_the_next_calls(connect):
    async def serve(reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            if b"/first" in await reader.readuntil(b"\r\n\r\n"):
                writer.write(b"HTTP/1.1 103 Early Hints\r\n\r\n")
                await reader.readuntil(b"\r\n\r\n")
                writer.write(answer(1))
            writer.write(answer(2))

    async with await asyncio.start_server(serve, "127.0.0.1") as listening:
        url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}"
        async with connect(url, "t", timeout=0.2, retry_for=0) as client:
            with pytest.raises(Problem, match=r"did not answer in time|No server answers"):
                await client.request("GET", "/first")
            assert await client.request("GET", "/second", params={"wait": 60}) == 2


async def test_an_answer_may_end_with_its_connection_but_not_before_its_length(connect):
    whole, cut = b"HTTP/1.0 200 OK\r\n\r\n12", b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n12"
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n12\r\n"
    scripts = [whole, None], [cut, None], [chunked, None]
    async with proxy(*scripts) as url, connect(url, "t", retry_for=0) as client:
        assert await client.request("GET", "/whole") == 12
        for _ in range(2):
            with pytest.raises(Problem, match="before the connection broke"):
                await client.request("GET", "/cut")


async def test_the_blocking_client_does_not_trust_a_connection_that_was_long_idle(monkeypatch):
    """A firewall forgets it without a word, and the call would wait for its whole time-out."""
    monkeypatch.setattr(thread_transport, "_IDLE_SECONDS", -1)
    async with proxy([answer(1)], [answer(2)]) as url, blocking(url, "t", retry_for=0) as client:
        assert [await client.request("GET", "/") for _ in range(2)] == [1, 2]
