"""The largest part of a backup, and one byte more."""

import msgspec
import pytest
from faults.length import LONG

from blackboard.board.history import archive
from blackboard.board.history.archive import Chunk, End, packed, unpacked
from blackboard.errors import Problem

LARGEST = 256 * 2**20 if LONG else 2**20


async def backup_with_a_part_of(size, path):
    framing = len(msgspec.msgpack.encode(Chunk("a", bytes(2**16)))) - 2**16

    async def parts():
        yield Chunk("a", bytes(size - framing))
        yield End()

    path.write_bytes(b"".join([data async for data in packed(parts())]))
    return size - framing


async def test_a_part_at_its_edge_and_above(tmp_path, monkeypatch):
    if not LONG:
        monkeypatch.setattr(archive, "_LARGEST_PART", LARGEST)
    path = tmp_path / "board.backup"
    size = await backup_with_a_part_of(LARGEST, path)
    assert [len(part.data) async for part in unpacked(path) if isinstance(part, Chunk)] == [size]
    await backup_with_a_part_of(LARGEST + 1, path)
    with pytest.raises(Problem, match="larger than any") as raised:
        await anext(unpacked(path))
    assert raised.value.code == "bad_backup"
