"""Connections that wait in the caller's own thread, so that their coroutines never suspend.

A trip to an event loop in another thread would take longer than the server takes to answer, and so would
the parser of ``http.client``.
"""

import socket
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

import httptools
from yarl import URL

from blackboard.client.transport import Remote, Transport, problem_from

_READ_BYTES = 65_536
_IDLE_SECONDS = 15
"""Later a firewall may have forgotten a connection without a word, or a proxy left a 408 in it."""
_FRAMING = (b"content-length", b"transfer-encoding")


def closed() -> RuntimeError:
    return RuntimeError("This Client is closed, or was made before a fork. Make a new one.")


class _Connection:
    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self.status = 0
        self.keep_alive = False
        self.idle_since = 0.0
        self._headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []
        self.on_header = self._headers.__setitem__
        self.on_body = self._chunks.append
        self._parser = httptools.HttpResponseParser(self)

    def on_message_complete(self) -> None:
        self.status = self._parser.get_status_code()
        self.keep_alive = self.status >= 200 and self._parser.should_keep_alive()
        self._headers.clear()

    def ask(self, request: bytes, seconds: float) -> bytes:
        deadline, self.status, self.keep_alive = time.monotonic() + seconds, 0, False
        if self.socket.gettimeout() != seconds:
            self.socket.settimeout(seconds)
        try:
            self.socket.sendall(request)
        except ConnectionError:
            # A server may refuse a body, and say why, without reading it.
            self.socket.settimeout(min(seconds, 1))
        while received := self.socket.recv(_READ_BYTES):
            self._parser.feed_data(received)
            if self.status >= 200:
                body = b"".join(self._chunks)
                self._chunks.clear()
                return body
            self.socket.settimeout(max(deadline - time.monotonic(), 1e-6))
        if not self._chunks or any(name.lower() in _FRAMING for name in self._headers):
            raise ConnectionResetError
        # An answer that states no length ends with its connection.
        self.status = self._parser.get_status_code()
        return b"".join(self._chunks)


class ThreadTransport(Transport):
    def __init__(self, remote: Remote) -> None:
        super().__init__(remote)
        self._url = URL(remote.url)
        self._root = self._url.raw_path.rstrip("/")
        self._host = f"Host: {self._url.raw_authority}"
        self._idle: list[_Connection] = []
        self._open: set[_Connection] = set()
        self._closed = threading.Event()

    def close(self) -> None:
        """Calls that other threads are waiting in end too."""
        self._closed.set()
        for connection in list(self._open):
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)
        while idle := self._take_idle():
            self._drop(idle)

    async def pause(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise closed()

    async def attempt(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None, seconds: float
    ) -> bytes:
        lines = [f"{method} {self._root}{path} HTTP/1.1", self._host, *map(": ".join, headers.items())]
        if method != "GET" or body:
            lines.append(f"Content-Length: {len(body or b'')}")
        if not "".join(lines).isprintable():
            raise ValueError("A path or header cannot hold a line break or other control character.")
        request = "\r\n".join([*lines, "", ""]).encode() + (body or b"")
        try:
            # The server may have closed an idle connection. A write that did arrive is safe to repeat.
            if connection := self._take_idle():
                with suppress(ConnectionError, ssl.SSLEOFError):
                    return self._ask(connection, request, seconds)
            return self._ask(self._connect(seconds), request, seconds)
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise (closed() if self._closed.is_set() else self.remote.silent(error)) from error

    def _ask(self, connection: _Connection, request: bytes, seconds: float) -> bytes:
        try:
            answer, status = connection.ask(request, seconds), connection.status
        finally:
            if connection.keep_alive and not self._closed.is_set():
                connection.idle_since = time.monotonic()
                self._idle.append(connection)
            else:
                self._drop(connection)
        self.remote.reached = True
        if status >= 300:
            raise problem_from(status, answer, self.remote.url)
        return answer

    def _take_idle(self) -> _Connection | None:
        try:
            while time.monotonic() - (connection := self._idle.pop()).idle_since > _IDLE_SECONDS:
                self._drop(connection)
            return connection
        except IndexError:
            return None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _connect(self, seconds: float) -> _Connection:
        host = self._url.raw_host
        try:
            connected = socket.create_connection((host, self._url.port or 0), seconds)
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._url.scheme == "https":
                connected = self._tls.wrap_socket(connected, server_hostname=host)
        except ssl.SSLError as error:
            raise self.remote.insecure(error) from error
        except OSError as error:
            raise self.remote.absent() from error
        self._open.add(connection := _Connection(connected))
        if self._closed.is_set():
            self._drop(connection)
            raise closed()
        return connection

    def _drop(self, connection: _Connection) -> None:
        self._open.discard(connection)
        connection.socket.close()
