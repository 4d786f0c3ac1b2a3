"""The comparison as a picture: each ratio with its range, on a scale where half and double are alike."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.figures import Row

COLOURS = {"etcd": "#2f6fb0", "Consul": "#c2571a"}


def draw(rows: Sequence[Row], path: Path) -> None:
    rows = [row for row in rows if COLOURS.keys() & row.samples.keys()]
    figure = Figure(figsize=(8, 0.36 * len(rows) + 1.2), layout="constrained")
    axes = figure.subplots()
    for offset, (peer, colour) in zip((-0.14, 0.14), COLOURS.items(), strict=True):
        places = [(place + offset, row.ratios(peer)) for place, row in enumerate(rows) if peer in row.samples]
        for place, ratios in places:
            axes.plot([min(ratios), max(ratios)], [place, place], color=colour, linewidth=1.5)
        medians = [median(ratios) for _, ratios in places]
        axes.scatter(medians, [place for place, _ in places], color=colour, label=f"against {peer}", zorder=3)
    axes.axvline(1, color="#444", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("How many times better Blackboard is. Left of the line it loses.")
    axes.set_yticks(range(len(rows)), [row.work for row in rows])
    axes.invert_yaxis()
    axes.grid(color="#e5e5e5")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "blackboard"}):
        figure.savefig(path, metadata={"Date": None})
