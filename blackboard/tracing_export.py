"""The one module that imports OpenTelemetry. Its standard variables say where spans go."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from blackboard.tracing import Attributes


class _Ids(RandomIdGenerator):
    """Random, unless told what the next span's are."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id or super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self.span_id or super().generate_span_id()


def _under(trace_id: str, parent: str) -> Context:
    known = SpanContext(int(trace_id, 16), int(parent, 16), True, TraceFlags(TraceFlags.SAMPLED))
    return trace.set_span_in_context(NonRecordingSpan(known))


def _given(attributes: Attributes) -> dict[str, str | int]:
    return {name: value for name, value in attributes.items() if value is not None}


class Exporter:
    def __init__(self, service: str) -> None:
        self._ids = _Ids()
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or service})
        provider = TracerProvider(resource=resource, id_generator=self._ids)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = provider.get_tracer("blackboard")

    def request_ended(
        self,
        name: str,
        seconds: float,
        attributes: Attributes,
        *,
        trace_id: str,
        span_id: str | None,
        parent: str | None,
        failed: bool,
    ) -> None:
        self._ids.trace_id, self._ids.span_id = int(trace_id, 16), int(span_id or "0", 16)
        span = self._tracer.start_span(
            name,
            _under(trace_id, parent) if parent else Context(),
            SpanKind.SERVER,
            _given(attributes),
            start_time=time.time_ns() - int(seconds * 1e9),
        )
        self._ids.trace_id = self._ids.span_id = 0
        if failed:
            span.set_status(StatusCode.ERROR)
        span.end()

    @contextmanager
    def current(
        self, name: str, trace_id: str | None, parent: str | None, attributes: Attributes
    ) -> Iterator[None]:
        inside = trace.get_current_span().get_span_context().is_valid
        context = _under(trace_id, parent) if trace_id and parent and not inside else None
        # An exception's message may quote a prompt or a key, so only its kind is recorded.
        with self._tracer.start_as_current_span(
            name, context, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield
            except BaseException as error:
                span.set_status(StatusCode.ERROR)
                span.set_attribute("error.type", type(error).__name__)
                raise
            finally:
                span.set_attributes(_given(attributes))

    def parent_header(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(headers)
        return headers
