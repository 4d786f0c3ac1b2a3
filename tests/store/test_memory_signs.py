"""The signs that a node keeps of a large scope follow what any node does to the index."""

import numpy as np

from blackboard.store.memory import Indexed
from blackboard.store.memory_opening import open_memory_index


def item(id):
    return Indexed(id, "scope", "team", f"key-{id}", "word")


async def embed(index, embedder, ids, dimensions):
    rows = np.random.default_rng(ids[0]).standard_normal((len(ids), dimensions), np.float32)
    vectors = dict(zip(ids, rows / np.linalg.norm(rows, axis=1, keepdims=True), strict=True))
    await index.use_embedder(embedder)
    await index.replace({("team", f"key-{id}"): item(id) for id in ids})
    await index.set_vectors(embedder, vectors)
    return vectors


async def test_a_shortlist_follows_another_nodes_changes(tmp_path, database, monkeypatch):
    monkeypatch.setattr("blackboard.store.memory_signs.SHORTLIST", 1)
    here, there = [await open_memory_index(tmp_path, database) for _ in range(2)]

    async def nearest(vector):
        return [id for id, _ in await here.nearest("scope", vector, 1, exact=False)]

    try:
        old = await embed(there, "small", range(1000, 20_000, 1000), 100)
        assert await nearest(old[7000]) == [7000]
        new = await embed(there, "small", [7000, 7001, 90_000], 100)
        for id, vector in (old | new).items():
            assert await nearest(vector) == [id]
        await there.replace({("team", "key-7001"): None})
        assert await nearest(new[7001]) not in ([], [7001])
        for embedder, dimensions, ids in (("same size", 100, [2000, 3000]), ("large", 200, [3000, 4000])):
            for id, vector in (await embed(there, embedder, ids, dimensions)).items():
                assert await nearest(vector) == [id]
    finally:
        await here.close()
        await there.close()
