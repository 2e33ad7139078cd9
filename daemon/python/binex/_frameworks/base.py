"""The data mapping that the framework plugins share."""

import asyncio
import inspect
import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

from binex._calling import new_artifact, settled
from binex._json import dumps, plain
from binex._worker import state
from binex._worker.errors import Unusable
from binex.models import Artifact, TaskNode

_STATE_MARK = {"framework_state": True}


@dataclass
class WithState:
    """An answer, and the state that it was taken from, which becomes a second artifact."""

    answer: Any
    state: Any


class FrameworkPlugin:
    """A plugin and its adapter in one: the URI is the dotted path of a ready object."""

    prefix: ClassVar[str]
    methods: ClassVar[tuple[str, str]]
    """The async method, and the one to call if there is none."""

    subject: Any

    @classmethod
    def binex_preload(cls, uri: str) -> Any:
        subject = state.load_unused(uri)
        if isinstance(subject, type) or not any(hasattr(subject, method) for method in cls.methods):
            wanted = " or ".join(cls.methods)
            raise TypeError(f"{cls.prefix}:// needs an object with {wanted}, and {uri} is a {type(subject).__name__}")
        return subject

    def create_adapter(self, uri: str, node_config: dict[str, Any]) -> "FrameworkPlugin":
        self.subject = self.binex_preload(uri)
        return self

    async def execute(self, task: TaskNode, input_artifacts: list[Artifact], trace_id: str) -> list[Artifact]:
        # An earlier node's state repeats its answer, so it comes in only through a reference.
        artifacts = [artifact for artifact in input_artifacts if artifact.metadata != _STATE_MARK]
        answer = await self.answer(task, artifacts)
        if not isinstance(answer, WithState):
            return [new_artifact(task, "text", as_text(answer))]
        whole = new_artifact(task, "state", as_data(answer.state))
        whole.metadata = _STATE_MARK
        return [new_artifact(task, "text", as_text(answer.answer)), whole]

    async def answer(self, task: TaskNode, artifacts: list[Artifact]) -> Any:
        raise NotImplementedError

    async def call(self, *args: Any, **kwargs: Any) -> Any:
        for name in self.methods:
            if inspect.iscoroutinefunction(method := getattr(self.subject, name, None)):
                return await method(*args, **kwargs)
        method = getattr(self.subject, self.methods[1], None) or getattr(self.subject, self.methods[0])
        return await settled(await asyncio.to_thread(method, *args, **kwargs))


def mapped_input(task: TaskNode, artifacts: list[Artifact], variables: Collection[str] = ()) -> Any:
    """The node's inputs and what its artifacts add to them. `variables` are those that a template needs."""
    if not artifacts or (variables and task.inputs.keys() >= set(variables)):
        return task.inputs
    supplied = _fields_of(artifacts) | task.inputs
    missing = [name for name in variables if name not in supplied]
    if len(missing) == 1:
        return supplied | {missing[0]: _as_one_value(artifacts)}
    if variables and not missing:
        return supplied
    if not task.inputs:
        return artifacts[0].content if len(artifacts) == 1 else {it.id: it.content for it in artifacts}
    others = unplaced(task, artifacts)
    if not others:
        return task.inputs
    return (_fields_of(others) or {"input": _as_one_value(others)}) | task.inputs


def state_input(task: TaskNode, artifacts: list[Artifact], fields: Collection[str]) -> Any:
    """For an object whose state has these fields, and which drops any other in silence."""
    if task.inputs and task.inputs.keys().isdisjoint(fields):
        given, known = ", ".join(task.inputs), ", ".join(fields)
        raise Unusable(f"its state has no field for `inputs` ({given}); name them after its fields: {known}")
    value = mapped_input(task, artifacts)
    if len(fields) == 1 and not task.inputs and artifacts and not (isinstance(value, dict) and value.keys() & fields):
        return dict.fromkeys(fields, _as_one_value(artifacts))
    return value


def unplaced(task: TaskNode, artifacts: list[Artifact]) -> list[Artifact]:
    """The artifacts that no reference has put into the node's inputs."""
    placed = set(task.config.get("_placed_artifacts", ()))
    return [artifact for artifact in artifacts if artifact.id not in placed]


def _fields_of(artifacts: list[Artifact]) -> dict[str, Any]:
    return artifacts[0].content if len(artifacts) == 1 and isinstance(artifacts[0].content, dict) else {}


def _as_one_value(artifacts: list[Artifact]) -> Any:
    return artifacts[0].content if len(artifacts) == 1 else artifacts_as_text(artifacts)


def input_as_text(task: TaskNode, artifacts: list[Artifact]) -> str:
    """For an object that takes a message and no mapping."""
    if not task.inputs and len(artifacts) == 1:
        return as_text(artifacts[0].content)
    texts = {name: as_text(value) for name, value in task.inputs.items()}
    own = "".join(texts.values()) if len(texts) == 1 else "\n".join(f"{name}: {text}" for name, text in texts.items())
    others = [artifact for artifact in artifacts if as_text(artifact.content) not in own]
    return "\n\n".join(filter(None, [own, artifacts_as_text(others)]))


def artifacts_as_text(artifacts: list[Artifact]) -> str:
    return "\n\n".join(f"{artifact.lineage.produced_by}:\n{as_text(artifact.content)}" for artifact in artifacts)


def as_text(value: Any) -> str:
    if not isinstance(value, str | int | float | dict | list | tuple | None):
        value = _readable(value)
    if value is None:
        return ""
    return str(value) if isinstance(value, str) else dumps(value, default=_readable)


def as_data(value: Any) -> Any:
    """Any value as plain JSON data."""
    return json.loads(dumps(value, default=_as_data))


def _as_data(value: Any) -> Any:
    """A LangChain message with its role, and other objects as they are in an answer."""
    if not (hasattr(value, "additional_kwargs") and hasattr(value, "content")):
        return _readable(value)
    roles = {"human": "user", "ai": "assistant"}
    message = {"role": getattr(value, "role", None) or roles.get(value.type, value.type), "content": value.content}
    details = {name: getattr(value, name, None) for name in ("name", "tool_calls", "tool_call_id")}
    return message | {name: detail for name, detail in details.items() if detail}


def _readable(value: Any) -> Any:
    """A message as its text, and other objects as their data."""
    for method in ("to_text", "to_string"):  # AutoGen's messages; LangChain's prompt values
        if hasattr(value, method):
            return getattr(value, method)()
    if hasattr(value, "page_content"):
        return value.page_content
    # Users' own models may have a `content` field too, so for those only the frameworks' count as messages.
    is_model = hasattr(value, "model_dump") and not hasattr(value, "additional_kwargs")
    if hasattr(value, "content") and not is_model:
        text = getattr(value, "text", None)
        return str(text) if isinstance(text, str) else value.content
    try:
        return plain(value)
    except TypeError:
        if str(value) == object.__repr__(value):
            raise
        return str(value)
