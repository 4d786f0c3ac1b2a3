"""Embeds for a server: a line of texts in, a line of vectors out, until its input closes."""

import asyncio
import os
import sys
from contextlib import suppress

import msgspec

from blackboard.memory.embedder import Embedded
from blackboard.models.embedding import Embedder, open_embedder
from blackboard.models.failures import ModelError


def main(name: str) -> None:
    # Libraries that print must not write into the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if hasattr(os, "nice"):
        os.nice(5)
    embedder: Embedder | None = None
    with asyncio.Runner() as runner:
        for line in sys.stdin.buffer:
            try:
                embedder = embedder or runner.run(open_embedder(name))
                vectors = runner.run(embedder.embed(msgspec.json.decode(line, type=list[str])))
                answer = Embedded([vector.tobytes() for vector in vectors], embedder.local)
            except ModelError as error:
                answer = Embedded(error=error.detail)
            answers.write(msgspec.json.encode(answer) + b"\n")
            answers.flush()


if __name__ == "__main__":
    # The server may be killed while a batch is under way.
    with suppress(BrokenPipeError):
        main(sys.argv[1])
