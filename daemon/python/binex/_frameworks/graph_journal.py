"""The checkpointer that Binex gives a graph. All that the graph saves becomes an entry in its run's log.

An entry is a checkpoint, with only the values that have changed, or the writes of one task. After a restart the entries
come back in their order. They are put into a saver in memory when the graph asks for its state.
"""

import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from _binex_recorder import link
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver

from binex._frameworks.graph_values import read_value, write_value

Entry = dict[str, Any]

INTERRUPT = "__interrupt__"
_SIGNS_OF_UNFINISHED_TASK = {INTERRUPT, "__error__"}


@dataclass
class Log:
    """LangGraph copies a checkpointer, and all the copies share this."""

    address: str
    thread: str
    entries: list[Entry] = field(default_factory=list)
    applied: int = 0
    """How many of the entries are in `memory`."""
    memory: Any = field(default_factory=InMemorySaver)
    problem: str | None = None
    """Set once the state has held something that cannot be saved. Nothing more is saved after that."""
    lock: Any = field(default_factory=threading.RLock)

    def add(self, entry: Entry) -> None:
        is_finished = "task" in entry and _SIGNS_OF_UNFINISHED_TASK.isdisjoint(dict(entry["writes"]))
        with self.lock:
            link.send(self.address, "keep_graph", state=entry, finished_task=entry["task"] if is_finished else None)
            self.entries.append(entry)


class Journal(BaseCheckpointSaver[Any]):
    def __init__(self, log: Log, own: Any) -> None:
        """`own` is the graph's own checkpointer, if it has one. It says how values are written and versions counted."""
        super().__init__(serde=own.serde if own else None)
        self.log = log
        self.versions = own or log.memory

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.versions.get_next_version(current, channel)

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        place = config["configurable"]
        self._add(lambda: checkpoint_entry(place, checkpoint, metadata, new_versions, self.serde))
        return _config(place["thread_id"], place.get("checkpoint_ns", ""), checkpoint["id"])

    def put_writes(self, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = "") -> None:
        self._add(lambda: _writes_entry(config["configurable"], writes, task_id, task_path, self.serde))

    def _add(self, make_entry: Any) -> None:
        if self.log.problem:
            return
        try:
            entry = make_entry()
        except (TypeError, ValueError) as error:
            self.log.problem = str(error)
            print(f"The graph's state cannot be saved, so a restart would repeat its steps from here on: {error}")
        else:
            self.log.add(entry)

    def _memory(self) -> Any:
        log = self.log
        with log.lock:
            log.memory.serde = self.serde
            for entry in log.entries[log.applied :]:
                for method, arguments in saving_of(entry, log.thread, self.serde):
                    getattr(log.memory, method)(*arguments)
            log.applied = len(log.entries)
        return log.memory

    def get_tuple(self, config: Any) -> CheckpointTuple | None:
        found: CheckpointTuple | None = self._memory().get_tuple(config)
        return found

    def list(self, config: Any, **filters: Any) -> Iterator[CheckpointTuple]:
        yield from self._memory().list(config, **filters)

    # These do not wait, so that the entries keep the order in which the graph made them.
    async def aget_tuple(self, config: Any) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def alist(self, config: Any, **filters: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in self.list(config, **filters):
            yield saved

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        return self.put(config, checkpoint, metadata, new_versions)

    async def aput_writes(self, config: Any, writes: Sequence[Any], task_id: str, task_path: str = "") -> None:
        self.put_writes(config, writes, task_id, task_path)


def _config(thread: str, namespace: str, checkpoint: str | None) -> dict[str, Any]:
    named = {"checkpoint_id": checkpoint} if checkpoint else {}
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, **named}}


def checkpoint_entry(parent: dict[str, Any], checkpoint: Any, metadata: Any, versions: Any, serde: Any) -> Entry:
    changed = {name: value for name, value in checkpoint["channel_values"].items() if name in versions}
    return {
        "namespace": parent.get("checkpoint_ns", ""),
        "parent": parent.get("checkpoint_id"),
        "id": checkpoint["id"],
        "checkpoint": write_value([{**checkpoint, "channel_values": changed}, metadata, versions], serde),
    }


def _writes_entry(place: dict[str, Any], writes: Sequence[tuple[str, Any]], task: str, path: str, serde: Any) -> Entry:
    return {
        "namespace": place.get("checkpoint_ns", ""),
        "of": place["checkpoint_id"],
        "task": task,
        "path": path,
        "writes": [[channel, write_value(value, serde)] for channel, value in writes],
    }


def entries_of(saved: CheckpointTuple, serde: Any) -> list[Entry]:
    """A whole checkpoint with its tasks' writes, for another saver."""
    place = dict(saved.config["configurable"])
    parent = place | {"checkpoint_id": (saved.parent_config or {}).get("configurable", {}).get("checkpoint_id")}
    entries = [checkpoint_entry(parent, saved.checkpoint, saved.metadata, saved.checkpoint["channel_versions"], serde)]
    by_task: dict[str, list[tuple[str, Any]]] = {}
    for task, channel, value in saved.pending_writes or ():
        by_task.setdefault(task, []).append((channel, value))
    return entries + [_writes_entry(place, writes, task, "", serde) for task, writes in by_task.items()]


def saving_of(entry: Entry, thread: str, serde: Any) -> list[tuple[str, list[Any]]]:
    """The calls of a saver's methods that an entry stands for. One that only marks a point stands for none."""
    if "checkpoint" in entry:
        return [
            ("put", [_config(thread, entry["namespace"], entry["parent"]), *read_value(entry["checkpoint"], serde)])
        ]
    if "writes" in entry:
        writes = [(channel, read_value(value, serde)) for channel, value in entry["writes"]]
        return [
            ("put_writes", [_config(thread, entry["namespace"], entry["of"]), writes, entry["task"], entry["path"]])
        ]
    return []
