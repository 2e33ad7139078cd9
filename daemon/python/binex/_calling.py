"""What the worker and `LocalPythonAdapter` share: calling a handler, and reading what it returns."""

import inspect
from collections.abc import Callable
from typing import Any

from binex._json import as_amount
from binex.models import Artifact, ExecutionResult, Lineage, TaskNode
from binex.trace import trace

Report = Callable[[dict[str, Any]], None]


def call_handler(handler: Callable[..., Any], task: TaskNode, artifacts: list[Artifact], on_cost: Report) -> Any:
    """Passes `report_progress` and `report_cost` to a handler that declares them."""

    def report_cost(
        *,
        cost: float | None = None,
        unit: str = "custom",
        quantity: float | None = None,
        unit_price: float | None = None,
        currency: str = "USD",
        seconds: float | None = None,
        characters: float | None = None,
        requests: float | None = None,
    ) -> None:
        for name, amount in (("seconds", seconds), ("characters", characters), ("requests", requests)):
            if amount is not None:
                unit, quantity = name, amount
        quantity, unit_price, total = as_amount(quantity), as_amount(unit_price), as_amount(cost)
        if cost is None and quantity is not None and unit_price is not None:
            total = as_amount(quantity * unit_price)
        on_cost({"cost": total, "unit": unit, "quantity": quantity, "unit_price": unit_price, "currency": currency})

    offered: dict[str, Any] = {"report_progress": trace.progress, "report_cost": report_cost}
    declared = inspect.signature(handler).parameters
    return handler(task, artifacts, **{name: offered[name] for name in offered if name in declared})


async def settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def new_artifact(task: TaskNode, kind: str, content: object) -> Artifact:
    lineage = Lineage(produced_by=task.node_id, derived_from=task.input_artifact_refs)
    return Artifact(id=f"art_{task.node_id}", run_id=task.run_id, type=kind, content=content, lineage=lineage)


def as_result(returned: object, task: TaskNode) -> ExecutionResult:
    if isinstance(returned, ExecutionResult):
        return returned
    if isinstance(returned, Artifact):
        return ExecutionResult(artifacts=[returned])
    if isinstance(returned, list | tuple) and all(isinstance(item, Artifact) for item in returned):
        return ExecutionResult(artifacts=list(returned))
    return ExecutionResult(artifacts=[new_artifact(task, "result", returned)])
