"""What a running server tells ``blackboard doctor``."""

from msgspec import Struct

from blackboard.arbiter.sections.models import ModelRules
from blackboard.board import Transaction
from blackboard.errors import Problem
from blackboard.memory.recall import Memory
from blackboard.models.embedding import default_embedder_name
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature, Who

feature = Feature("Service")


class Diagnosis(Struct):
    store: str
    revision: int
    rules: str
    models: ModelRules
    embedder: str | None
    memory_fault: str | None


@feature.operation("GET /v1/diagnosis", "service.diagnose", who=Who.ADMIN)
async def diagnose(call: Call) -> Diagnosis:
    """Try a write and the memory index, and give the routing table and the embedder in use."""
    board, fault = call.board, None

    async def probe(tx: Transaction) -> None:
        tx.set_row("diagnosis", expires=tx.now)

    await board.write(call.origin, probe)
    try:
        await call.node.part(Memory).indexer.current()
    except Problem as problem:
        fault = problem.detail
    rules = await call.node.rulebook.in_force(board, None)
    store = "PostgreSQL" if board.store.shared else "SQLite"
    return Diagnosis(store, board.head.revision, rules.hash, rules.models, default_embedder_name(), fault)
