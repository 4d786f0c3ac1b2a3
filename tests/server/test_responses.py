"""The 200 that the server writes itself, as a client without a library meets it."""

import asyncio
import json
import re


async def exchange(api, *requests):
    """Send all at once, and give each answer's status, headers and what follows, up to the close."""
    host, port = api.url.removeprefix("http://").split(":")
    reader, writer = await asyncio.open_connection(host, port)
    for line, *headers in requests:
        line = line.replace("S/", "/v1/spaces/team/")
        lines = [line, f"Host: {host}", f"Authorization: Bearer {api.token}", *headers, "", ""]
        writer.write("\r\n".join(lines).encode())
    received = await reader.read()
    writer.close()
    answers = []
    for answer in re.split(rb"HTTP/1\.[01] ", received)[1:]:
        head, _, body = answer.partition(b"\r\n\r\n")
        status, *fields = head.decode().split("\r\n")
        answers.append((int(status[:3]), dict(field.split(": ", 1) for field in fields), body))
    return answers


async def test_pipelined_answers_are_whole_and_in_order(team):
    await team.ana.put("S/entries/large", "é" * 150_000)
    keys = ["brief", "large", "missing", "large", "brief"]
    requests = [[f"GET S/entries/{key} HTTP/1.1"] for key in keys]
    head, *answers, last = await exchange(
        team.ana, ["HEAD S/entries/brief HTTP/1.1"], *requests, [*requests[0], "Connection: close"]
    )
    assert (head[0], head[2]) == (405, b"")
    assert [json.loads(body).get("key", "missing") for *_, body in answers] == keys
    assert all(int(headers["Content-Length"]) == len(body) for _, headers, body in answers)
    assert (last[0], last[1]["ETag"], last[1]["Connection"]) == (200, '"1"', "close")


async def test_an_http_1_0_client_is_answered_and_its_connection_closed(team):
    for asked in ([], ["Connection: keep-alive"]):
        ((status, headers, body),) = await exchange(team.ana, ["GET S/entries/brief HTTP/1.0", *asked])
        assert (status, headers["Connection"], json.loads(body)["key"]) == (200, "close", "brief")
