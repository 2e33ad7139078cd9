import math
from collections.abc import Callable
from typing import Any

from binex._calling import as_result, call_handler, settled
from binex._json import as_amount
from binex.models import AgentHealth, Artifact, CostRecord, ExecutionResult, TaskNode

HandlerType = Callable[..., Any]
"""`handler(task, input_artifacts)`, async or not. It may also declare `report_progress` and `report_cost`."""


class LocalPythonAdapter:
    """A handler as an adapter, for plugins and unit tests. A `local://` node can name the handler itself."""

    def __init__(self, handler: HandlerType) -> None:
        self.handler = handler

    async def execute(self, task: TaskNode, input_artifacts: list[Artifact], trace_id: str) -> ExecutionResult:
        reports: list[dict[str, Any]] = []
        result = as_result(await settled(call_handler(self.handler, task, input_artifacts, reports.append)), task)
        if reports:
            amounts = [report["cost"] for report in reports] + ([result.cost.cost] if result.cost else [])
            total = sum(math.nan if amount is None else amount for amount in map(as_amount, amounts))
            fields = (reports[0] if len(amounts) == 1 else {"unit": "custom"}) | {"cost": total}
            ids = {"id": f"cost_{task.node_id}", "run_id": task.run_id, "task_id": task.node_id}
            result.cost = CostRecord.model_validate(ids | fields | {"source": "agent_report", "provenance": "declared"})
        return result

    async def cancel(self, task_id: str) -> None:
        """The worker stops a handler, so there is nothing more to do."""

    async def health(self) -> AgentHealth:
        return AgentHealth.ALIVE
