from collections import Counter

from binex.models import Artifact, TaskNode
from binex.trace import trace


def count(task: TaskNode, input_artifacts: list[Artifact]) -> dict[str, int]:
    return Counter(task.inputs["text"].split())


async def report(task: TaskNode, input_artifacts: list[Artifact]) -> str:
    counts = Counter(input_artifacts[0].content)
    trace.log("counted", distinct=len(counts))
    word, times = counts.most_common(1)[0]
    return f"'{word}' appears {times} times"
