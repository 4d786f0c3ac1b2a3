"""The Python client: ``AsyncClient`` for asyncio, ``Client`` for everything else."""

from blackboard.client.asynchronous import AsyncClient
from blackboard.client.blocking import Client
from blackboard.client.holding import Held
from blackboard.client.messages import Message
from blackboard.client.shapes import Entry, Evidence, Listing, StoredFile, Write, Written
from blackboard.client.tasks import Step
from blackboard.client.transport import DEFAULT_URL, segment
from blackboard.client.values import decode, encode
from blackboard.errors import Problem

__all__ = [
    "DEFAULT_URL",
    "AsyncClient",
    "Client",
    "Entry",
    "Evidence",
    "Held",
    "Listing",
    "Message",
    "Problem",
    "Step",
    "StoredFile",
    "Write",
    "Written",
    "decode",
    "encode",
    "segment",
]
