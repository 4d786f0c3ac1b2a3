"""Concurrent clients. Each request goes to a node picked at random, and what comes back is recorded."""

import asyncio
import itertools
import random

import aiohttp
from history.records import Hold, Put, Read, Write
from support.api import NO_BODY
from support.servers import eventually

KEYS = [f"k/{group}/{number}" for group in "ab" for number in range(4)]
WATCHED = ["k/", "k/a/", "_tuples/"]
SHORT_LEASES = (0.001, 0.05)
CONDUCTS = ["finish"] * 3 + ["race"] * 3 + ["dawdle", "release", "vanish"]


class Client:
    def __init__(self, api, urls, history, seed):
        self.apis = [api.at(url) for url in urls]
        self.history = history
        self.random = random.Random(seed)
        self.marks = (f"{seed}/{number}" for number in itertools.count())
        self.versions = dict.fromkeys(KEYS, 0)

    def new_value(self):
        return {"mark": next(self.marks), "large": self.random.getrandbits(80), "text": "é\x00😀"}

    async def attempt(self, method, path, body=NO_BODY, **options):
        """The reply, or None if the server was away or went away."""
        try:
            reply = await self.random.choice(self.apis).call(method, path, body, **options)
            if reply.status != 503:
                if reply.status not in (200, 204, 404, 409, 412):
                    self.history.surprises.append(f"{method} {path}: {reply.body}")
                    raise asyncio.CancelledError  # This client ends here, and the others go on.
                return reply
            assert "Retry-After" in reply.headers
            self.history.interrupted += reply.json["code"] == "outcome_unknown"
        except aiohttp.ClientConnectorError:
            pass
        except aiohttp.ClientError:
            self.history.interrupted += 1
        await asyncio.sleep(0.02)
        return None

    async def insist(self, *request, **options):
        while (reply := await self.attempt(*request, **options)) is None:
            pass
        return reply

    def once(self, headers=None):
        return {"Idempotency-Key": next(self.marks), **(headers or {})}

    async def change_surely(self, method, path, body):
        return await self.insist(method, path, body, headers=self.once())

    async def change(self, method, path, body, headers=None):
        """Mostly until it is answered, and now and then once more. Sometimes a single try without a key."""
        # The HTTP library sends a PUT again by itself when a connection drops, so that always needs a key.
        if method != "PUT" and self.random.random() < 0.15:
            return await self.attempt(method, path, body, headers=headers)
        headers = self.once(headers)
        reply = await self.insist(method, path, body, headers=headers)
        if reply.status == 200 and self.random.random() < 0.2:
            again = await self.insist(method, path, body, headers=headers)
            self.history.repeats.append((reply.json, again.json))
        return reply

    async def read(self):
        floor, keys = self.history.floor, self.random.sample(KEYS, self.random.choice([1, 1, 4]))
        if len(keys) == 1:
            reply = await self.insist("GET", f"S/entries/{keys[0]}")
            entries = [reply.json] if reply.status == 200 else []
        else:
            entries = (await self.insist("POST", "S/read", {"keys": keys})).json["entries"]
        found = dict.fromkeys(keys, (0, None)) | {e["key"]: (e["version"], e["value"]) for e in entries}
        self.history.reads.append(Read(floor, found))
        self.history.saw(*(entry["revision"] for entry in entries))
        self.versions |= {key: version for key, (version, _) in found.items()}
        return keys

    async def write(self):
        """Read, then change what was read: one key, or several with one more that is only checked."""
        first, *others = keys = await self.read()
        guards = {key: self.versions[key] for key in keys if others or self.random.random() < 0.7}
        values = {first: self.new_value()}
        for key in others[1:]:
            values[key] = None if guards[key] and self.random.random() < 0.3 else self.new_value()
        write = Write(self.history.floor, guards, values)
        self.history.writes.append(write)
        if others:
            checks = [{"key": others[0], "version": guards[others[0]]}]
            writes = [
                {"key": key, "if_version": guards[key], **({"value": value} if value else {"delete": True})}
                for key, value in values.items()
            ]
            reply = await self.change("POST", "S/txn", {"checks": checks, "writes": writes})
        else:
            guard = {"If-Match": f'"{guards[first]}"' if guards else "*"}
            reply = await self.change("PUT", f"S/entries/{first}", values[first], guard)
        if reply and reply.status == 200:
            write.answer = reply.json["writes"] if others else [reply.json]
            self.history.saw(*(told["revision"] for told in write.answer))
        elif reply:
            write.refused = True

    async def put_tuple(self):
        put = Put({"kind": "job", **self.new_value()})
        self.history.puts.append(put)
        if reply := await self.change("POST", "S/tuples", {"value": put.value}):
            put.answer = reply.json

    async def take_tuple(self, conduct=None):
        """To "finish" is sure to work, and to "dawdle" sure to be late. To "race" may go either way."""
        conduct = conduct or self.random.choice(CONDUCTS)
        wanted = {"template": {"kind": "job"}, "wait": 0.05, "lease": self.random.uniform(*SHORT_LEASES)}
        change = self.change
        if conduct == "finish":
            wanted["lease"], change = 3600, self.change_surely
        reply = await change("POST", "S/tuples/take", wanted)
        if reply is None or reply.status == 204:
            return
        hold, lease = Hold(reply.json), f"/v1/leases/{reply.json['lease']}"
        self.history.holds.append(hold)
        if conduct == "release":
            await change("POST", f"{lease}/release", {})
        elif conduct != "vanish":
            if conduct == "dawdle":
                await eventually(lambda: self.is_lost(hold))
            hold.result = self.new_value()
            if reply := await change("POST", f"{lease}/ack", {"result": hold.result}):
                hold.ack = reply.status

    async def is_lost(self, hold):
        found = await self.insist("GET", f"S/entries/{hold.taken['key']}")
        return found.json.get("version") != hold.taken["version"]

    async def work(self, stop):
        while not stop.is_set():
            await self.random.choice([self.read, self.write, self.write, self.write, self.put_tuple])()

    async def take(self, stop):
        while not stop.is_set():
            await self.take_tuple()

    async def finish_the_rest(self):
        while (await self.insist("GET", "S/entries", prefix="_tuples/", limit=1)).json["entries"]:
            await self.take_tuple("finish")

    async def watch(self, prefix, stop):
        """Follow one cursor in small pages, so that pages end inside transactions."""
        seen, cursor = self.history.watched.setdefault(prefix, []), "0"
        while True:
            stopping, limit = stop.is_set(), self.random.choice([1, 2, 5, 100])
            reply = await self.insist("GET", "S/events", prefix=prefix, cursor=cursor, limit=limit, wait=0.05)
            cursor = reply.json["cursor"]
            seen += reply.json["events"]
            self.history.saw(*(event["revision"] for event in reply.json["events"]))
            if stopping and not reply.json["events"]:
                return
