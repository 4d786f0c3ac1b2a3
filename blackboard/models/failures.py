"""The ways in which a call to a model fails."""

from typing import Literal

from blackboard.errors import Problem

Failure = Literal[
    "model_unknown",  # no such provider or model
    "model_denied",  # a key is missing or refused, or the account is out of credit
    "model_rejected",  # the provider will not take this request
    "model_too_long",  # the input does not fit the context
    "model_unavailable",
    "model_timeout",
    "model_rate_limited",
    "model_refused",  # the model declined to answer
    "model_cut_off",
    "model_invalid_reply",
    "model_over_budget",
    "model_needs_person",  # the data is sensitive and no local model can take it
]
TRANSIENT: frozenset[Failure] = frozenset({"model_unavailable", "model_timeout", "model_rate_limited"})


class ModelError(Problem):
    """No usable answer came. ``code`` is a :data:`Failure`, and the text never holds a key."""

    def __init__(self, code: Failure, detail: str, *, retry_after: float | None = None) -> None:
        # A wrong name is the caller's to mend, and a client would take a 502 as a reason to try again.
        super().__init__(422 if code == "model_unknown" else 502, code, detail)
        self.failure = code
        self.retry_after = retry_after


class InvalidReply(ValueError):
    """A reply is unusable. The text is shown to the model, which tries again."""
