"""Holding a lease for as long as the work takes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from blackboard.client.requests import Requests
from blackboard.client.shapes import Tuple
from blackboard.client.transport import is_passing, segment
from blackboard.errors import Problem


class Held(Tuple, kw_only=True):
    """Something taken under a lease."""

    result: object = None
    """Set it to finish with a result."""
    lost: bool = False
    """True once the server has refused a renewal: someone else may hold the work now."""


def _failure(error: BaseException) -> dict[str, object]:
    if isinstance(error, Problem):
        return {"error": error.detail[:1000], "final": error.extra.get("final", False)}
    # Being interrupted is no fault of the work.
    return {"error": f"{type(error).__name__}: {error}"[:1000]} if isinstance(error, Exception) else {}


@asynccontextmanager
async def holding(client: Requests, held: Held, seconds: float) -> AsyncIterator[Held]:
    """Renew the lease during the block, and ack it after. An exception releases it instead."""
    path = f"/v1/leases/{segment(held.lease)}"

    async def renew() -> None:
        while not held.lost:
            await asyncio.sleep(seconds / 3)
            try:
                await client.request("POST", f"{path}/renew", {})
            except Problem as problem:
                held.lost = not is_passing(problem)

    renewing = asyncio.create_task(renew())
    try:
        yield held
        await client.request("POST", f"{path}/ack", {} if held.result is None else {"result": held.result})
    except BaseException as error:
        # If the release fails, the lease runs out by itself.
        with suppress(Problem, TimeoutError):
            await asyncio.wait_for(client.request("POST", f"{path}/release", _failure(error)), 2)
        raise
    finally:
        renewing.cancel()
