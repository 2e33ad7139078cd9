from binex.models.agent import AgentHealth
from binex.models.artifact import Artifact, ArtifactRef, Lineage
from binex.models.cost import CostRecord, ExecutionResult
from binex.models.task import RetryPolicy, TaskNode, TaskStatus

__all__ = [
    "AgentHealth",
    "Artifact",
    "ArtifactRef",
    "CostRecord",
    "ExecutionResult",
    "Lineage",
    "RetryPolicy",
    "TaskNode",
    "TaskStatus",
]
