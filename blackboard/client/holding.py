"""Holding a lease for as long as the work takes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from blackboard.client.caller import Caller
from blackboard.client.shapes import Tuple
from blackboard.client.transport import TRY_AGAIN, segment
from blackboard.errors import Problem


class Held(Tuple, kw_only=True):
    """Something taken under a lease."""

    result: object = None
    """Set it to finish with a result."""
    lost: bool = False
    """True once the server has refused a renewal: someone else may hold the work now."""


@asynccontextmanager
async def holding(client: Caller, held: Held, seconds: float) -> AsyncIterator[Held]:
    """Renew the lease during the block, and ack it after. An exception releases it instead."""
    path = f"/v1/leases/{segment(held.lease)}"

    async def renew() -> None:
        while not held.lost:
            await asyncio.sleep(seconds / 3)
            try:
                await client.request("POST", f"{path}/renew", {})
            except Problem as problem:
                held.lost = problem.status not in TRY_AGAIN

    renewing = asyncio.create_task(renew())
    try:
        yield held
    except BaseException as error:
        # Being interrupted is no fault of the work. If the release fails, the lease runs out by itself.
        failure = {"error": f"{type(error).__name__}: {error}"[:1000]} if isinstance(error, Exception) else {}
        with suppress(Problem, TimeoutError):
            await asyncio.wait_for(client.request("POST", f"{path}/release", failure), 2)
        raise
    else:
        await client.request("POST", f"{path}/ack", {} if held.result is None else {"result": held.result})
    finally:
        renewing.cancel()
