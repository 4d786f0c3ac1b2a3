"""Language and embedding models behind one interface. Public: plugins build on these names."""

from blackboard.models.adapter import Adapter, Connection, estimate_tokens
from blackboard.models.embedding import Embedder, default_embedder_name, open_embedder
from blackboard.models.failures import InvalidReply, ModelError
from blackboard.models.messages import (
    Completion,
    Image,
    Message,
    Plan,
    PlannedStep,
    Reply,
    Request,
    Tool,
    ToolCall,
    Usage,
)
from blackboard.models.model import Model, SingleModel
from blackboard.models.providers import open_model

__all__ = [
    "Adapter",
    "Completion",
    "Connection",
    "Embedder",
    "Image",
    "InvalidReply",
    "Message",
    "Model",
    "ModelError",
    "Plan",
    "PlannedStep",
    "Reply",
    "Request",
    "SingleModel",
    "Tool",
    "ToolCall",
    "Usage",
    "default_embedder_name",
    "estimate_tokens",
    "open_embedder",
    "open_model",
]
