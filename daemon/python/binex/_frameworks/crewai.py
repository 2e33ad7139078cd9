import contextlib
import re
import sys
from collections.abc import Iterator
from typing import Any

from binex._frameworks.base import FrameworkPlugin, mapped_input, state_input
from binex._worker.channel import report_usage
from binex._worker.errors import Unusable
from binex.models import Artifact, TaskNode

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][A-Za-z0-9_-]*)}")


class Plugin(FrameworkPlugin):
    prefix = "crewai"
    methods = ("kickoff_async", "kickoff")

    async def answer(self, task: TaskNode, artifacts: list[Artifact]) -> Any:
        crewai = sys.modules.get("crewai")
        if crewai and type(self.subject) is getattr(crewai, "Crew", None):
            # A crew that has run keeps its filled-in placeholders and its tools' cached results.
            self.subject = self.subject.copy()
        if fields := _fields_of_flow(self.subject):
            value = state_input(task, artifacts, fields)
        else:
            value = mapped_input(task, artifacts, _placeholders(self.subject))
        has_events = _has_call_events()
        before = getattr(self.subject, "calculate_usage_metrics", lambda: None)()
        with _reporting_calls() if has_events else contextlib.nullcontext():
            result = await self.call(inputs=value if isinstance(value, dict) else {"input": value})
            if hasattr(result, "__aiter__"):
                async for _ in result:
                    pass
                result = result.result
        if not has_events and hasattr(result, "token_usage"):
            after = result.token_usage
            counts = ("prompt_tokens", "completion_tokens")
            prompt, completion = (getattr(after, count, 0) - getattr(before, count, 0) for count in counts)
            report_usage(None, prompt, completion)
        if type(result).__name__ == "HumanFeedbackPending":
            raise Unusable(
                "the flow stopped for a person's feedback, which Binex cannot give; "
                "split it there, with a `human://` node between its parts"
            )
        return getattr(result, "raw", result)


def unregister_listeners(modules: set[str]) -> None:
    """Takes the listeners and hooks of these modules out of CrewAI, before they are imported again."""
    bus: Any = getattr(sys.modules.get("crewai.events"), "crewai_event_bus", None)
    for registry in (getattr(bus, "_sync_handlers", {}), getattr(bus, "_async_handlers", {})):
        for event, handlers in list(registry.items()):
            for handler in handlers:
                if getattr(handler, "__module__", None) in modules:
                    bus.off(event, handler)
    hooks: Any = sys.modules.get("crewai.hooks")
    for point in getattr(hooks, "InterceptionPoint", ()):
        for hook in list(hooks.get_hooks(point)):
            if getattr(hook, "__module__", None) in modules:
                hooks.unregister_hook(point, hook)


def _fields_of_flow(flow: Any) -> list[str]:
    """Those of a flow whose state is a model. One whose state is a dict takes any."""
    model = type(getattr(flow, "state", None))
    if getattr(model, "model_config", {}).get("extra") == "allow":
        return []
    return [field.alias or name for name, field in getattr(model, "model_fields", {}).items() if name != "id"]


def _placeholders(crew: Any) -> set[str]:
    parts = [*getattr(crew, "tasks", ()), *getattr(crew, "agents", ())]
    fields = ("description", "expected_output", "role", "goal", "backstory")
    return {name for part in parts for field in fields for name in _PLACEHOLDER.findall(str(getattr(part, field, "")))}


def _has_call_events() -> bool:
    """Older releases, and look-alikes, give usage only in their result."""
    metrics = getattr(sys.modules.get("crewai.types.usage_metrics"), "UsageMetrics", None)
    return hasattr(metrics, "from_provider_dict")


@contextlib.contextmanager
def _reporting_calls() -> Iterator[None]:
    """A result's `token_usage` counts each model object's whole life, so usage is taken from each call's event."""
    from crewai.events import LLMCallCompletedEvent, crewai_event_bus
    from crewai.types.usage_metrics import UsageMetrics

    def on_call(_source: Any, event: Any) -> None:
        usage = UsageMetrics.from_provider_dict(event.usage)
        if usage is None:
            report_usage(event.model, None, None)
            return
        cached = (usage.cached_prompt_tokens, usage.cache_creation_tokens)
        report_usage(event.model, usage.prompt_tokens, usage.completion_tokens, *cached)

    crewai_event_bus.on(LLMCallCompletedEvent)(on_call)
    try:
        yield
    finally:
        crewai_event_bus.flush()
        crewai_event_bus.off(LLMCallCompletedEvent, on_call)
