"""What a rule file says about the steps of tasks, and about the roles that tokens are made from."""

from typing import Literal

from blackboard.arbiter.sections.section import Name, Seconds, Section, Share
from blackboard.risks import Risk


class CapabilityRule(Section, frozen=True, kw_only=True):
    """Binds every step that needs one capability, whatever its plan says."""

    risk: Risk | None = None
    domain: Name | None = None
    checkpoint: bool = False
    fallback: Name | None = None
    degraded: Literal["ask", "skip", "fail"] = "ask"


class Role(Section, frozen=True, kw_only=True):
    """A template for an agent's token."""

    description: str = ""
    actions: tuple[Literal["read", "write", "take", "ask", "answer", "message"], ...]
    prefixes: tuple[str, ...] | None = None
    capabilities: dict[Name, Share] = {}
    ttl: Seconds | None = None
