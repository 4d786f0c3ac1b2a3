"""The same jobs in each server's own words, and running them with wrk."""

import base64
import random
import re
import subprocess
import tempfile
from typing import Any, NamedTuple

import msgspec

from benchmarks.peers import SPACE, Peer, program

VALUE = '"' + "v" * 254 + '"'
VALUE_64 = base64.b64encode(VALUE.encode()).decode()
BATCH = 50
STORED_KEYS = 1000

# Keys are 16 hex digits, which is also valid base64 and so suits etcd unchanged. <new> is a random key that
# was never written, <same> repeats it, and <old> is one of those that `preload` wrote.
_SCRIPT = """
local pieces, marks = {%(pieces)s}, {%(marks)s}
local template, key = {}, ""
math.randomseed(%(seed)d)
request = function()
    for i, mark in ipairs(marks) do
        if mark == "new" then
            key = string.format("%%08x%%08x", math.random(2^31 - 1), math.random(2^31 - 1))
        elseif mark == "old" then
            key = string.format("%%016x", math.random(%(stored)d) - 1)
        end
        template[2 * i - 1], template[2 * i] = pieces[i], key
    end
    template[2 * #marks + 1] = pieces[#marks + 1]
    return table.concat(template)
end
"""
_MARK = re.compile("<(new|same|old)>")


class Job(NamedTuple):
    method: str
    path: str
    body: str = ""


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _etcd_creates(count: int) -> Job:
    """etcd lists guards apart from writes. With one new key in each, guards cost it the same look-ups."""
    guard = {"key": "<new>", "target": "CREATE", "createRevision": "0"}
    put = {"requestPut": {"key": "<same>" if count == 1 else "<new>", "value": VALUE_64}}
    return Job("POST", "/v3/kv/txn", _json({"compare": [guard] * count, "success": [put] * count}))


JOBS: dict[str, dict[str, Job]] = {
    "write": {
        "Blackboard": Job("PUT", f"{SPACE}/entries/<new>", VALUE),
        "etcd": _etcd_creates(1),
        "Consul": Job("PUT", "/v1/kv/<new>?cas=0", VALUE),
    },
    "overwrite": {
        "Blackboard": Job("PUT", f"{SPACE}/entries/<old>", VALUE),
        "etcd": Job("POST", "/v3/kv/put", _json({"key": "<old>", "value": VALUE_64})),
        # A new value each time, in case Consul passes over one that is as it was.
        "Consul": Job("PUT", "/v1/kv/<old>", VALUE[:-17] + '<new>"'),
    },
    "transaction": {
        "Blackboard": Job(
            "POST",
            f"{SPACE}/txn",
            _json({"writes": [{"key": "<new>", "value": VALUE[1:-1], "if_version": 0}] * BATCH}),
        ),
        "etcd": _etcd_creates(BATCH),
        "Consul": Job(
            "PUT",
            "/v1/txn",
            _json([{"KV": {"Verb": "cas", "Key": "<new>", "Value": VALUE_64, "Index": 0}}] * BATCH),
        ),
    },
    "read": {
        "Blackboard": Job("GET", f"{SPACE}/entries/<old>"),
        "etcd": Job("POST", "/v3/kv/range", _json({"key": "<old>"})),
        "Consul": Job("GET", "/v1/kv/<old>"),
    },
    "read many": {
        "Blackboard": Job("POST", f"{SPACE}/read", _json({"keys": ["<old>"] * BATCH})),
        "etcd": Job("POST", "/v3/kv/txn", _json({"success": [{"requestRange": {"key": "<old>"}}] * BATCH})),
        "Consul": Job("PUT", "/v1/txn", _json([{"KV": {"Verb": "get", "Key": "<old>"}}] * BATCH)),
    },
}


def with_key(job: Job, key: str) -> Job:
    return Job(job.method, _MARK.sub(key, job.path), _MARK.sub(key, job.body))


def preload(peer: Peer) -> None:
    for number in range(STORED_KEYS):
        method, path, body = with_key(JOBS["write"][peer.name], f"{number:016x}")
        peer.call(method, path, body.encode())


class Load(NamedTuple):
    per_second: float
    cpu_per_request: float
    """The server's, in seconds."""


def run(peer: Peer, job: Job, seconds: int = 5, connections: int = 64) -> Load:
    """Any answer other than a success fails the run."""
    headers = {"Host": "127.0.0.1", "Content-Length": str(len(with_key(job, "0" * 16).body)), **peer.headers}
    lines = [f"{job.method} {job.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    parts = _MARK.split("\r\n".join([*lines, "", job.body]))
    pieces, marks = (", ".join(map(_json, parts[start::2])) for start in (0, 1))
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        seed = random.getrandbits(31)
        script.write(_SCRIPT % {"pieces": pieces, "marks": marks, "seed": seed, "stored": STORED_KEYS})
        script.flush()
        before = peer.cpu_seconds()
        command = [program("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s"]
        report = subprocess.check_output([*command, "-s", script.name, peer.url], text=True)
    done = re.search(r"(\d+) requests in.*Requests/sec: +([\d.]+)", report, re.DOTALL)
    if done is None or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"{peer.name} failed some requests:\n{report}")
    return Load(float(done[2]), (peer.cpu_seconds() - before) / int(done[1]))
