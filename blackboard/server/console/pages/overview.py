"""What agents are doing, and what is stuck."""

from aiohttp import web

from blackboard.server.console.visit import Visit, page


@page("GET /overview")
async def overview(visit: Visit) -> web.Response:
    return await visit.show("overview.html", status=await visit.do("status.get"))
