"""Three agents with real tools. ``python agents.py scout`` runs one under BLACKBOARD_TOKEN."""

import asyncio
import os
import re
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

import aiohttp

from blackboard.agents import Agent, Job, Problem, run_agent, tool
from blackboard.text import WordIndex

PAGES = Path(os.environ.get("PAGES", Path(__file__).with_name("pages")))
SEARCH_URL = os.environ.get("SEARCH_URL", "")
REPORT = Path(os.environ.get("REPORT", "price-report.md"))
PAUSE = float(os.environ.get("PAUSE", 0))
"""Seconds that the analyst dawdles, which gives ``run.py --kill`` a moment in which it holds its step."""

AMOUNT = r"([€$£]) ?([0-9]+(?:,[0-9]{3})*(?:\.[0-9]{2})?)(?![0-9]|[.,][0-9])"

Page = dict[str, str]


def search_folder(query: str) -> list[Page]:
    paths = sorted(path for path in PAGES.iterdir() if path.suffix in (".md", ".txt"))
    texts = [path.read_text(encoding="utf-8-sig") for path in paths]
    return [
        {"url": paths[at].name, "title": texts[at].partition("\n")[0].lstrip("# "), "content": texts[at]}
        for at, score in WordIndex(texts).rank(query)
        if score > 0
    ]


async def search_endpoint(query: str) -> list[Page]:
    """Any endpoint that answers as SearXNG does: ``{results: [{url, title, content}]}``."""
    async with (
        aiohttp.ClientSession(raise_for_status=True) as http,
        http.get(SEARCH_URL, params={"q": query, "format": "json"}) as response,
    ):
        results = (await response.json())["results"]
    return [{name: result.get(name, "") for name in ("url", "title", "content")} for result in results]


class Scout(Agent):
    """Finds pages."""

    capabilities = {"web_search": 0.9}

    @tool(timeout=20)
    async def web_search(self, job: Job, query: str, limit: int = 10) -> list[Page]:
        """Find pages about something."""
        return (await search_endpoint(query) if SEARCH_URL else search_folder(query))[:limit]


async def earlier_results(job: Job) -> dict[str, Any]:
    """What the steps that this one needs came to, by their ids."""
    return await job.board.results(job.step) if job.step else {}


def amount_in(text: str, label: str) -> tuple[str, Decimal] | None:
    found = re.search(rf"{label}\W{{0,3}}?{AMOUNT}", text, re.IGNORECASE)
    return (found[1], Decimal(found[2].replace(",", ""))) if found else None


def offer_on(page: Page) -> dict[str, Any] | None:
    """None if the page states no price, or states it and its delivery in different currencies."""
    price = amount_in(page["content"], "price")
    delivery = amount_in(page["content"], "delivery")
    if not price or (delivery and delivery[0] != price[0]):
        return None
    total = price[1] + (delivery[1] if delivery else 0)
    return {
        "offer": page["title"],
        "source": page["url"],
        "currency": price[0],
        "price": f"{price[1]:.2f}",
        "delivery": f"{delivery[1]:.2f}" if delivery else None,
        "total": f"{total:.2f}",
    }


class Analyst(Agent):
    """Turns pages into a table of prices."""

    capabilities = {"data_analysis": 0.9}
    lease = 3

    @tool(timeout=3 + PAUSE)
    async def data_analysis(self, job: Job) -> dict[str, Any]:
        """For each earlier search, list the offers found, the cheapest with delivery first."""
        await asyncio.sleep(PAUSE)
        table = {}
        for product, pages in (await earlier_results(job)).items():
            offers = list(filter(None, map(offer_on, pages)))
            if len({offer["currency"] for offer in offers}) != 1:
                raise Problem(422, "no_prices", f"The pages on {product} give no prices in one currency.")
            table[product] = sorted(offers, key=lambda offer: Decimal(offer["total"]))
        return table


def plain(text: object) -> str:
    """Text from a page stays text in the report."""
    return re.sub(r"([\\`*_\[\]<>|!])", r"\\\1", " ".join(str(text).split()))


class Writer(Agent):
    """Writes reports, and publishes them once a person agrees."""

    capabilities = {"content_write": 0.9, "report_merge": 0.9, "publish": 0.9}

    @tool()
    async def content_write(self, job: Job) -> str:
        """Say in a few lines what the table of prices shows."""
        lines = []
        for product, offers in (await earlier_results(job))["table"].items():
            best, sign = offers[0], offers[0]["currency"]
            saving = Decimal(offers[-1]["total"]) - Decimal(best["total"])
            lines.append(
                f"- The cheapest {plain(product)} of {len(offers)} is {plain(best['offer'])} at "
                f"{sign}{best['total']}, which is {sign}{saving} less than the dearest."
            )
        return "\n".join(lines)

    @tool()
    async def report_merge(self, job: Job, title: str) -> str:
        """Put the summary and the table together as Markdown."""
        parts = await earlier_results(job)
        columns = ("offer", "price", "delivery", "total", "source")
        lines = [f"# {plain(title)}", "", parts["summary"]]
        for product, offers in parts["table"].items():
            lines += ["", f"## {plain(product).capitalize()}, in {offers[0]['currency']}", ""]
            lines += [f"| {' | '.join(map(str.capitalize, columns))} |", "|---|--:|--:|--:|---|"]
            lines += [f"| {' | '.join(plain(o[name] or 'not stated') for name in columns)} |" for o in offers]
        return "\n".join(lines) + "\n"

    @tool(risk="release")
    async def publish(self, job: Job) -> str:
        """Write the finished report to its file."""
        REPORT.write_text((await earlier_results(job))["report"], encoding="utf-8")
        return f"Published as {REPORT.name}."


if __name__ == "__main__":
    asyncio.run(run_agent({"scout": Scout, "analyst": Analyst, "writer": Writer}[sys.argv[1]]()))
