import math
from dataclasses import dataclass, field
from datetime import datetime

from binex.models._base import Model, now
from binex.models.artifact import Artifact


@dataclass(kw_only=True)
class CostRecord(Model):
    id: str
    run_id: str
    task_id: str
    cost: float = math.nan
    """Anything but a number of 0 or more is recorded as unknown."""
    currency: str = "USD"
    source: str
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    model: str | None = None
    node_budget: float | None = None
    unit: str = "tokens"
    quantity: float | None = None
    unit_price: float | None = None
    provenance: str = "litellm"
    timestamp: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class ExecutionResult(Model):
    artifacts: list[Artifact]
    cost: CostRecord | None = None

    def __post_init__(self) -> None:
        self.artifacts = [Artifact.model_validate(artifact) for artifact in self.artifacts]
        self.cost = self.cost and CostRecord.model_validate(self.cost)
