"""Draw docs/console.png from the example team's inbox, or with a folder, every page at both widths.

python scripts/screenshots.py [FOLDER [PAGE...]]. It needs Playwright, Pillow, and Chromium on PATH.
"""

import asyncio
import io
import shutil
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from PIL import Image
from playwright.async_api import Browser, Page, async_playwright

from blackboard.cli.demo.team import SPACE, example_board
from blackboard.client import AsyncClient

ROOT = Path(__file__).parent.parent
WIDTHS = {"desktop": (1360, 820), "phone": (390, 844)}


async def addresses(admin: AsyncClient, *, review: bool) -> dict[str, str]:
    """By name, what follows /console/."""
    task = (await admin.request("GET", "/v1/tasks"))["tasks"][0]
    await admin.request("GET", admin.path("tasks", task["id"]), params={"wait": 20})
    approval, dispute, number = (await admin.request("GET", "/v1/escalations"))["escalations"]
    pages = {
        "inbox": f"inbox/{dispute['id']}",
        "approval": f"inbox/{approval['id']}",
        "number": f"inbox/{number['id']}",
        "session": f"sessions/{SPACE}/open-decisions",
        "brainstorm": f"sessions/{SPACE}/first-export",
        "task": f"tasks/{SPACE}/{task['id']}",
        "trace": f"traces/{task['trace_id']}",
        "entry": f"entry?space={SPACE}&key=plans/launch",
        "memory": "memory?query=links+expire",
        "missing": "no-such-page",
    }
    if review:
        await admin.request("GET", admin.path("plugins"), params={"wait": 60})
        body = {"id": "design", "name": "design.md", "text": (ROOT / "examples/design.md").read_text()}
        started = await admin.request("POST", admin.path("reviews"), body)
        await admin.request("GET", admin.path("reviews", "design"), params={"wait": 60})
        pages["review"] = f"sessions/{SPACE}/{started['session']}"
    return pages | {name: name for name in ("sessions", "tasks", "board", "overview", "rules", "people")}


async def signed_in(browser: Browser, admin: AsyncClient, width: str) -> Page:
    wide, high = WIDTHS[width]
    page = await browser.new_page(viewport={"width": wide, "height": high})
    await page.goto((await admin.request("POST", "/v1/logins"))["url"])
    return page


async def every_page(
    browser: Browser, admin: AsyncClient, url: str, folder: Path, only: Collection[str]
) -> None:
    pages = await addresses(admin, review=not only or "review" in only)
    for width in WIDTHS:
        page = await signed_in(browser, admin, width)
        for name in only or pages:
            await page.goto(f"{url}/console/{pages[name]}")
            if name == "rules":
                await page.fill("#text", (await page.input_value("#text")).replace("0.6", "0.5"))
                await page.click("text=Replay on past questions")
                await page.wait_for_selector("#apply")
                await page.wait_for_selector("#evidence .chart")
            for scheme in ("light", "dark"):
                await page.emulate_media(color_scheme=scheme)
                await page.screenshot(path=folder / f"{name}-{width}-{scheme}.png", full_page=True)


async def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as data:
        async with example_board(Path(data)) as (node, admin), async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
            if arguments:
                await every_page(browser, admin, node.url, Path(arguments[0]), arguments[1:])
                return
            inbox = (await addresses(admin, review=False))["inbox"]
            page = await signed_in(browser, admin, "desktop")
            await page.goto(f"{node.url}/console/{inbox}")
            picture = Image.open(io.BytesIO(await page.screenshot()))
            picture.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=2).save(
                ROOT / "docs/console.png", optimize=True
            )


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
