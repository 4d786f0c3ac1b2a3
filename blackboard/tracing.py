"""OpenTelemetry spans, if an endpoint is set and the ``otel`` extra is installed. Otherwise nothing.

A span's trace is the board's own trace. Work reaches an agent through the board and not through a request,
so its span cannot be handed a parent. Instead the span that begins a trace takes its id from the trace's.
"""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from blackboard.tracing_export import Exporter

log = logging.getLogger(__name__)

Attributes = Mapping[str, str | int | None]


def wanted() -> bool:
    named = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get(
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
    )
    return bool(named) and os.environ.get("OTEL_SDK_DISABLED", "").lower() != "true"


@cache
def exporter(service: str) -> "Exporter | None":
    """Slow the first time, so a server asks for it in a thread."""
    if not wanted():
        return None
    try:
        from blackboard.tracing_export import Exporter
    except ImportError:
        log.warning("An OpenTelemetry endpoint is set, but spans need Blackboard's `otel` extra. Install it.")
        return None
    return Exporter(service)


def first_span_of(trace_id: str) -> str:
    return trace_id[16:] if int(trace_id[16:], 16) else trace_id[:16]


@contextmanager
def agent_span(
    name: str, trace_id: str | None, attributes: Attributes
) -> Iterator[dict[str, str | int | None]]:
    """A span in an agent's process: inside the current one, or else under the first of its trace.

    Gives its attributes, to be added to.
    """
    growing, export = dict(attributes), exporter("blackboard-agents")
    with (
        export.current(name, trace_id, trace_id and first_span_of(trace_id), growing)
        if export
        else nullcontext()
    ):
        yield growing


def parent_header() -> dict[str, str]:
    """What makes a request's span a child of the current one."""
    export = exporter("blackboard-agents")
    return export.parent_header() if export else {}
