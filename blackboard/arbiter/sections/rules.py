"""What a rule file can say. The shipped values are in ``rules/default.yaml``."""

import hashlib
from functools import cached_property
from typing import Literal

import msgspec

from blackboard.arbiter.sections.checklist import Check, CheckId
from blackboard.arbiter.sections.conditions import check_condition
from blackboard.arbiter.sections.memory import MemoryRules
from blackboard.arbiter.sections.models import ModelRules
from blackboard.arbiter.sections.section import ErrorRate, Name, Seconds, Section, Share, Spread, Weight
from blackboard.arbiter.sections.tasks import CapabilityRule, Role


class Thresholds(Section, frozen=True, kw_only=True):
    """What it takes for the panel to settle a question."""

    support: Share
    margin: Share
    spread: Spread


class ThresholdChanges(Section, frozen=True, kw_only=True):
    """Thresholds that differ from the general ones."""

    support: Share | None = None
    margin: Share | None = None
    spread: Spread | None = None

    def over(self, general: Thresholds) -> Thresholds:
        return Thresholds(
            support=general.support if self.support is None else self.support,
            margin=general.margin if self.margin is None else self.margin,
            spread=general.spread if self.spread is None else self.spread,
        )


class Domain(Section, frozen=True, kw_only=True):
    """Who has authority in one field: people rule, one agent may veto, and voters count."""

    owner: Name | None = None
    deputy: Name | None = None
    agent: Name | None = None
    voters: tuple[Name, ...] = ()
    weights: dict[Name, Weight] = {}
    thresholds: ThresholdChanges = ThresholdChanges()

    def names(self, agent: str) -> bool:
        return agent == self.agent or agent in self.voters or agent in self.weights


class Rule(Section, frozen=True, kw_only=True):
    """A condition in CEL, and what happens to the questions that meet it."""

    id: Name
    when: str | bool = True
    then: Literal["weigh", "mediate", "escalate"] = "weigh"
    reason: str = ""
    thresholds: ThresholdChanges = ThresholdChanges()
    target_error: ErrorRate | None = None
    audit_rate: Share = 0.0

    def __post_init__(self) -> None:
        if self.audit_rate and self.target_error is None:
            raise ValueError("`audit_rate` does nothing without a target_error. Add one")
        weighs = self.target_error is not None or self.thresholds != ThresholdChanges()
        if self.then != "weigh" and weighs:
            raise ValueError(
                f"thresholds and target_error do nothing with `then: {self.then}`. Give them their own rule"
            )
        if isinstance(self.when, str):
            check_condition(self.when)


class Rules(Section, frozen=True, kw_only=True, dict=True):
    """A Blackboard rule file. Every key is optional: the file is laid over the shipped defaults."""

    weights: dict[Name, Weight] = {}
    thresholds: Thresholds
    quorum: Share
    deadline: Seconds
    domains: dict[Name, Domain] = {}
    deputies: dict[Name, Name] = {}
    deputy_after: Seconds
    mediator: Name = "mediator"
    rules: tuple[Rule, ...] = ()
    checklist: dict[CheckId, Check] = {}
    models: ModelRules = ModelRules()
    memory: MemoryRules = MemoryRules()
    capabilities: dict[Name, CapabilityRule] = {}
    roles: dict[Name, Role] = {}

    @cached_property
    def hash(self) -> str:
        """Names what the rules say, whatever the comments, layout and layers that said it."""
        return hashlib.sha256(msgspec.json.encode(self, order="deterministic")).hexdigest()

    @cached_property
    def named_agents(self) -> frozenset[str]:
        """Every agent that these rules weigh or give authority to. Only an admin may assign such a name."""
        weighed = (domain.weights for domain in self.domains.values())
        return self.specialists.union(self.weights, self.memory.panel, [self.mediator], *weighed)

    @cached_property
    def specialists(self) -> frozenset[str]:
        """The agents that have a domain of their own."""
        domains = self.domains.values()
        return frozenset(name for domain in domains for name in (domain.agent, *domain.voters) if name)

    @cached_property
    def learns(self) -> bool:
        return any(rule.target_error for rule in self.rules)

    def domain(self, name: str | None) -> Domain:
        return self.domains.get(name or "", _UNOWNED)

    def thresholds_in(self, domain: str | None) -> Thresholds:
        """Before any rule changes them."""
        return self.domain(domain).thresholds.over(self.thresholds)

    def owner_of(self, domain: str | None, asker: str) -> str:
        """The person who rules on an escalation."""
        return self.domain(domain).owner or asker

    def deputy_of(self, domain: str | None, owner: str) -> str | None:
        """The person who may also rule once ``owner`` has been silent for ``deputy_after`` seconds."""
        return self.domain(domain).deputy or self.deputies.get(owner)


_UNOWNED = Domain()
