"""A session's decision record."""

from aiohttp import web

from blackboard.server import composed
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature
from blackboard.server.operations.reviews import PageFormat, page_response
from blackboard.sessions.records.record import Record, record_of
from blackboard.sessions.records.record_page import page
from blackboard.sessions.session import Id, find_session
from blackboard.sessions.views import session_view

feature = Feature("Records")


@feature.operation("GET S/sessions/{id}/record", "records.get", action="read")
async def get_record(call: Call, space: str, id: Id) -> Record:
    """Read a session's decisions with reasons, evidence, dissent and who ruled, and what is left to do."""
    session = await find_session(call.board, call.caller, space, id)
    record = await record_of(call.board, call.caller, session)
    if call.caller.is_agent:
        await composed.given(call, await session_view(call.board, call.caller, session))
        await composed.gave_ideas(call, session)
    return record


@feature.operation("GET S/sessions/{id}/record/page", "records.page", action="read")
async def get_page(call: Call, space: str, id: Id, format: PageFormat = "markdown") -> web.StreamResponse:
    """Read a session's decision record as Markdown, or as HTML that needs no other file."""
    return page_response(page(await get_record(call, space, id)), format)
