"""Which rules are in force, and what the arbiter has learnt, as the board keeps them.

The rules of a space are three layers: the shipped defaults, the server's file and the space's own. The
server's is the one last applied, or failing that the one that this node was started with.
"""

import logging
from functools import lru_cache

import msgspec
from msgspec import Struct

from blackboard.arbiter import Case, Layer, Rules, Verdict, decide, load_rules
from blackboard.arbiter.learning.learnt import Learnt
from blackboard.board import SYSTEM, Origin, Transaction, View
from blackboard.board.view import value_of
from blackboard.errors import Problem

log = logging.getLogger(__name__)

RULES = "_rules/"
SERVER_RULES = RULES + "server"
SPACE_RULES = RULES + "spaces/"
RESOLVED_RULES = RULES + "resolved/"
LEARNT = "_learnt/"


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


@lru_cache(maxsize=256)
def _load(*files: Layer | bytes | None) -> Rules | None:
    """Applied files are given as they are stored, so that finding them in the cache needs no decoding."""
    try:
        return load_rules(
            file if isinstance(file, Layer) else msgspec.json.decode(file, type=Applied).layer
            for file in files
            if file
        )
    except Problem as problem:
        log.warning(
            "Applied rules stay as they were, because they no longer fit what is under them: %s", problem
        )
        return None


class Rulebook:
    def __init__(self, given: Layer | None) -> None:
        self.given = given
        self._given_rules = load_rules([given] if given else [])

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
        # A file can stop fitting when a node starts with other --rules, or with newer shipped defaults.
        rules = _load(server.value if server else self.given, own.value if own else None)
        return rules or await resolved_rules(view, value_of(top, Applied).hash)

    async def named_agents(self, view: View) -> set[str]:
        """The names that any rules give weight to. A name is held in every space, so every space counts."""
        spaces = [event.key.removeprefix(SPACE_RULES) async for event in view.entries(SYSTEM, SPACE_RULES)]
        names: set[str] = set()
        for space in (None, *spaces):
            names |= (await self.in_force(view, space)).named_agents
        return names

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
