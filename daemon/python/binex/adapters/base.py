from typing import Protocol, runtime_checkable

from binex.models import AgentHealth, Artifact, ExecutionResult, TaskNode


@runtime_checkable
class AgentAdapter(Protocol):
    """What a plugin's `create_adapter` returns. It may also have an async `close()`."""

    async def execute(
        self, task: TaskNode, input_artifacts: list[Artifact], trace_id: str
    ) -> list[Artifact] | ExecutionResult: ...

    async def cancel(self, task_id: str) -> None: ...

    async def health(self) -> AgentHealth: ...
