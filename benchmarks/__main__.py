"""Run the comparison with the peers, and print it as one Markdown table."""

from importlib import import_module
from pathlib import Path

import click

from benchmarks.chart import draw
from benchmarks.figures import HEADING, Row

COMPARISONS = (
    "throughput",
    "latency",
    "queues",
    "parked",
    "client",
    "cluster",
    "tuples",
    "footprint",
    "growth",
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(COMPARISONS))
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
@click.option(
    "--chart", type=click.Path(dir_okay=False, path_type=Path), help="Draw the ratios to this file."
)
def main(names: tuple[str, ...], rounds: int, chart: Path | None) -> None:
    """Time Blackboard and its peers in turns. With no NAMES, run every comparison."""
    rows: list[Row] = []
    click.echo(HEADING)
    for name in names or COMPARISONS:
        measured = import_module(f"benchmarks.{name}").measure(rounds)
        click.echo("\n".join(line for row in measured for line in row.lines()))
        rows += measured
    if chart:
        draw(rows, chart)


main(prog_name="scripts/bench")
