"""Two promises, held for every operation of the catalogue, so that a new one cannot be forgotten."""

import pytest
from support.console import Visitor
from support.receivers import receiving
from support.requests import reads, requests
from support.world import NARROW, RULES, SHARED, TRACE, WORD, World


def secrets_in(space, *kinds):
    return {f"{kind} in {space}" for kind in kinds}


MEMBER = secrets_in("team", *SHARED)
MAY_LEARN = {
    "nobody": set(),
    "outsider": set(),
    "outsider's agent": set(),
    "former": set(),
    "former's agent": set(),
    "bo": MEMBER,
    "bo's agent": MEMBER,
    # The name of Ana's agent, which she shares with him.
    "bo's speaker": MEMBER,
    "bo's limited speaker": set(),
    # Ana's other agents: with every right, with one prefix, with `write` alone, and with all but `read`.
    "sibling": MEMBER | {"note in team"},
    "limited": set(),
    "write-only": set(),
    "unreading": {"tuple in team"},
    "admin": MEMBER | secrets_in("vault", *SHARED) | {"plugin's setting"},
}
NO_WRITES = {
    *("entries.read", "tuples.read", "changes.wait", "memory.search", "memory.precedents", "models.route"),
    *("rules.check", "rules.diff", "rules.replay", "rules.replay_stream", "invitations.preview"),
}
"""They are POSTs only because they need a body."""


@pytest.fixture
async def receiver():
    async with receiving() as receiver:
        yield receiver


@pytest.fixture
async def server(receiver, start):
    """It stops before the receiver does, so it never calls a port that has been given up."""
    return await start(rules=RULES)


@pytest.fixture
async def world(server, receiver):
    return await World(receiver).build(server.admin)


@pytest.fixture
def catalogue(server):
    return server.node.catalogue.operations


def found_in(reply, world):
    # Markdown escapes the underscores.
    text = (reply.body.decode(errors="replace") + str(dict(reply.headers))).replace("\\", "")
    return {name for name, secret in world.secrets.items() if secret in text}


@pytest.mark.parametrize("name", MAY_LEARN)
async def test_contained(name, world, catalogue):
    """The caller sends every request, at both spaces, and then reads again whatever that has stirred up."""
    leaks = []
    for choose in (requests, reads):
        for space, scene in world.scenes.items():
            for request in choose(scene):
                if (name, request.operation) == ("admin", "board.backup"):
                    continue  # It is the whole board, which is why only the admin gets one.
                reply = await request.send(world.callers[name], catalogue, space)
                assert reply.status < 500, (request, reply.body)
                if found := found_in(reply, world) - MAY_LEARN[name]:
                    leaks.append(f"{request.operation} {request.parameters} shows {sorted(found)}")
    assert not leaks, f"To {name}:\n" + "\n".join(dict.fromkeys(leaks))


async def test_contained_in_the_console(world):
    async def seen_by(name):
        visitor, seen = await Visitor.of(world.callers[name]), set()
        for space, scene in world.scenes.items():
            for page in (
                *(
                    "inbox",
                    "sessions",
                    "tasks",
                    "people",
                    "overview",
                    f"rules?space={space}",
                    f"traces/{TRACE}",
                ),
                *(f"inbox/{id}" for id in (scene.escalation, scene.approval, scene.proposal)),
                *(f"sessions/{space}/{id}" for id in ("blind", "blind/record", "storm", "r.1")),
                *(f"entry?space={space}&key={key}" for key in ("offer", "_messages/hello")),
                f"tasks/{space}/{scene.task}",
                f"board?space={space}&prefix=_m",
                f"memory?space={space}&query={WORD}",
            ):
                reply = await visitor.get(page)
                assert reply.status < 500, page
                seen |= found_in(reply, world)
        return seen

    assert await seen_by("ana") >= secrets_in("team", "sealed", "message", "approval", "note", "paragraph")
    for name in ("outsider", "bo", "admin"):
        assert await seen_by(name) <= MAY_LEARN[name], name


async def test_every_operation_is_tried_and_shows_its_secrets_to_their_reader(world, catalogue):
    """Without this control, a request that is merely invalid would pass for one that is contained."""
    walk = requests(world.scenes["team"])
    untried = catalogue.keys() - {request.operation for request in walk}
    assert not untried, (
        f"Nothing proves that {sorted(untried)} keeps secrets. In tests/support/requests.py, add to "
        '`reads` or `writes`: ask("NAME", "a caller who may", BODY, PARAMETER=..., shows="its secrets").'
    )
    assert {kind for request in walk for kind in request.shows} == {*SHARED, *NARROW}
    faults = []
    for request in walk:
        reply = await request.send(world.callers[request.by], catalogue, "team")
        if (reply.refusal[1] if reply.status >= 300 else None) != request.refusal:
            faults.append(f"{request.operation} by {request.by} gets {reply.status} {reply.body[:300]}")
        elif unseen := secrets_in("team", *request.shows) - found_in(reply, world):
            faults.append(f"{request.operation} {request.parameters} does not show {sorted(unseen)}")
    assert not faults, "\n".join(faults)


async def test_repeatable(world, server, catalogue):
    """Each write is sent twice, and once more after all the others have changed what it was about."""
    store, faults, firsts = server.node.board.store, [], []

    async def send(number, request, **headers):
        headers["Idempotency-Key"] = str(number)
        return await request.send(world.callers[request.by], catalogue, "team", **headers)

    async def repeat(number, request, first):
        await server.node.reads.flush()
        before = server.node.board.head.revision
        reply = await send(number, request)
        written, _ = await store.log(before, 1000, 10**7)
        if catalogue[request.operation].secret:
            as_promised = reply.refusal == (409, "already_done")
        else:
            as_promised = (reply.status, reply.body) == (first.status, first.body)
        if not as_promised:
            faults.append(f"{request.operation} then answers {reply.status} {reply.body[:200]}")
        if any(event.action == request.operation and event.type != "refused" for event in written):
            faults.append(f"{request.operation} writes again")
        # Only a server that has kept the first request can tell that this is another.
        if (await send(number, request, **{"If-Match": "77"})).status != 422:
            faults.append(f"{request.operation} keeps no answer")

    for number, request in enumerate(requests(world.scenes["team"])):
        if catalogue[request.operation].method != "GET" and not (
            request.refusal or request.operation in NO_WRITES
        ):
            firsts.append((number, request, await send(number, request)))
            await repeat(*firsts[-1])
    for first in firsts:
        await repeat(*first)
    assert not faults, "\n".join(dict.fromkeys(faults))
