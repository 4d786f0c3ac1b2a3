"""A node's numbers in Prometheus's format. Nothing here runs until it is scraped."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from blackboard.server.observer import BOUNDS


class Snapshot(Collector):
    def __init__(self) -> None:
        self._families: list[Metric] = []

    def collect(self) -> Iterator[Metric]:
        yield from self._families

    def gauge(self, name: str, about: str, value: float) -> None:
        self._families.append(GaugeMetricFamily(f"blackboard_{name}", about, value))

    def counter(self, name: str, about: str, label: str, counts: Mapping[str, int]) -> None:
        family = CounterMetricFamily(f"blackboard_{name}", about, labels=[label])
        for value, count in sorted(counts.items()):
            family.add_metric([value], count)
        self._families.append(family)

    def calls(self, tallies: Iterable[tuple[tuple[str, int], list[float]]]) -> None:
        counts = CounterMetricFamily("blackboard_calls", "Calls that ended.", labels=["operation", "status"])
        times = HistogramMetricFamily("blackboard_call_seconds", "How long they took.", labels=["operation"])
        merged: dict[str, Counter[int]] = {}
        for (operation, status), tally in sorted(tallies):
            counts.add_metric([operation, str(status)], sum(tally[:-1]))
            merged.setdefault(operation, Counter()).update(dict(enumerate(tally)))
        for operation, summed in merged.items():
            *buckets, seconds = summed.values()
            bounds = [*map(str, BOUNDS), "+Inf"]
            times.add_metric([operation], list(zip(bounds, accumulate(buckets), strict=True)), seconds)
        self._families += [counts, times]

    def text(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        return generate_latest(registry)
