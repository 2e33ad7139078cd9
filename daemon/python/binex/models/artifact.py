from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from binex.models._base import Model, now


@dataclass(kw_only=True)
class Lineage(Model):
    produced_by: str
    derived_from: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class ArtifactRef(Model):
    artifact_id: str
    type: str


@dataclass(kw_only=True)
class Artifact(Model):
    """One piece of a node's output. The daemon gives a returned artifact its own id, run id and lineage."""

    id: str
    run_id: str
    type: str
    content: Any = None
    status: Literal["complete", "partial"] = "complete"
    lineage: Lineage
    metadata: dict[str, Any] | None = None
    created_at: datetime = field(default_factory=now)

    def __post_init__(self) -> None:
        self.lineage = Lineage.model_validate(self.lineage)
