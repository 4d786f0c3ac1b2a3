"""The one kind of error that users are shown."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any


class Problem(Exception):
    """A refusal with a stable ``code`` and a ``detail`` that says what to do.

    The server sends it as an RFC 9457 document, the client raises it again, and a command prints its detail.
    """

    def __init__(self, status: int, code: str, detail: str, /, **extra: Any) -> None:
        super().__init__(status, code, detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.extra = extra

    def __str__(self) -> str:
        return self.detail

    def document(self) -> dict[str, Any]:
        return {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
            **self.extra,
        }


@contextmanager
def to_be_retried(log: logging.Logger, what: str) -> Iterator[None]:
    """One round of a background loop, which no failure may end. A Problem means that the store is away."""
    try:
        yield
    except Problem:
        pass
    except Exception:
        log.exception("%s failed, and will be tried again", what)
