"""Which rules are in force, and what the arbiter has learnt, as the board keeps them.

The rules of a space are three layers: the shipped defaults, the server's file and the space's own. The
server's is the one last applied, or failing that the one that this node was started with.
"""

import asyncio
import logging
from collections.abc import Sequence
from functools import lru_cache

import msgspec
from msgspec import Struct

from blackboard.arbiter import Case, Layer, Rules, Verdict, decide, load_rules
from blackboard.arbiter.learning.learnt import Learnt
from blackboard.board import SYSTEM, Event, Origin, Transaction, View
from blackboard.board.view import value_of
from blackboard.errors import Problem

log = logging.getLogger(__name__)

RULES = "_rules/"
SERVER_RULES = RULES + "server"
SPACE_RULES = RULES + "spaces/"
RESOLVED_RULES = RULES + "resolved/"
LEARNT = "_learnt/"
_SPARE_LOADS = 64


class Applied(Struct, frozen=True):
    """A version of a rule file. ``hash`` names the rules that it gave when it was applied."""

    name: str
    text: str
    comment: str
    hash: str

    @property
    def layer(self) -> Layer:
        return Layer(self.name, self.text)


def rules_key(space: str | None) -> str:
    return SERVER_RULES if space is None else SPACE_RULES + space


def learnt_key(domain: str | None) -> str:
    """Each space learns for itself: its rulings are private, and nobody outside it can sway its decisions."""
    return LEARNT + ("general" if domain is None else f"domains/{domain}")


def learnt_domain(key: str) -> str | None:
    return key.partition("/domains/")[2] or None


@lru_cache(maxsize=64)
def read_learnt(json: bytes) -> Learnt:
    return msgspec.json.decode(json, type=Learnt)


def _load(layers: Sequence[Layer]) -> Rules | Problem:
    try:
        rules = load_rules(layers)
    except Problem as problem:
        return problem
    _ = rules.hash  # Slow for a large file, and kept once it is worked out.
    return rules


def changes_rules(event: Event) -> bool:
    return event.space == SYSTEM and (event.key == SERVER_RULES or event.key.startswith(SPACE_RULES))


class Rulebook:
    def __init__(self, given: Layer | None) -> None:
        self.given = given
        self._given_rules = load_rules([given] if given else [])
        self._loads: dict[tuple[Layer, ...], asyncio.Future[Rules | Problem]] = {}
        # By scope: the applied files as they are stored, which need no decoding to compare, and their rules.
        self._in_force: dict[str | None, tuple[list[bytes | None], Rules | None]] = {}

    async def load(self, layers: Sequence[Layer]) -> Rules:
        """``load_rules`` in a thread, since a large file takes long. Callers share the result."""
        key = tuple(layers)
        loading = self._loads.pop(key, None) or asyncio.get_running_loop().run_in_executor(None, _load, key)
        self._loads[key] = loading
        # There is room for a draft of the server's file under every space's, so applying it loads nothing.
        if len(self._loads) > _SPARE_LOADS + 2 * len(self._in_force):
            del self._loads[next(iter(self._loads))]
        loaded = await asyncio.shield(loading)
        if isinstance(loaded, Problem):
            raise loaded.with_traceback(None)
        return loaded

    async def file(self, view: View, space: str | None) -> Layer | None:
        """The space's own file, or with None the server's."""
        applied = await view.load(SYSTEM, rules_key(space), Applied)
        return applied.layer if applied else None if space else self.given

    async def layers(self, view: View, space: str | None) -> list[Layer]:
        """The files over the shipped defaults, lowest first."""
        files = [await self.file(view, scope) for scope in ([None, space] if space else [None])]
        return [file for file in files if file]

    async def layers_with(
        self, view: View, scope: str | None, file: Layer | None, space: str | None
    ) -> list[Layer]:
        """The layers of ``space`` if ``file`` took the place of the file of ``scope``."""
        if scope:
            files = [await self.file(view, None), file]
        else:
            files = [file, await self.file(view, space) if space else None]
        return [file for file in files if file]

    async def in_force(self, view: View, space: str | None) -> Rules:
        """The rules of a space, or with None those of the whole server."""
        server = await view.get(SYSTEM, SERVER_RULES)
        own = await view.get(SYSTEM, rules_key(space)) if space else None
        top = own or server
        if top is None:
            return self._given_rules
        scope = space if own else None
        stored = [event.value if event else None for event in (server, own)]
        known = self._in_force.get(scope)
        if known is None or known[0] != stored:
            known = self._in_force[scope] = stored, await self._load_applied(server, own)
        return known[1] or await resolved_rules(view, value_of(top, Applied).hash)

    async def _load_applied(self, server: Event | None, own: Event | None) -> Rules | None:
        """A file can stop fitting when a node starts with other --rules, or with newer shipped defaults."""
        below = value_of(server, Applied).layer if server else self.given
        files = [below, value_of(own, Applied).layer if own else None]
        try:
            return await self.load([file for file in files if file])
        except Problem as problem:
            log.warning(
                "Applied rules stay as they were, because they no longer fit what is under them: %s", problem
            )
            return None

    async def all_in_force(self, view: View) -> list[Rules]:
        """The server's rules, and those of each space that has a file of its own."""
        spaces = [event.key.removeprefix(SPACE_RULES) async for event in view.entries(SYSTEM, SPACE_RULES)]
        return [await self.in_force(view, space) for space in (None, *spaces)]

    async def named_agents(self, view: View) -> set[str]:
        """The names that any rules give weight to. A name is held in every space, so every space counts."""
        return {name for rules in await self.all_in_force(view) for name in rules.named_agents}

    async def decide(self, tx: Transaction, space: str, case: Case) -> Verdict:
        """Decide under the space's rules, and keep on the board all that a replay will need."""
        rules = await self.in_force(tx, space)
        await keep_resolved(tx, rules)
        learnt = await tx.get(space, learnt_key(case.domain)) if rules.learns else None
        return decide(rules, case, read_learnt(learnt.value) if learnt and learnt.value else None)


async def keep_resolved(tx: Transaction, rules: Rules) -> None:
    if await tx.get(SYSTEM, RESOLVED_RULES + rules.hash) is None:
        with tx.acting_as(Origin.of_server("rules.resolve")):
            await tx.put(SYSTEM, RESOLVED_RULES + rules.hash, rules, type="rules.resolved")


async def resolved_rules(view: View, hash: str) -> Rules:
    """The rules that a verdict names."""
    rules = await view.load(SYSTEM, RESOLVED_RULES + hash, Rules)
    if rules is None:
        raise Problem(
            410, "rules_gone", f"The board does not hold the rules {hash[:12]}, which were then in force."
        )
    return rules
