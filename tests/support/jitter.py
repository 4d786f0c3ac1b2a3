"""Random delays in threads and trips to PostgreSQL, which bring out races that repetition misses.

`scripts/faults races` loads this plugin. It reaches only the servers in the test's own process.
"""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from blackboard.store import connections, postgres, postgres_queries

_random = random.Random()


def pause():
    return _random.random() * _random.choices([0, 0.002, 0.03], [70, 25, 5])[0]


@pytest.fixture(autouse=True, scope="session")
def jitter():
    submit, patiently = ThreadPoolExecutor.submit, connections.patiently

    def submit_late(pool, work, /, *arguments, **options):
        def late():
            time.sleep(pause())
            try:
                return work(*arguments, **options)
            finally:
                time.sleep(pause())

        return submit(pool, late)

    async def answer_late(connection, query, seconds):
        async def late():
            answer = await query
            await asyncio.sleep(pause() if _random.random() < 0.2 else 0)
            return answer

        return await patiently(connection, late(), seconds)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ThreadPoolExecutor, "submit", submit_late)
        for module in (connections, postgres, postgres_queries):
            patch.setattr(module, "patiently", answer_late)
        yield
