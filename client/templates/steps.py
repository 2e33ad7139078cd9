"""Each function is a node. It gets the task, and the artifacts of the nodes before it."""

from binex.models import Artifact, TaskNode


def draft(task: TaskNode, artifacts: list[Artifact]) -> str:
    wishes = [f" Changed as asked: {artifact.content}" for artifact in artifacts if artifact.type == "feedback"]
    return f"A note on {task.inputs['topic']}." + "".join(wishes)


def publish(task: TaskNode, artifacts: list[Artifact]) -> str:
    return f"Published: {task.inputs['text']}"
