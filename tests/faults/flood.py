"""One agent floods a server with default settings. Another caller must be served, in bounded memory."""

import argparse
import asyncio
import itertools
import socket
import sys
from collections import Counter
from contextlib import suppress

import psutil
from faults.soak import MIB, real_server
from support.api import Team

from blackboard.resources import file_limit, raise_file_limit

MOST_MEMORY = 1024 * MIB
_names = itertools.count()


def floods():
    """The number of connections, and what each sends. No answer is read beyond its first line."""
    yield "Small writes", 12_000, lambda: (f"PUT entries/f/{next(_names)}", 1, b"1")
    value = b'"' + b"x" * 10**6 + b'"'
    yield "Writes of 1 MB", 1500, lambda: (f"PUT entries/large/{next(_names)}", len(value), value)
    yield "Bodies of 16 MB that stop short", 150, lambda: ("POST txn", 16 * MIB, value * 15)
    yield "Pages of 4 MB that are never read", 1500, lambda: ("GET entries?prefix=large/", 0, b"")
    yield (
        "Parked long-polls",
        min(18_000, file_limit() - 500),
        lambda: ("GET events?prefix=no&wait=300", 0, b""),
    )


async def send(server, token, request, statuses, held):
    line, length, body = request
    loop, bare = asyncio.get_running_loop(), socket.socket()
    held.append(bare)
    bare.setblocking(False)
    bare.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    line = line.replace(" ", " /v1/spaces/team/")
    head = f"{line} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {token}\r\n"
    with suppress(OSError):
        await loop.sock_connect(bare, ("127.0.0.1", server.port))
        await loop.sock_sendall(bare, f"{head}Content-Length: {length}\r\n\r\n".encode())
        await loop.sock_sendall(bare, body)
        statuses[(await loop.sock_recv(bare, 12))[9:].decode() or "closed"] += 1


async def flood(server, team, token, count, request):
    """Gives the flooder's answers, the other caller's, and the server's greatest memory."""
    process, statuses, others, held, memory = psutil.Process(server.process.pid), Counter(), Counter(), [], 0
    senders, quiet = [], 0
    while quiet < 30:
        answered, sent = statuses.total(), len(senders)
        for _ in range(min(500, count - sent)):
            senders.append(asyncio.create_task(send(server, token, request(), statuses, held)))
        await asyncio.sleep(0.1)
        others[(await team.bo.call("PUT", f"S/entries/other/{next(_names)}", 1)).status] += 1
        memory = max(memory, process.memory_info().rss)
        quiet = quiet + 1 if (statuses.total(), len(senders)) == (answered, sent) else 0
    statuses["unanswered"] = count - statuses.total()
    for sender in senders:
        sender.cancel()
    await asyncio.wait(senders)
    for bare in held:
        bare.close()
    return dict(statuses), dict(others), memory


async def _long_form(store):
    held = True
    async with real_server(store) as server:
        team = await Team.gather(server.admin)
        flooder = await team.ana.add_agent("flooder")
        for name, count, request in floods():
            statuses, others, memory = await flood(server, team, flooder.token, count, request)
            print(
                f"{name}, {count:,} at once: {statuses}. Another caller: {others}. {memory // MIB} MiB.",
                flush=True,
            )
            held &= set(others) == {200} and memory < MOST_MEMORY
    return held


def main():
    parser = argparse.ArgumentParser("scripts/faults flood", description=__doc__)
    parser.add_argument("store", choices=["sqlite", "postgres"])
    raise_file_limit()
    if not asyncio.run(_long_form(parser.parse_args().store)):
        sys.exit("Another caller was refused, or memory went over its bound.")


if __name__ == "__main__":
    main()
