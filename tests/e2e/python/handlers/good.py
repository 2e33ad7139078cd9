import asyncio
import dataclasses
import datetime
import os
import sys
import time

import binex
from binex.adapters.local import LocalPythonAdapter
from binex.artifacts import is_binary_artifact, load_blob, make_binary_artifact
from binex.models.artifact import Artifact, Lineage
from binex.trace import trace


async def artifacts(task, input_artifacts):
    lineage = Lineage(produced_by=task.node_id)
    return [
        Artifact(id="a", run_id=task.run_id, type="first", content={"n": 1}, lineage=lineage, metadata={"m": 2}),
        Artifact(id="a", run_id=task.run_id, type="second", content="é", status="partial", lineage=lineage),
    ]


def sees(task, input_artifacts):
    asyncio.run(asyncio.sleep(0))  # A sync handler is free to run its own loop.
    seen = [[a.type, a.content, a.status, a.metadata, a.lineage.produced_by] for a in input_artifacts]
    return {"task": task.model_dump(mode="json"), "artifacts": seen}


@dataclasses.dataclass
class Reading:
    at: datetime.date
    value: float


def odd_values(task, input_artifacts):
    return [Reading(datetime.date(2027, 1, 2), float("nan")), {3}, 10**30]


@trace.task("count")
def reports(task, input_artifacts, report_progress, report_cost):
    for step in range(6):
        time.sleep(0.25)
        report_progress(step / 4, "working")
    print("no line break", end="")
    trace.log("halfway", items=3)
    report_cost(seconds=10, unit_price=0.01)
    report_cost(cost=0.25)
    return "done"


adapter = LocalPythonAdapter(reports)


def second_time_lucky(task, input_artifacts):
    if task.attempt == 1:
        raise ConnectionError("not yet")
    return task.attempt


def draw(task, input_artifacts):
    return [make_binary_artifact(task.run_id, task.node_id, bytes(range(256)), "image/png")]


def measure(task, input_artifacts):
    envelope = input_artifacts[0].content | {"path": "/nowhere"}
    return [is_binary_artifact(input_artifacts[0]), sum(load_blob(envelope))]


def identity(task, input_artifacts):
    return {"pid": os.getpid(), "prefix": sys.prefix, "sdk": binex.__version__, "colour": os.environ.get("COLOUR")}


def leaks(task, input_artifacts):
    print(os.environ["SIGNING_KEY"])
    raise ValueError(os.environ["SERVICE_TOKEN"])


def token_length(task, input_artifacts):
    return len(os.environ["SERVICE_TOKEN"])
