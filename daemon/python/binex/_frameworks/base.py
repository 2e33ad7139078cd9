"""The data mapping that the framework plugins share."""

import asyncio
import inspect
from collections.abc import Collection
from typing import Any, ClassVar

from binex._calling import new_artifact, settled
from binex._json import dumps, plain
from binex._worker import sources
from binex.models import Artifact, TaskNode


class FrameworkPlugin:
    """A plugin and its adapter in one: the URI is the dotted path of a ready object."""

    prefix: ClassVar[str]
    methods: ClassVar[tuple[str, str]]
    """The async method, and the one to call if there is none."""

    subject: Any

    @classmethod
    def binex_preload(cls, uri: str) -> Any:
        subject = sources.load(uri)
        if isinstance(subject, type) or not any(hasattr(subject, method) for method in cls.methods):
            wanted = " or ".join(cls.methods)
            raise TypeError(f"{cls.prefix}:// needs an object with {wanted}, and {uri} is a {type(subject).__name__}")
        return subject

    def create_adapter(self, uri: str, node_config: dict[str, Any]) -> "FrameworkPlugin":
        self.subject = self.binex_preload(uri)
        return self

    async def execute(self, task: TaskNode, input_artifacts: list[Artifact], trace_id: str) -> list[Artifact]:
        return [new_artifact(task, "text", as_text(await self.answer(task, input_artifacts)))]

    async def answer(self, task: TaskNode, artifacts: list[Artifact]) -> Any:
        raise NotImplementedError

    async def call(self, *args: Any, **kwargs: Any) -> Any:
        for name in self.methods:
            if inspect.iscoroutinefunction(method := getattr(self.subject, name, None)):
                return await method(*args, **kwargs)
        method = getattr(self.subject, self.methods[1], None) or getattr(self.subject, self.methods[0])
        return await settled(await asyncio.to_thread(method, *args, **kwargs))


def mapped_input(task: TaskNode, artifacts: list[Artifact], variables: Collection[str] = ()) -> Any:
    """One artifact's content, or several by id; but the node's inputs where there is none, or they are asked for."""
    if not artifacts or (variables and task.inputs.keys() >= set(variables)):
        return task.inputs
    value = artifacts[0].content if len(artifacts) == 1 else {artifact.id: artifact.content for artifact in artifacts}
    supplied = task.inputs | value if isinstance(value, dict) and len(artifacts) == 1 else task.inputs
    missing = [name for name in variables if name not in supplied]
    if len(missing) == 1:
        return task.inputs | {missing[0]: value if len(artifacts) == 1 else artifacts_as_text(artifacts)}
    return supplied if variables and not missing else value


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
