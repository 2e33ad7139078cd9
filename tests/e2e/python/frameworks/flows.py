from typing import Any

from crewai.events import FlowStartedEvent, crewai_event_bus
from crewai.flow.flow import Flow, start
from pydantic import BaseModel


class State(BaseModel):
    topic: str = "none"
    seen: list[str] = []


class Collect(Flow[State]):
    @start()
    def collect(self) -> str:
        self.state.seen.append(self.state.topic)
        return ",".join(self.state.seen)


@crewai_event_bus.on(FlowStartedEvent)
def count_start(source: Any, event: Any) -> None:
    with open("starts", "a") as starts:
        starts.write("x")


flow = Collect()
