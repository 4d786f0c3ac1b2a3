import shutil

import pytest


@pytest.fixture
async def browse():
    """``await browse(person, page="inbox", **context)`` signs in to a new browser context.

    A script's error, or anything that the content security policy blocks, fails the test.
    """
    api = pytest.importorskip("playwright.async_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    api.expect.set_options(timeout=30_000)
    faults = []
    async with api.async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)

        async def browse(person, page="inbox", **context):
            tab = await browser.new_page(**context)
            tab.on("pageerror", faults.append)
            tab.on(
                "console", lambda line: "Content Security Policy" in line.text and faults.append(line.text)
            )
            if person:
                await tab.goto((await person.post("/v1/logins", {"page": page}))["url"])
            return tab

        yield browse
        await browser.close()
    assert not faults
