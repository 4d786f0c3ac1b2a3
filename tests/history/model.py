"""The promises, as checks of a history. The final log says what order things happened in."""

from bisect import bisect_right
from collections import Counter, defaultdict

ABSENT = (0, None)


class Log:
    def __init__(self, events):
        self.by_revision = {event["revision"]: event for event in events}
        self.by_key, self.by_mark = defaultdict(list), defaultdict(list)
        for event in events:
            self.by_key[event["key"]].append(event)
            if event["value"] is not None and event["type"] != "tuple.returned":
                self.by_mark[event["value"]["mark"]].append(event)

    def _count(self, key, revision):
        return bisect_right(self.by_key[key], revision, key=lambda event: event["revision"])

    def state(self, key, revision):
        count = self._count(key, revision)
        event = self.by_key[key][count - 1] if count else None
        return ABSENT if event is None or event["value"] is None else (event["version"], event["value"])

    def moments(self, keys, floor):
        """The floor, and each later revision at which one of the keys changed."""
        yield floor
        for key in keys:
            events = self.by_key[key]
            yield from (events[n]["revision"] for n in range(self._count(key, floor), len(events)))

    def holds(self, guards, revision):
        return all(self.state(key, revision)[0] == version for key, version in guards.items())

    def of(self, value):
        return self.by_mark[value["mark"]]


def _applied(history, log):
    """Each write that is in the log, with the revision of its first event."""
    for write in history.writes:
        for event in log.of(next(iter(write.values.values()))):
            yield write, event["revision"]


def durable(history, log):
    """What was acknowledged is in the log, just as it was acknowledged."""
    for write in history.writes:
        for told in write.answer or ():
            event = log.by_revision.get(told["revision"], {})
            if {name: event.get(name) for name in told} != told or event["value"] != write.values[
                told["key"]
            ]:
                yield f"{told} was acknowledged, but the log has {event}"
    for put in history.puts:
        if put.answer and put.answer["key"] not in [event["key"] for event in log.of(put.value)]:
            yield f"{put} was acknowledged, but is not in the log"


def atomic(history, log):
    """A write is in the log whole and in one piece, or not at all. A refused one is not there."""
    for write, first in _applied(history, log):
        events = [log.by_revision.get(first + n, {}) for n in range(len(write.values))]
        if write.refused or {event.get("key"): event.get("value") for event in events} != write.values:
            yield f"{write} is in the log as {events}"
    sent = {value["mark"] for write in history.writes for value in write.values.values() if value}
    sent |= {put.value["mark"] for put in history.puts}
    sent |= {hold.result["mark"] for hold in history.holds if hold.result}
    yield from (f"nobody wrote {events}" for mark, events in log.by_mark.items() if mark not in sent)


def no_lost_update(history, log):
    """Versions count up by one, and a write's guards held just before it."""
    for key, events in log.by_key.items():
        if [event["version"] for event in events] != list(range(1, len(events) + 1)):
            yield f"the versions of {key} repeat or skip"
    for write, first in _applied(history, log):
        if not log.holds(write.guards, first - 1):
            yield f"{write} was applied at {first}, where its guards did not hold"


def current(history, log):
    """A request sees one moment of the board, no earlier than anything that was seen before it was sent."""
    for read in history.reads:
        moments = log.moments(read.found, read.floor)
        if not any(all(log.state(key, at) == seen for key, seen in read.found.items()) for at in moments):
            yield f"{read} shows no moment from its floor on"
    for write in history.writes:
        if write.refused and all(
            log.holds(write.guards, at) for at in log.moments(write.guards, write.floor)
        ):
            yield f"{write} was refused, though its guards held all along"
    for write, first in _applied(history, log):
        if first <= write.floor:
            yield f"{write} was put in the past, at {first}"


def gapless(history, log):
    """Each watcher got the log's events under its prefix, once and in order."""
    for prefix, seen in history.watched.items():
        wanted = [event for event in history.log if event["key"].startswith(prefix)]
        if seen != wanted:
            same = next((n for n, (a, b) in enumerate(zip(seen, wanted, strict=False)) if a != b), None)
            yield f"the watcher of {prefix!r} got {len(seen)} of {len(wanted)} events, and parts at {same}"


def repeatable(history, log):
    """However often a write was sent, it happened at most once, and always had the same answer."""
    for events in log.by_mark.values():
        if len(events) > 1:
            yield f"{events[0]['value']} was written {len(events)} times"
    yield from (f"{first} was repeated as {again}" for first, again in history.repeats if first != again)


def taken_once(history, log):
    """Each time a tuple is free it goes to one taker, only the last can finish it, and none is lost."""
    holders = Counter((hold.taken["key"], hold.taken["version"]) for hold in history.holds)
    yield from (f"{offer} had {count} holders" for offer, count in holders.items() if count > 1)
    for hold in history.holds:
        key = hold.taken["key"]
        following = [event["type"] for event in log.by_key[key][hold.taken["version"] :]]
        results = [event["value"] for event in log.by_key[key.replace("_tuples/", "_results/")]]
        if hold.ack == 200 and (following != ["tuple.finished"] or results != [hold.result]):
            yield f"{hold} finished a tuple whose next events are {following} and results {results}"
        if hold.ack == 409 and hold.result in results:
            yield f"{hold} was told that its lease was lost, but its result was kept"
    for key, events in log.by_key.items():
        finishes = [event["type"] for event in events].count("tuple.finished")
        if key.startswith("_tuples/") and events and finishes != 1:
            yield f"{key} was finished {finishes} times"


def well_answered(history, log):
    """No request met a server error, a refused token or an order to resync."""
    yield from history.surprises


PROMISES = (durable, atomic, no_lost_update, current, gapless, repeatable, taken_once, well_answered)


def broken_promises(history):
    """The name of each promise that the history breaks, with the first case."""
    log = Log(history.log)
    cases = {promise.__name__: next(promise(history, log), None) for promise in PROMISES}
    return {name: case for name, case in cases.items() if case}
