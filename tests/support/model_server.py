"""A stand-in for a paid model provider: it records what it is sent and answers from a script."""

import inspect
import json
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer


def chat(content, *, finish="stop", calls=None, model="served-model", usage=(20, 5)):
    message = {"role": "assistant", "content": content, "tool_calls": calls}
    return {
        "model": model,
        "choices": [{"message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]},
    }


def refusal(status, message="no", headers=None, **error):
    return lambda _: web.json_response(
        {"error": {"message": message, **error}}, status=status, headers=headers
    )


class ModelServer:
    """A reply is text, a whole body, or a function of the request's body. The last one repeats."""

    def __init__(self, replies, pages):
        self.replies = list(replies)
        self.pages = pages
        self.requests = []
        self.headers = []
        self.url = ""

    @property
    def name(self):
        return f"openai:test@{self.url}/v1"

    @property
    def received(self):
        return json.dumps(self.requests, ensure_ascii=False)

    async def handle(self, request):
        if request.path in self.pages:
            return web.json_response(self.pages[request.path])
        if request.method == "GET":
            raise web.HTTPNotFound
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        reply = reply(body) if callable(reply) else reply
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, web.StreamResponse):
            return reply
        return web.json_response(chat(reply) if isinstance(reply, str) else reply)


@asynccontextmanager
async def model_server(*replies, pages=None):
    provider = ModelServer(replies, pages or {})
    app = web.Application(client_max_size=2**24)
    app.router.add_route("*", "/{path:.*}", provider.handle)
    async with TestServer(app, host="127.0.0.1") as server:
        provider.url = str(server.make_url("")).rstrip("/")
        yield provider
