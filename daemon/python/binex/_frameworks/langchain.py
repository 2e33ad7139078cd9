import sys
from typing import Any

from binex._frameworks.base import FrameworkPlugin, input_as_text, mapped_input
from binex._worker.channel import report_usage
from binex.models import Artifact, TaskNode


class Plugin(FrameworkPlugin):
    prefix = "langchain"
    methods = ("ainvoke", "invoke")

    async def answer(self, task: TaskNode, artifacts: list[Artifact]) -> Any:
        runnables = sys.modules.get("langchain_core.runnables")
        if not (runnables and isinstance(self.subject, runnables.Runnable)):
            result = await self.call(mapped_input(task, artifacts))
            if getattr(result, "usage_metadata", None):
                _report(result)
            return result
        return await self.call(_input_for(self.subject, task, artifacts), config={"callbacks": [_usage_callback()]})


def _input_for(runnable: Any, task: TaskNode, artifacts: list[Artifact]) -> Any:
    from langchain_core.language_models import BaseLanguageModel
    from langchain_core.prompts import BasePromptTemplate

    first = _first_step(runnable)
    if isinstance(first, BasePromptTemplate):
        return mapped_input(task, artifacts, first.input_variables)
    if isinstance(first, BaseLanguageModel):
        value = mapped_input(task, artifacts)
        is_conversation = isinstance(value, list) and value and all(isinstance(m, dict) and "role" in m for m in value)
        return value if is_conversation else input_as_text(task, artifacts)
    # Other runnables, such as graphs, say what they take in their schema, when they have one.
    try:
        schema = runnable.get_input_jsonschema()
    except Exception:
        schema = {}
    names = [name for name in schema.get("required") or schema.get("properties", ()) if name != "root"]
    return mapped_input(task, artifacts, names if task.inputs.keys() >= set(names) else ())


def _first_step(runnable: Any) -> Any:
    """Looks inside sequences, bindings and fallbacks."""
    from langchain_core.runnables import Runnable

    inner = (vars(runnable).get(field) for field in ("first", "bound", "runnable"))
    return next((_first_step(step) for step in inner if isinstance(step, Runnable)), runnable)


def _usage_callback() -> Any:
    from langchain_core.callbacks import BaseCallbackHandler

    class UsageCallback(BaseCallbackHandler):
        run_inline = True

        def on_llm_end(self, response: Any, **_: Any) -> None:
            # Several choices of one prompt each repeat the usage of the whole call.
            for choices in filter(None, response.generations):
                _report(getattr(choices[0], "message", None), response.llm_output or {})

    return UsageCallback()


def _report(message: Any, output: dict[str, Any] | None = None) -> None:
    about = (output or {}) | getattr(message, "response_metadata", {})
    usage = getattr(message, "usage_metadata", None) or about.get("token_usage") or {}
    cached = usage.get("input_token_details") or {}
    report_usage(
        about.get("model_name") or about.get("model"),
        usage.get("input_tokens", usage.get("prompt_tokens")),
        usage.get("output_tokens", usage.get("completion_tokens")),
        cached.get("cache_read", 0),
        cached.get("cache_creation", 0),
    )
