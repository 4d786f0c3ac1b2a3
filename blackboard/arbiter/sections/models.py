"""The routing table of a rule file, and the pure choice of models that it makes."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from blackboard.arbiter.sections.section import Name, Seconds, Section, Share

Amount = Annotated[float, Meta(ge=0, le=1e15)]
Count = Annotated[int, Meta(ge=1, le=10**15)]
# A pasted key does not pass for such a name, and no other secret of a worker's machine can be named.
_KEY_VARIABLE = re.compile(r"[A-Z0-9_]{0,40}(API|MODEL)_KEY[A-Z0-9_]{0,20}")


class ModelChoice(Section, frozen=True, kw_only=True):
    """A model that routes may use. Prices are for a million tokens."""

    model: Annotated[str, Meta(min_length=1, max_length=500)]
    local: bool | None = None
    key_env: str | None = None
    context: Count | None = None
    timeout: Seconds | None = None
    parallel: Count | None = None
    input_price: Amount = 0
    output_price: Amount = 0

    def __post_init__(self) -> None:
        if self.key_env is not None and not _KEY_VARIABLE.fullmatch(self.key_env):
            raise ValueError("`key_env` is the name of a variable with API_KEY or MODEL_KEY in it, not a key")
        address = self.model.partition("://")[2]
        if "?" in address or "@" in address.partition("/")[0]:
            raise ValueError("`model` may hold no password and no query. Name a variable in key_env")

    @property
    def marked_local(self) -> bool:
        """An address says nothing of where a model runs, so only one loaded in process needs no mark."""
        return self.model.startswith("local:") if self.local is None else self.local

    def cost(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6


class Route(Section, frozen=True, kw_only=True):
    """The models to try, in order, for calls that meet every condition given."""

    use: Annotated[tuple[Name, ...], Meta(min_length=1)]
    kind: Name | tuple[Name, ...] = ()
    sensitive: bool | None = None
    budget_below: Share | None = None

    def fits(self, kind: str, sensitive: bool, budget_left: float) -> bool:
        kinds = (self.kind,) if isinstance(self.kind, str) else self.kind
        return (
            (not kinds or kind in kinds)
            and self.sensitive in (None, sensitive)
            and (self.budget_below is None or budget_left < self.budget_below)
        )


class Budget(Section, frozen=True, kw_only=True):
    """A limit for each agent, person, task, space or model, or for the one called ``name``."""

    per: Literal["agent", "person", "task", "space", "model", "board"]
    name: str | None = None
    period: Literal["day", "month", "total"] = "total"
    cost: Amount | None = None
    tokens: Annotated[int, Meta(ge=0, le=10**15)] | None = None

    def __post_init__(self) -> None:
        if self.cost is None and self.tokens is None:
            raise ValueError("a budget needs `cost` or `tokens`")
        if self.per == "board" and self.name is not None:
            raise ValueError("`name` does nothing with `per: board`. Remove it")

    def allows(self, tokens: int, cost: float, more_tokens: int, more_cost: float) -> bool:
        """A model that costs nothing can still be used once the money is spent."""
        within_cost = self.cost is None or not more_cost or cost + more_cost <= self.cost + 1e-12
        return within_cost and (self.tokens is None or tokens + more_tokens <= self.tokens)

    def share_left(self, tokens: int, cost: float) -> float:
        limits = ((tokens, self.tokens), (cost, self.cost))
        return min(max(0, 1 - used / limit) if limit else 0 for used, limit in limits if limit is not None)


class ModelRules(Section, frozen=True, kw_only=True):
    """Which model answers which call, and how much may be spent."""

    available: dict[Name, ModelChoice] = {}
    routes: tuple[Route, ...] = ()
    budgets: tuple[Budget, ...] = ()
    sensitive_spaces: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        used = [name for route in self.routes for name in route.use]
        if unknown := [name for name in used if name not in self.available]:
            raise ValueError(f"`routes` use {unknown[0]}, which is not under `available`. Add it there")
        limited = [budget.name for budget in self.budgets if budget.per == "model" and budget.name]
        if unknown := [name for name in limited if name not in self.available]:
            raise ValueError(f"`budgets` name {unknown[0]}, which is not under `available`. Add it there")

    def find(self, name: str) -> str | None:
        """The table's name for a model that a user named in either way."""
        if name in self.available:
            return name
        return next((key for key, choice in self.available.items() if choice.model == name), None)

    def choose(
        self, kind: str, *, sensitive: bool, budget_left: float, named: str | None = None
    ) -> list[str]:
        """The models to try, best first. A ``named`` one leads, and the route's follow as its fallback.

        Whoever names a local model, or one outside the table, has not agreed to a remote fallback.
        """
        routes = (route.use for route in self.routes if route.fits(kind, sensitive, budget_left))
        names = list(next(routes, ()))
        local_only = sensitive
        if named is not None:
            listed = self.find(named)
            local_only = sensitive or listed is None or self.available[listed].marked_local
            names.insert(0, listed or named)
        if sensitive:
            names += self.available
        return [
            name
            for name in dict.fromkeys(names)
            if name not in self.available or not local_only or self.available[name].marked_local
        ]
