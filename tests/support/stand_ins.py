"""The model, receiver, database and bucket that the manual's examples reach, all on loopback."""

import json
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from aiohttp import web
from support import databases
from support.model_server import model_server
from support.receivers import receiving
from support.s3 import s3_server
from yarl import URL

# Each reply is given to the request whose schema has just its fields.
REPLIES = [
    {"ready": True},
    {"quotes": [], "rationale": "The stand-in found nothing.", "answer": "missing", "confidence": 0.9},
    {"concerns": []},
    {"ideas": [{"idea": "Drop the sign-up form", "why": "It is long.", "builds_on": None}]},
    {"scores": []},
    {"steps": [{"id": "read", "capability": "general", "description": "Read the notes.", "needs": []}]},
]


def _as_ollama(body):
    fields = body.get("format", {}).get("properties", {}).keys()
    content = next((json.dumps(each) for each in REPLIES if each.keys() == fields), "The stand-in's summary.")
    return {"model": body["model"], "message": {"content": content}}


@asynccontextmanager
async def stand_ins(script, folder):
    """Gives the variables that lead to them. The last two are started only for a script that names them."""

    def keep(body):
        with (folder / "received").open("ab") as file:
            file.write(body + b"\n")
        return web.Response()

    async with AsyncExitStack() as stack:
        model = await stack.enter_async_context(model_server(_as_ollama, pages={"/api/show": {}}))
        receiver = await stack.enter_async_context(receiving())
        receiver.answer = keep
        variables = {"OLLAMA_HOST": model.url, "RECEIVER": receiver.url, "RECEIVED": str(folder / "received")}
        if "POSTGRES" in script:
            if not databases.URL:
                pytest.skip(databases.MISSING)
            url = URL(await stack.enter_async_context(databases.empty_database()))
            variables |= {"POSTGRES": str(url), "PGHOST": url.host, "PGPORT": str(url.port)}
            variables |= {"PGUSER": url.user, "PGPASSWORD": url.password or ""}
        if "$S3_" in script:
            bucket = stack.enter_context(s3_server(folder / "s3"))
            variables |= {name.replace("AWS_", "S3_"): value for name, value in bucket.items()}
        yield variables
