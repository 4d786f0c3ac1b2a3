"""A measured row of the comparison: every server's figure in each round, and the ratios that follow."""

from collections.abc import Callable, Sequence
from statistics import median, quantiles

from msgspec import Struct

from benchmarks.peers import Peer

OURS = "Blackboard"


class Row(Struct):
    work: str
    unit: str
    samples: dict[str, list[float]]
    targets: dict[str, float]
    """The least ratio wanted against each peer. Above 1 is always better for us."""

    def ratios(self, peer: str) -> list[float]:
        pairs = zip(self.samples[OURS], self.samples[peer], strict=True)
        return [ours / theirs if self.unit.endswith("/s") else theirs / ours for ours, theirs in pairs]

    def lines(self) -> list[str]:
        """Markdown, a line for each peer."""
        lines = []
        for peer in (name for name in self.samples if name != OURS):
            ratios, target = self.ratios(peer), self.targets.get(peer)
            verdict = (
                ""
                if target is None
                else f"{target:.2g}x: {'met' if median(ratios) >= target else '**missed**'}"
            )
            ours, theirs = (_number(median(self.samples[name])) for name in (OURS, peer))
            spread = f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
            lines.append(f"| {self.work} | {self.unit} | {ours} | {peer} | {theirs} | {spread} | {verdict} |")
        return lines


HEADING = (
    "| Work | Unit | Blackboard | Against | Theirs | Ratio (range) | Target |\n|---|---|--:|---|--:|---|---|"
)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def percentile(values: Sequence[float], rank: int) -> float:
    return quantiles(values, n=100, method="inclusive")[rank - 1]


def interleaved(
    peers: Sequence[Peer], rounds: int, measure: Callable[[Peer], float]
) -> dict[str, list[float]]:
    """Take turns, so that whatever else the machine does falls on all alike."""
    samples: dict[str, list[float]] = {peer.name: [] for peer in peers}
    for _ in range(rounds):
        for peer in peers:
            samples[peer.name].append(measure(peer))
    return samples


def show(rows: Sequence[Row]) -> None:
    print(HEADING, *(line for row in rows for line in row.lines()), sep="\n", flush=True)
