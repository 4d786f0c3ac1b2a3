"""Looking through a space: its entries, their history, and its memory."""

from aiohttp import web

from blackboard.board import Entry
from blackboard.board.content.confirming import CONFIRMATIONS
from blackboard.errors import Problem
from blackboard.server.console import differences
from blackboard.server.console.documents import Annotated, text_of
from blackboard.server.console.visit import Visit, page

_VERSIONS = 30


async def _chosen_space(visit: Visit) -> tuple[str | None, list[str]]:
    """The space asked for, or else the first, and all that there are to choose from."""
    spaces = await visit.spaces()
    return visit.field("space") or next(iter(spaces), None), spaces


@page("GET /board")
async def entries(visit: Visit) -> web.Response:
    (space, spaces), prefix = await _chosen_space(visit), visit.field("prefix", exact=True)
    after = visit.field("after", exact=True) or None
    return await visit.show(
        "board.html",
        watch={space: [prefix]} if space else None,
        space=space,
        spaces=spaces,
        prefix=prefix,
        found=space and await visit.do("entries.list", space=space, prefix=prefix, after=after, limit=50),
    )


async def _versions(visit: Visit, space: str, key: str, wanted: int | None) -> list[Entry]:
    """Those around the wanted one, or the latest, oldest first. History is read forwards, so it is sought."""

    async def after(version: int, limit: int) -> list[Entry]:
        history = await visit.do("entries.history", space=space, key=key, after=max(version, 0), limit=limit)
        return list(history.versions)

    if wanted is None and (current := await visit.maybe("entries.get", space=space, key=key)):
        return await after(current.version - _VERSIONS, _VERSIONS)
    if wanted is None:
        wanted, step = 0, 2**30
        while step := step // 2:
            wanted += step * bool(await after(wanted + step, 1))
    return await after(wanted - _VERSIONS // 2, _VERSIONS)


@page("GET /entry")
async def entry(visit: Visit) -> web.Response:
    space, key, wanted = visit.field("space"), visit.field("key", exact=True), visit.whole("version")
    versions = await _versions(visit, space, key, wanted)
    shown = next((each for each in reversed(versions) if wanted in (None, each.version)), None)
    # Large values can fill a page of history before it reaches the one that is wanted.
    if shown is None or wanted is None:
        shown = await visit.maybe("entries.get", space=space, key=key, version=wanted) or shown
    if shown is None:
        raise Problem(404, "no_such_entry", f"There is no such version of {key}.")
    before = shown.version > 1 and await visit.maybe(
        "entries.get", space=space, key=key, version=shown.version - 1
    )
    confirmation = f"{CONFIRMATIONS}{shown.revision}"
    quotes = [(quote, None) for quote in [visit.field("quote")] if quote]
    return await visit.show(
        "entry.html",
        watch={space: [key, confirmation]},
        confirmed=await visit.maybe("entries.get", space=space, key=confirmation),
        shown=shown,
        versions=versions[::-1],
        changes=differences.changes(before.value, shown.value) if before and not shown.deleted else None,
        document=Annotated(shown, quotes) if text_of(shown) else None,
    )


@page("POST /entry/confirmation")
async def confirm(visit: Visit) -> web.Response:
    space, key, version = visit.field("space"), visit.field("key", exact=True), visit.whole("version")
    await visit.do("entries.confirm", {"key": key, "version": version}, space=space)
    address = visit.url("entry", space=space, key=key, version=version)
    return visit.go(address, f"You confirmed version {version}. No rollback will undo it.")


@page("GET /memory")
async def memory(visit: Visit) -> web.Response:
    (space, spaces), query = await _chosen_space(visit), visit.field("query")
    found = space and query and await visit.do("memory.search", {"query": query, "limit": 20}, space=space)
    return await visit.show("memory.html", space=space, spaces=spaces, query=query, found=found)
