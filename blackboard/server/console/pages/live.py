"""What an open page waits on."""

import msgspec
from aiohttp import web

from blackboard.errors import Problem
from blackboard.server.console.visit import Visit, page


@page("GET /changes")
async def changes(visit: Visit) -> web.Response:
    try:
        watch = msgspec.json.decode(visit.field("watch"))
    except msgspec.DecodeError:
        raise Problem(400, "bad_json", "`watch` is not JSON.") from None
    wait = min(visit.number("wait") or 0, visit.node.settings.max_wait)
    found = await visit.do("changes.wait", {"watch": watch, "cursor": visit.field("cursor"), "wait": wait})
    return web.json_response(body=msgspec.json.encode(found))
