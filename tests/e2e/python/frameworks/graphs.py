from typing import Any, TypedDict

from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class State(TypedDict):
    topic: str
    draft: str


def graph_of(step: Any, **options: Any) -> Any:
    return StateGraph(State).add_node("step", step).add_edge(START, "step").compile(**options)


def write(state: State) -> dict[str, str]:
    return {"draft": f"{state.get('draft', '')}on {state['topic']}"}


def ask(state: State) -> dict[str, str]:
    return {"draft": interrupt("Send it?")}


writer = graph_of(write)
asks = graph_of(ask, checkpointer=InMemorySaver())
asks_within_a_chain = graph_of(ask) | RunnableLambda(lambda state: state["topic"])
stops_before = graph_of(write, interrupt_before=["step"])

agent = create_agent(ChatOpenAI(model="gpt-4o-mini", max_retries=0), checkpointer=InMemorySaver())
remembers = agent.with_config(configurable={"thread_id": "always the same"})
echo = RunnableLambda(lambda value: value)
