from dataclasses import dataclass, field
from typing import Any, Literal

from binex.models._base import Model, TextEnum


class TaskStatus(TextEnum):
    REQUESTED = "requested"
    ACCEPTED = "accepted"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"


@dataclass(kw_only=True)
class RetryPolicy(Model):
    max_retries: int = 1
    backoff: Literal["exponential", "fixed"] = "exponential"


@dataclass(kw_only=True)
class TaskNode(Model):
    """A node as it is about to run, with the references in its prompt and inputs filled in."""

    id: str
    run_id: str
    node_id: str
    agent: str
    system_prompt: str | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    status: TaskStatus = TaskStatus.REQUESTED
    input_artifact_refs: list[str] = field(default_factory=list)
    output_artifact_refs: list[str] = field(default_factory=list)
    attempt: int = 1
    retry_policy: RetryPolicy | None = None
    deadline_ms: int | None = None
    tools: list[Any] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.retry_policy = self.retry_policy and RetryPolicy.model_validate(self.retry_policy)
