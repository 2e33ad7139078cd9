"""Runs a LangGraph graph so that it goes on from its last step, whatever has stopped it.

The graph always runs on a `Journal`. A thread that it carries on is read once, at the start, from the graph's own
checkpointer or else from Binex, and is kept as a step. What the graph adds is handed to the daemon, which has it
written back once the node's output has passed its checks. So a node that fails leaves its thread as it was.
"""

import hashlib
import json
import uuid
import zlib
from typing import Any

from _binex_recorder import link, places
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from binex._frameworks.base import as_data
from binex._frameworks.graph_interrupts import pending_in
from binex._frameworks.graph_journal import Entry, Journal, Log, entries_of, saving_of
from binex._step import Step
from binex._worker.errors import Unusable, Waiting


def can_keep_state_of(graph: Any) -> bool:
    """Not with a breakpoint that looks like any other step, nor with a channel that needs more of a saver."""
    subgraphs = [subgraph for _, subgraph in graph.get_subgraphs(recurse=True)]
    has_other_breakpoints = graph.interrupt_after_nodes or any(
        subgraph.interrupt_before_nodes or subgraph.interrupt_after_nodes for subgraph in subgraphs
    )
    return not has_other_breakpoints and not _has_channel(graph, "TranscriptChannel")


def _has_channel(graph: Any, kind: str) -> bool:
    graphs = [graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))]
    return any(type(channel).__name__ == kind for each in graphs for channel in each.channels.values())


def _place_in_graph() -> tuple[str, list[str]]:
    metadata = (var_child_runnable_config.get() or {}).get("metadata") or {}
    if not (namespace := metadata.get("langgraph_checkpoint_ns")):
        return "", []
    tasks = [part.rpartition(":")[2] for part in namespace.split("|") if ":" in part]
    path = repr((metadata.get("langgraph_step"), metadata.get("langgraph_path")))
    return f"{zlib.crc32(path.encode(errors='replace')):x}", tasks


places.in_graph = _place_in_graph


class GraphRun:
    def __init__(self, graph: Any, address: str, settings: dict[str, Any]) -> None:
        """`settings` is the node's `config`."""
        self.address = address
        self.answer = settings.get("_answer") or {}
        self.own: Any = graph.checkpointer if isinstance(graph.checkpointer, BaseCheckpointSaver) else None
        bound = (graph.config or {}).get("configurable", {}).get("thread_id")
        named = settings.get("thread_id", bound)
        self.name = None if named is None or named == "" else str(named)
        # A saver in memory is lost with its worker, so Binex holds a thread that the node names.
        self.is_held_by_binex = bool(self.name) and "thread_id" in settings
        self.is_held_by_binex &= self.own is None or isinstance(self.own, InMemorySaver)
        self.is_branch = False
        self.log = Log(address, self.name or str(uuid.uuid4()))
        self.journal = Journal(self.log, self.own)
        self.graph = graph.copy({"checkpointer": self.journal})

    async def run(self, value: Any, config: dict[str, Any]) -> Any:
        opening = Step(self.address, "langgraph thread", {"name": self.name})
        is_shared = bool(self.name and (self.is_held_by_binex or self.own)) and not opening.is_offline
        thread = await self._read_thread() if is_shared else []
        start: Any = opening.found[0] if opening.found else {"id": self.log.thread, "entries": thread}
        if not opening.found:
            opening.keep(start)
        if is_shared:
            link.send(self.address, "begin_thread", state=start["entries"])
        self.log.thread = start["id"]
        self.log.entries = [*start["entries"], *self._earlier_entries(value)]
        self.first_own = len(start["entries"])
        config = config | {"configurable": {"thread_id": self.log.thread}}

        has_begun = any(entry.get("namespace") == "" for entry in self.log.entries[self.first_own :])
        while True:
            given = await self._what_to_resume_with(config) if has_begun else value
            result = await self.graph.ainvoke(given, config, durability="sync")
            has_begun = True
            if self.log.problem and (self.name or self.graph.interrupt_before_nodes or _is_interrupted(result)):
                raise Unusable(f"the graph must keep its state, which cannot be saved: {self.log.problem}")
            if not pending_in(self._own_entries(), self.journal.serde) and not await self._breakpoint(config):
                break
        if is_shared:
            await self._hand_in_thread(start["entries"], thread)
        elif self.own and not (opening.is_offline or self.log.problem or isinstance(self.own, InMemorySaver)):
            await add_to_thread(self.own, self.log.thread, await self._additions_since(start["entries"]))
        return result

    def _own_entries(self) -> list[Entry]:
        return self.log.entries[self.first_own :]

    def _earlier_entries(self, value: Any) -> list[Entry]:
        """Those of earlier attempts, unless they had another input, as after an output that was refused."""
        input_hash = hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()
        earlier = link.send(self.address, "read_graph").found
        starts = [position for position, entry in enumerate(earlier) if "input" in entry]
        if starts and earlier[starts[-1]]["input"] == input_hash:
            return earlier[starts[-1] :]
        self.log.add({"input": input_hash})
        return []

    async def _what_to_resume_with(self, config: dict[str, Any]) -> Any:
        """Raises `Waiting` if a person must be asked first."""
        answer, self.answer = self.answer, {}
        if pending := pending_in(self._own_entries(), self.journal.serde):
            for interrupt in pending:
                if interrupt.name == answer.get("name"):
                    return Command(resume={interrupt.id: interrupt.resume_with(answer)})
            raise pending[0].question()
        if stop := await self._breakpoint(config):
            checkpoint, nodes = stop
            if {"approved": checkpoint} in self._own_entries():
                return None
            if answer.get("name") != checkpoint:
                raise Waiting(checkpoint, "approval", f"May the graph go on to {nodes}?", await self._shown(config))
            if not answer["is_approved"]:
                raise Unusable(f"a person kept the graph from going on to {nodes}. {answer['feedback'] or ''}".strip())
            self.log.add({"approved": checkpoint})
        return None

    async def _breakpoint(self, config: dict[str, Any]) -> tuple[str, str] | None:
        """The checkpoint at which `interrupt_before` holds the graph, and the nodes that come next."""
        if not (guarded := self.graph.interrupt_before_nodes):
            return None
        state = await self.graph.aget_state(config)
        nodes = [f"`{node}`" for node in state.next if node != "__start__" and (guarded == "*" or node in guarded)]
        return (state.config["configurable"]["checkpoint_id"], ", ".join(nodes)) if nodes else None

    async def _shown(self, config: dict[str, Any]) -> dict[str, Any]:
        values = as_data((await self.graph.aget_state(config)).values)
        has_messages = isinstance(values, dict) and isinstance(values.get("messages"), list) and values["messages"]
        return {"last message": values["messages"][-1]} if has_messages else {"state": values}

    async def _read_thread(self) -> list[Entry]:
        """This also waits for the thread, which no two nodes may carry on at once."""
        self.is_branch, *held = link.send(self.address, "open_thread", name=self.name).found
        if held and (self.is_held_by_binex or self.is_branch):
            return list(held[0])
        return [] if self.is_held_by_binex else await self._latest_in(self.own)

    async def _latest_in(self, saver: Any) -> list[Entry]:
        """As much of the thread as it takes to carry it on."""
        config = {"configurable": {"thread_id": self.log.thread}}
        if _has_channel(self.graph, "DeltaChannel"):
            needed = await _all_in(saver, config)
        else:
            lasting = [name for name, it in self.graph.get_subgraphs(recurse=True) if it.checkpointer is True]
            configs = [{"configurable": config["configurable"] | {"checkpoint_ns": name}} for name in ["", *lasting]]
            needed = [await _use(saver, "get_tuple", each) for each in configs]
        return [entry for saved in needed if saved for entry in entries_of(saved, self.journal.serde)]

    async def _hand_in_thread(self, at_start: list[Entry], now: list[Entry]) -> None:
        known = {entry.get("id") for entry in self.log.entries}
        if not self.is_branch and any(entry["id"] not in known for entry in now if "id" in entry):
            text = f"the thread `{self.name}` has gone on since this conversation began, so it is left as it is"
            link.send(self.address, "warn", text=text)
        elif self.is_branch or self.is_held_by_binex:
            link.send(self.address, "save_thread", state=await self._latest_in(self.journal))
        else:
            additions = {"thread": self.log.thread, "entries": await self._additions_since(at_start)}
            link.send(self.address, "add_to_thread", additions=additions)

    async def _additions_since(self, at_start: list[Entry]) -> list[Entry]:
        old = {entry.get("id") for entry in at_start}
        saved = await _all_in(self.journal, {"configurable": {"thread_id": self.log.thread}})
        return [entry for it in saved if it.checkpoint["id"] not in old for entry in entries_of(it, self.journal.serde)]


async def add_to_thread(saver: Any, thread: str, entries: list[Entry]) -> None:
    for entry in entries:
        for method, arguments in saving_of(entry, thread, saver.serde):
            await _use(saver, method, *arguments)


def _is_interrupted(result: Any) -> bool:
    return isinstance(result, dict) and "__interrupt__" in result


async def _use(saver: Any, method: str, *arguments: Any) -> Any:
    """Some savers are async only, and some are not at all."""
    try:
        return await getattr(saver, f"a{method}")(*arguments)
    except NotImplementedError:
        return getattr(saver, method)(*arguments)


async def _all_in(saver: Any, config: dict[str, Any]) -> list[Any]:
    """A thread's checkpoints, oldest first."""
    try:
        found = [saved async for saved in saver.alist(config)]
    except NotImplementedError:
        found = list(saver.list(config))
    return sorted(found, key=lambda saved: str(saved.checkpoint["id"]))
