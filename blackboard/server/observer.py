"""What each call leaves behind: a count always, and a log line and a span if they are asked for."""

from __future__ import annotations

import logging
import re
from bisect import bisect_left
from collections import defaultdict
from typing import TYPE_CHECKING

from aiohttp import web

from blackboard.board import Origin
from blackboard.tracing import first_span_of

if TYPE_CHECKING:
    from blackboard.tracing_export import Exporter

log = logging.getLogger("blackboard.calls")

BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0)
"""Of the histogram's buckets, in seconds."""

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-((?!0{32})[0-9a-f]{32})-((?!0{16})[0-9a-f]{16})-[0-9a-f]{2}")
_TRACES_REMEMBERED = 10_000


def traceparent(request: web.BaseRequest) -> tuple[str, str] | None:
    """A trace and a span. As W3C Trace Context asks, a malformed header counts as none."""
    header = request.headers.get("traceparent")
    return (found[1], found[2]) if header and (found := _TRACEPARENT.match(header)) else None


class Observer:
    def __init__(self) -> None:
        self.calls: defaultdict[tuple[str, int], list[float]] = defaultdict(lambda: [0.0] * (len(BOUNDS) + 2))
        """By operation and status: the count in each bucket, and beyond the last, then the total seconds."""
        self.exporter: Exporter | None = None
        self._logging = log.isEnabledFor(logging.INFO)
        self._begun: dict[str, None] = {}

    def ended(
        self,
        origin: Origin,
        request: web.BaseRequest | None,
        space: str | None,
        status: int,
        seconds: float,
        reading: bool,
    ) -> None:
        tally = self.calls[origin.action, status]
        tally[bisect_left(BOUNDS, seconds)] += 1
        tally[-1] += seconds
        if self._logging or self.exporter:
            caller = origin.caller
            fields = {"actor": caller.actor, "person": caller.principal, "space": space, "status": status}
            self._log(origin, fields, seconds)
            self._span(origin, request, fields, seconds, reading, failed=status >= 500)

    def count(self) -> int:
        return int(sum(sum(tally[:-1]) for tally in self.calls.values()))

    def _log(self, origin: Origin, fields: dict[str, str | int | None], seconds: float) -> None:
        log.info(
            "%s", origin.action, extra={"trace_id": origin.trace_id, **fields, "seconds": round(seconds, 6)}
        )

    def _span(
        self,
        origin: Origin,
        request: web.BaseRequest | None,
        fields: dict[str, str | int | None],
        seconds: float,
        reading: bool,
        failed: bool,
    ) -> None:
        trace_id, named = origin.trace_id, request is not None and traceparent(request)
        parent = named[1] if named and named[0] == trace_id else None
        span_id = None
        # A poll that belongs to no trace would be one of thousands.
        if self.exporter is None or (reading and not parent):
            return
        if trace_id in self._begun:
            parent = parent or first_span_of(trace_id)
        elif not reading and not (parent and origin.caller.is_agent):
            span_id = first_span_of(trace_id)
            self._begun[trace_id] = None
            if len(self._begun) > _TRACES_REMEMBERED:
                del self._begun[next(iter(self._begun))]
        attributes = {f"blackboard.{name}": value for name, value in fields.items()}
        self.exporter.request_ended(
            origin.action,
            seconds,
            attributes,
            trace_id=trace_id,
            span_id=span_id,
            parent=parent,
            failed=failed,
        )
