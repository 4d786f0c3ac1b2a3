"""Starting Blackboard and its peers: real, durable servers on loopback, each with an empty folder."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import msgspec
import psutil

SPACE = "/v1/spaces/bench"


@dataclass
class Peer:
    name: str
    url: str
    process: psutil.Process
    folder: Path
    headers: dict[str, str] = field(default_factory=dict)
    admin_token: str = ""

    def call(self, method: str, path: str, body: object = None, token: str | None = None) -> Any:
        headers = {"Authorization": f"Bearer {token}"} if token else self.headers
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        with urlopen(Request(self.url + path, data, headers, method=method), timeout=60) as response:
            return msgspec.json.decode(response.read() or b"null")

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return float(times.user + times.system)

    def memory(self) -> int:
        return int(self.process.memory_info().rss)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise SystemExit(f"{name} is not on PATH. docs/performance.md says how to install it.")


@contextmanager
def launched(command: Sequence[object], **variables: str) -> Iterator[psutil.Process]:
    process = subprocess.Popen(
        list(map(str, command)),
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        yield psutil.Process(process.pid)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        process.kill()
        process.wait()


def wait_until_up(ask: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(OSError):
            if ask():
                return
        time.sleep(0.005)
    raise SystemExit("A server did not start within a minute.")


@contextmanager
def blackboard(*arguments: str, folder: Path | None = None, agents: bool = False) -> Iterator[Peer]:
    """With a space ``bench`` and an agent's token in ``headers``. Given a folder, it opens that board."""
    with tempfile.TemporaryDirectory() as scratch:
        port, admin, data = free_port(), secrets.token_urlsafe(), folder or Path(scratch)
        command = [sys.executable, "-m", "blackboard", "serve", "--data", data, "--port", port, *arguments]
        with launched(command + ([] if agents else ["--no-agents"]), BLACKBOARD_ADMIN_TOKEN=admin) as process:
            peer = Peer("Blackboard", f"http://127.0.0.1:{port}", process, data, admin_token=admin)
            wait_until_up(lambda: peer.call("GET", "/healthz"))
            if "bench" not in peer.call("GET", "/v1/me", token=admin)["spaces"]:
                peer.call("POST", "/v1/spaces", {"name": "bench"}, admin)
            token = peer.call("POST", "/v1/tokens", {"agent": "load", "spaces": ["bench"]}, admin)["token"]
            peer.headers = {"Authorization": f"Bearer {token}"}
            yield peer


@contextmanager
def etcd() -> Iterator[Peer]:
    url, raft = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *(program("etcd"), "--data-dir", folder, "--initial-cluster", f"default={raft}"),
            *("--listen-client-urls", url, "--advertise-client-urls", url),
            *("--listen-peer-urls", raft, "--initial-advertise-peer-urls", raft),
        ]
        with launched(command) as process:
            peer = Peer("etcd", url, process, Path(folder))
            wait_until_up(lambda: peer.call("POST", "/v3/kv/put", {"key": "dXA=", "value": "dXA="}))
            yield peer


@contextmanager
def redis() -> Iterator[Peer]:
    """It speaks no HTTP, so only its port is of use."""
    port = free_port()

    def listening() -> bool:
        with socket.create_connection(("127.0.0.1", port)):
            return True

    with tempfile.TemporaryDirectory() as folder:
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", folder]
        with launched([*command, "--appendonly", "yes", "--appendfsync", "always"]) as process:
            wait_until_up(listening)
            yield Peer("Redis Streams", f"redis://127.0.0.1:{port}", process, Path(folder))


@contextmanager
def consul() -> Iterator[Peer]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "consul.json")
        settings = {
            "server": True,
            "bootstrap_expect": 1,
            "data_dir": folder,
            "bind_addr": "127.0.0.1",
            "disable_update_check": True,
            "performance": {"raft_multiplier": 1},
            "limits": {"http_max_conns_per_client": 50_000},
            "ports": {
                "http": port,
                "server": free_port(),
                "serf_lan": free_port(),
                "serf_wan": -1,
                "dns": -1,
            },
        }
        config.write_bytes(msgspec.json.encode(settings))
        with launched([program("consul"), "agent", "-config-file", config]) as process:
            peer = Peer("Consul", f"http://127.0.0.1:{port}", process, Path(folder))
            wait_until_up(lambda: peer.call("PUT", "/v1/kv/up", b"1"))
            yield peer
