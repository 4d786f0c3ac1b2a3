"""The questions that a review asks of a document, as a rule file states them."""

from typing import Annotated, Literal

from msgspec import Meta

from blackboard.text import Topic

Role = Literal["product", "design", "engineering", "security", "operations"]
Stage = Literal["draft", "final"]

CheckId = Annotated[
    str, Meta(pattern=r"^[A-Za-z0-9_-]{1,40}$", description="up to 40 letters, digits, - and _")
]


class Check(Topic, kw_only=True, frozen=True, forbid_unknown_fields=True):
    ask: Annotated[str, Meta(min_length=1)]
    role: Role
    """The role that owns the question. It is also the question's domain."""
    second: Role = "engineering"
    """The other role that votes on it when a model reviews."""
    stages: tuple[Stage, ...] = ("draft", "final")

    @property
    def roles(self) -> tuple[Role, Role]:
        if self.second != self.role:
            return self.role, self.second
        return self.role, "product" if self.role == "engineering" else "engineering"
