"""What a provider implements: one request in, one raw answer out."""

from abc import ABC, abstractmethod

from msgspec import Struct

from blackboard.models.messages import Completion, Request


class Connection(Struct, frozen=True, kw_only=True):
    """A model as the user named it. What is ``None`` is the provider's to find out."""

    model: str
    url: str | None = None
    key_env: str | None = None
    context: int | None = None
    timeout: float = 300


class Adapter(ABC):
    """Checking, retrying and counting happen above this class, once for every provider."""

    name: str
    context: int
    local: bool = False

    @abstractmethod
    async def complete(self, request: Request) -> Completion:
        """Make one call, or raise ``ModelError``. Input that does not fit is an error, never cut."""

    def count_tokens(self, text: str) -> int:
        return estimate_tokens(text)


def estimate_tokens(text: str) -> int:
    """A count that errs high for prose: three ASCII characters a token, two bytes for other scripts."""
    plain = len(text.encode("ascii", "ignore"))
    other = len(text.encode(errors="replace")) - plain
    return plain // 3 + other // 2 + 1
