"""What the server's answers look like in Python."""

from datetime import datetime
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from msgspec import UNSET, Raw, Struct, UnsetType, field

from blackboard.client.values import decode

T = TypeVar("T")
Guard = int | Literal["*"]


def if_match(version: Guard | None) -> dict[str, str]:
    return {"If-Match": "*" if version == "*" else f'"{version}"'} if version is not None else {}


class Evidence(Struct, frozen=True, omit_defaults=True):
    """A version of an entry that an opinion rests on. No quote says that something is missing from it."""

    key: str
    version: int
    quote: str | None = None


class Valued(Struct, kw_only=True):
    key: str
    json: Raw = field(name="value", default=Raw(b"null"))
    """The value's JSON text, as it was sent."""

    @property
    def value(self) -> Any:
        """A fresh copy each time."""
        return decode(self.json)

    def load(self, shape: type[T]) -> T:
        """The value as a Struct, a dataclass or any other type that msgspec can check."""
        return decode(self.json, shape)


class Entry(Valued, kw_only=True):
    """One version of a key. An event has the same shape."""

    version: int
    revision: int
    type: str
    space: str
    actor: str
    principal: str
    model: str | None = None
    action: str
    trace_id: str
    time: datetime
    deleted: bool = False
    expires_at: datetime | None = None
    hops: int = 0
    chain: tuple[str, ...] = ()

    @property
    def cause(self) -> str:
        """For the header Blackboard-Cause of a write that answers this one."""
        return quote(f"{self.space}/{self.version}/{self.key}")

    def cite(self, quote: str | None = None) -> Evidence:
        return Evidence(self.key, self.version, quote)


class Written(Struct):
    key: str
    version: int
    revision: int


class StoredFile(Written):
    size: int
    sha256: str

    def cite(self) -> Evidence:
        return Evidence(self.key, self.version)


class Write(Struct, omit_defaults=True):
    """One write of a transaction. Version 0 means that the key must be absent."""

    key: str
    value: Any | UnsetType = UNSET
    delete: bool = False
    if_version: int | str | None = None


class Listing(Struct):
    entries: list[Entry]
    cursor: str
    """Watch from here to miss no later change."""
    next: str | None = None


class Events(Struct):
    events: list[Entry]
    cursor: str


class Tuple(Valued, kw_only=True):
    lease: str = ""
    trace_id: str | None = None
