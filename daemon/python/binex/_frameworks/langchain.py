import sys
import uuid
from typing import Any

from _binex_recorder import link

from binex._frameworks.base import FrameworkPlugin, WithState, input_as_text, mapped_input, state_input, unplaced
from binex._worker.channel import report_usage
from binex._worker.errors import Unusable
from binex.models import Artifact, TaskNode


class Plugin(FrameworkPlugin):
    prefix = "langchain"
    methods = ("ainvoke", "invoke")

    async def answer(self, task: TaskNode, artifacts: list[Artifact]) -> Any:
        if additions := task.config.get("_add_to_thread"):
            from binex._frameworks.graph_run import add_to_thread

            await add_to_thread(self.subject.checkpointer, **additions)
            return ""
        runnables = sys.modules.get("langchain_core.runnables")
        pauses: list[Any] = []
        if (address := link.address_for_calls()) and _is_graph_to_keep(self.subject):
            from binex._frameworks.graph_run import GraphRun

            value, config = _input_for(self.subject, task, artifacts), {"callbacks": [_usage_callback()]}
            return _answer_in(await GraphRun(self.subject, address, task.config).run(value, config))
        if runnables and isinstance(self.subject, runnables.Runnable):
            config = {"callbacks": [_usage_callback(), *_pause_callbacks(pauses)], **_thread(self.subject, task)}
            result = await self.call(_input_for(self.subject, task, artifacts), config=config)
        else:
            result = await self.call(mapped_input(task, artifacts))
            if hasattr(result, "usage_metadata"):
                _report(result)
        if not pauses and isinstance(result, dict) and "__interrupt__" in result:
            pauses.append(result["__interrupt__"])
        if pauses:
            asked = "".join(f" ({getattr(interrupt, 'value', interrupt)})" for interrupt in pauses[-1])
            raise Unusable(
                f"the graph stopped at an interrupt{asked}, which Binex cannot answer here; "
                "name the graph itself in a node that is recorded, and stop it with `interrupt()`"
            )
        return _answer_in(result)


def _is_graph_to_keep(subject: Any) -> bool:
    pregel = sys.modules.get("langgraph.pregel")
    # Releases before 0.6 have neither `durability` nor ids for interrupts.
    if (
        not pregel
        or not isinstance(subject, pregel.Pregel)
        or not hasattr(sys.modules["langgraph.types"], "Durability")
    ):
        return False
    from binex._frameworks.graph_run import can_keep_state_of

    return can_keep_state_of(subject)


def _answer_in(result: Any) -> Any:
    """An agent's result is its whole conversation, and its answer is the end of that."""
    state = dict(result) if hasattr(result, "model_dump") else result
    messages = state.get("messages") if isinstance(state, dict) else None
    if not (isinstance(messages, list) and messages and getattr(messages[-1], "type", None) in ("ai", "tool")):
        return result
    structured = state.get("structured_response")
    return WithState(messages[-1] if structured is None else structured, state)


def _input_for(runnable: Any, task: TaskNode, artifacts: list[Artifact]) -> Any:
    from langchain_core.language_models import BaseLanguageModel
    from langchain_core.prompts import BasePromptTemplate

    first = _first_step(runnable)
    if isinstance(first, BasePromptTemplate):
        return mapped_input(task, artifacts, first.input_variables)
    if isinstance(first, BaseLanguageModel):
        value = mapped_input(task, artifacts)
        return value if _is_conversation(value) else input_as_text(task, artifacts)
    if fields := _fields_of_graph(first):
        return (
            _conversation_input(task, artifacts, fields)
            if "messages" in fields
            else state_input(task, artifacts, fields)
        )
    # Other runnables say what they take in their schema, when they have one.
    try:
        schema = runnable.get_input_jsonschema()
    except Exception:
        schema = {}
    names = [name for name in schema.get("required") or schema.get("properties", ()) if name != "root"]
    return mapped_input(task, artifacts, names if task.inputs.keys() >= set(names) else ())


def _fields_of_graph(runnable: Any) -> list[str]:
    """What a LangGraph graph takes. Not every state has a JSON schema, so this asks the graph's builder."""
    builder = getattr(runnable, "builder", None)
    channels = getattr(builder, "schemas", {}).get(getattr(builder, "input_schema", None), ())
    return [name for name in channels if name != "__root__"]


def _conversation_input(task: TaskNode, artifacts: list[Artifact], fields: list[str]) -> dict[str, Any]:
    """Whatever is not a field of the graph's state becomes one user message."""
    state = {name: value for name, value in task.inputs.items() if name in fields}
    rest = task.model_copy(update={"inputs": {name: value for name, value in task.inputs.items() if name not in state}})
    others = unplaced(task, artifacts)
    content = others[0].content if len(others) == 1 else None
    if "messages" not in state and _is_conversation(content):
        state, others = state | {"messages": content}, []
    elif (
        isinstance(content, dict)
        and content
        and (content.keys() <= set(fields) or _is_conversation(content.get("messages")))
    ):
        state, others = content | state, []
    given = state.get("messages") or []
    messages = list(given) if isinstance(given, list) else [given]
    if text := input_as_text(rest, others):
        messages.append({"role": "user", "content": text})
    return state | {"messages": messages}


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(it, dict) and "role" in it for it in value)


def _thread(runnable: Any, task: TaskNode) -> dict[str, Any]:
    """A graph with a checkpointer needs a thread, and gets an empty one unless the node or its author names another."""
    first = _first_step(runnable)
    if task.config.get("thread_id") not in (None, ""):
        if not getattr(first, "checkpointer", None):
            raise Unusable("`config.thread_id` needs a graph that is recorded, or one with a checkpointer of its own")
        return {"configurable": {"thread_id": str(task.config["thread_id"])}}
    configs = (getattr(part, "config", None) or {} for part in (runnable, first))
    if not getattr(first, "checkpointer", None) or any("thread_id" in it.get("configurable", {}) for it in configs):
        return {}
    return {"configurable": {"thread_id": str(uuid.uuid4())}}


def _pause_callbacks(pauses: list[Any]) -> list[Any]:
    """Keeps the interrupts of each graph that has stopped, even where a later step hides them from the result."""
    handler: Any = getattr(sys.modules.get("langgraph.callbacks"), "GraphCallbackHandler", None)
    if not handler:
        return []

    class PauseCallback(handler):  # type: ignore[misc]
        run_inline = True

        def on_interrupt(self, event: Any) -> None:
            pauses.append(event.interrupts)

        def on_resume(self, event: Any) -> None:
            del pauses[-1:]

    return [PauseCallback()]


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
