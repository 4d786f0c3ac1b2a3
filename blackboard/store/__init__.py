"""The databases behind one small interface. All SQL is in this package."""

from blackboard.store.base import FORMAT_VERSION, Lock, Queries, Store, StoreUnavailable
from blackboard.store.records import Address, Event, Head, KeyRange, Page, Row

__all__ = [
    "FORMAT_VERSION",
    "Address",
    "Event",
    "Head",
    "KeyRange",
    "Lock",
    "Page",
    "Queries",
    "Row",
    "Store",
    "StoreUnavailable",
]
