"""AutoGen is two unrelated APIs: AgentChat's async `run`, and classic AutoGen's `a_run`."""

import contextlib
import copy
import inspect
import logging
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from binex._frameworks.base import FrameworkPlugin, input_as_text, mapped_input
from binex._worker.channel import report_usage
from binex.models import Artifact, TaskNode

_first_states: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
"""Each team's state as its module made it."""


class Plugin(FrameworkPlugin):
    prefix = "autogen"
    methods = ("a_run", "run")

    async def answer(self, task: TaskNode, artifacts: list[Artifact]) -> Any:
        a_run = getattr(self.subject, "a_run", None)
        if a_run and "message" in inspect.signature(a_run).parameters:
            return await _run_classic(self.subject, input_as_text(task, artifacts), task.config)
        if "autogen_core" in sys.modules and hasattr(self.subject, "save_state"):
            await _forget(self.subject)
            try:
                with _reporting_calls(self.subject):
                    result = await self.call(task=input_as_text(task, artifacts) or None)
            finally:
                # Its members may belong to a team whose first state is yet to be saved.
                await _forget(self.subject)
        else:
            result = await self.call(task=mapped_input(task, artifacts))
            for usage in filter(None, (getattr(m, "models_usage", None) for m in getattr(result, "messages", ()))):
                report_usage(None, usage.prompt_tokens, usage.completion_tokens)
        if not hasattr(result, "messages"):
            return result
        last = result.messages[-1] if result.messages else None
        return last.get("content", last) if isinstance(last, dict) else last


async def _forget(team: Any) -> None:
    """Puts a team or an agent back as its module made it, so that no node sees another's history."""
    from autogen_core import CancellationToken

    if team not in _first_states:
        _first_states[team] = copy.deepcopy(await team.save_state())
    await (team.reset() if hasattr(team, "reset") else team.on_reset(CancellationToken()))
    await team.load_state(copy.deepcopy(_first_states[team]))


@contextlib.contextmanager
def _reporting_calls(team: Any) -> Iterator[None]:
    """Model clients log every call, a selector's included, where a result's messages show only some."""
    logger = logging.getLogger("autogen_core.events")
    own_level, wanted_level = logger.level, logger.getEffectiveLevel()
    models = _models_of(team)

    def on_record(record: logging.LogRecord) -> bool:
        event = getattr(record.msg, "kwargs", {})
        if event.get("type") in ("LLMCall", "LLMStreamEnd"):
            response = event["response"] or {}
            cached = ((response.get("usage") or {}).get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            # A streamed call's event does not name its model.
            model = response.get("model") or (next(iter(models)) if len(models) == 1 else None)
            report_usage(model, event["prompt_tokens"], event["completion_tokens"], cached)
        return record.levelno >= wanted_level

    logger.setLevel(min(logging.INFO, wanted_level))
    logger.addFilter(on_record)
    try:
        yield
    finally:
        logger.removeFilter(on_record)
        logger.setLevel(own_level)


def _models_of(team: Any) -> set[str]:
    own = getattr(getattr(team, "_model_client", None), "_create_args", {}).get("model")
    return set(filter(None, [own])).union(*map(_models_of, getattr(team, "_participants", ())))


async def _run_classic(agent: Any, message: str, config: dict[str, Any]) -> Any:
    members = [agent, *getattr(getattr(agent, "groupchat", None), "agents", ())]
    for member in members:
        member.reset()  # Its history and its usage counts.
    tools = getattr(agent, "tools", None) or None
    try:
        # With tools, one turn asks for them and the next answers.
        turns = int(config.get("max_turns", 2 if tools else 1))
        response = await agent.a_run(message=message, max_turns=turns, tools=tools, user_input=False)
        async for _ in response.events:
            pass
        return await response.summary
    finally:
        for member in members:
            usages = {model: it for model, it in (member.get_actual_usage() or {}).items() if isinstance(it, dict)}
            for model, usage in usages.items():
                report_usage(model, usage["prompt_tokens"], usage["completion_tokens"])
