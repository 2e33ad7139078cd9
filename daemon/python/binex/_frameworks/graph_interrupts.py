"""A graph's interrupts as questions to a person, and the person's answers as the values that it resumes with."""

import collections
import json
from dataclasses import dataclass
from typing import Any

from binex._frameworks.base import as_data
from binex._frameworks.graph_journal import INTERRUPT, Entry
from binex._frameworks.graph_values import read_value
from binex._worker.errors import Waiting

_KEYS_OF_A_QUESTION = ("question", "prompt", "message", "instruction", "task")


@dataclass
class Pending:
    id: str
    name: str
    """All the interrupts of one task have one id, so this also says how often it has come."""
    value: Any

    def question(self) -> Waiting:
        value = as_data(self.value)
        if actions := self._actions():
            names = ", ".join(f"`{action['name']}`" for action in actions)
            context = {f"{number}. {it['name']}": it.get("args") for number, it in enumerate(as_data(actions), 1)}
            return Waiting(self.name, "approval", f"May the model call {names}?", context)
        if isinstance(value, str):
            return Waiting(self.name, "input", value, {})
        key = next((key for key in _KEYS_OF_A_QUESTION if isinstance(value, dict) and value.get(key)), None)
        if key and isinstance(value[key], str):
            return Waiting(self.name, "input", value.pop(key), value)
        return Waiting(self.name, "input", "The graph waits for an answer.", {"interrupt": value})

    def resume_with(self, answer: dict[str, Any]) -> Any:
        if actions := self._actions():
            why = {"message": answer["feedback"]} if answer["feedback"] else {}
            return {
                "decisions": [{"type": "approve"} if answer["is_approved"] else {"type": "reject", **why}]
                * len(actions)
            }
        try:
            parsed = json.loads(answer["text"])
        except ValueError:
            return answer["text"]
        return parsed if isinstance(parsed, dict | list | bool) else answer["text"]

    def _actions(self) -> list[dict[str, Any]]:
        """The tool calls for which LangChain's `HumanInTheLoopMiddleware` wants a decision."""
        is_review = isinstance(self.value, dict) and "review_configs" in self.value
        return list(self.value.get("action_requests", ())) if is_review else []


def pending_in(entries: list[Entry], serde: Any) -> list[Pending]:
    """The interrupts of the graph's own tasks, in its last step. One inside a subgraph has come up to such a task."""
    counts: collections.Counter[str] = collections.Counter()
    values: dict[str, Any] = {}
    by_task: dict[str, list[str]] = {}
    for entry in entries:
        written = dict(entry.get("writes", ())).get(INTERRUPT)
        interrupts = read_value(written, serde) if written else []
        interrupts = interrupts if isinstance(interrupts, list | tuple) else [interrupts]
        for interrupt in interrupts:
            counts[interrupt.id] += 1
            values[interrupt.id] = interrupt.value
        if entry.get("namespace") == "" and "task" in entry:
            by_task[entry["task"]] = [interrupt.id for interrupt in interrupts]
        elif entry.get("namespace") == "":
            by_task.clear()
    return [Pending(it, f"{it}@{counts[it]}", values[it]) for ids in by_task.values() for it in ids]
