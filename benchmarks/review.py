"""How long ``blackboard review`` takes, from the command's start to its end, and what an edit costs."""

import asyncio
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from aiohttp import web
from aiohttp.test_utils import TestServer

from blackboard.models import default_embedder_name

EXAMPLE = (Path(__file__).parents[1] / "examples" / "design.md").read_text(encoding="utf-8")
EDITS = {
    "a sentence on security changes": ("seven days", "one hour"),
    "the rollout is written": ("TBD.", "A feature flag turns it on, and is also how we roll back."),
    "the design gains a paragraph": ("A worker takes", "Files are compressed first.\n\nA worker takes"),
}


def of_size(kilobytes: int) -> str:
    """The example, followed by appendices that differ from one another."""
    body = re.sub(r"(?m)^#.*\n\n", "", EXAMPLE).split("\n\n")
    text, number = EXAMPLE, 0
    while len(text) < 1000 * kilobytes:
        number += 1
        paragraphs = (f"In case {number}: {body[(number + n) % len(body)]}" for n in range(4))
        text += f"\n## Appendix {number}\n\n" + "\n\n".join(paragraphs) + "\n"
    return text


async def review(folder: Path, text: str, *options: str, embedder: str = "none") -> float:
    (folder / "design.md").write_text(text, encoding="utf-8")
    command = "-m", "blackboard", "review", str(folder / "design.md"), "--data", str(folder / "data")
    start, quiet = time.perf_counter(), asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, *command, "--no-input", *options),
        stdout=quiet,
        stderr=quiet,
        env=os.environ | {"BLACKBOARD_EMBEDDER": embedder},
    )
    assert await process.wait() in (0, 3, 4)
    return time.perf_counter() - start


async def first_review(kilobytes: int, embedder: str = "none") -> float:
    with tempfile.TemporaryDirectory() as folder:
        return await review(Path(folder), of_size(kilobytes), embedder=embedder)


async def cost_of_edits() -> None:
    """A scripted model finds everything covered, so this counts what is sent, not how it judges."""
    sent: list[int] = []

    async def complete(request: web.Request) -> web.Response:
        messages = (await request.json())["messages"]
        sent.append(sum(len(message["content"]) for message in messages))
        prompt = messages[1]["content"]
        quotes = re.findall(r"(?m)^[A-Z][^\n]{30,}", prompt)[:1]
        judgement = {"quotes": quotes, "rationale": "Scripted.", "answer": "covered", "confidence": 0.9}
        reply = {"concerns": []} if "at most three concerns" in prompt else judgement
        return web.json_response(
            {"choices": [{"message": {"content": json.dumps(reply)}, "finish_reason": "stop"}]}
        )

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    async with TestServer(app, host="127.0.0.1") as server:
        model = "--model", f"openai:scripted@{server.make_url('/v1')}"
        with tempfile.TemporaryDirectory() as folder:
            text = EXAMPLE
            await review(Path(folder), text, *model)
            calls, characters = len(sent), sum(sent)
            for name, (old, new) in EDITS.items():
                sent.clear()
                await review(Path(folder), text := text.replace(old, new, 1), *model)
                shares = f"{len(sent)} of {calls} calls, {sum(sent) / characters:.0%} of the text sent"
                print(f"Second review when {name}: {shares} (target: a quarter of either)")


async def main() -> None:
    print(
        f"Keyless review of 30 KB: {median([await first_review(30) for _ in range(3)]):.2f} s (target: 5 s)"
    )
    print(f"Keyless review of 900 KB: {await first_review(900):.2f} s")
    if embedder := default_embedder_name():
        print(f"The same of 30 KB with `local`: {await first_review(30, embedder):.2f} s (target: 15 s)")
    await cost_of_edits()


if __name__ == "__main__":
    asyncio.run(main())
