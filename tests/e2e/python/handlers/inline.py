import asyncio
from pathlib import Path

from binex.models import AgentHealth, Artifact, CostRecord, ExecutionResult, Lineage


class Plugin:
    prefix = "custom"

    def create_adapter(self, uri, node_config):
        return Adapter(uri, node_config)


class Adapter:
    def __init__(self, uri, config):
        self.uri, self.config = uri, config

    def note(self, event):
        with Path(f"{self.uri}.events").open("a") as events:
            print(event, file=events)

    async def execute(self, task, input_artifacts, trace_id):
        self.note("execute")
        await asyncio.sleep(self.config.get("sleep", 0))
        artifact = Artifact(id="x", run_id="", type="text", content=self.config, lineage=Lineage(produced_by=""))
        cost = CostRecord(id="c", run_id="", task_id="", cost=0.5, source="agent_report")
        return ExecutionResult(artifacts=[artifact], cost=cost)

    async def cancel(self, task_id):
        self.note(f"cancel {task_id}")

    async def health(self):
        return AgentHealth.DEGRADED

    async def close(self):
        self.note("close")
