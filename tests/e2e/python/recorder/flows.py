"""LangGraph graphs. Each side effect adds a line to the file `sent`."""

import operator
import sqlite3
import threading
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

model = ChatOpenAI(model="gpt-4o-mini", max_retries=0)


def weather(city: str) -> str:
    """Looks up the weather."""
    with open("sent", "a") as sent:
        print(city, file=sent)
    return f"rain in {city}"


agent = create_agent(model, [weather])
guarded = create_agent(model, [weather], middleware=[HumanInTheLoopMiddleware({"weather": True})])
stops_before_tools = create_agent(model, [weather], interrupt_before=["tools"])
with_own_saver = create_agent(model, checkpointer=SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False)))


class State(TypedDict, total=False):
    topic: str
    said: Annotated[list[Any], operator.add]
    odd: Any


def chain_of(*steps):
    return StateGraph(State).add_sequence(steps).add_edge(START, steps[0].__name__).compile()


def prepare(state):
    weather(state["topic"])
    return {"odd": {"$": b"\xff\x00", "é": {1, 2}, 3: float("inf")}}


def ask_twice(state):
    assert state["odd"] == {"$": b"\xff\x00", "é": {1, 2}, 3: float("inf")}
    draft = model.invoke(state["topic"]).text
    return {"said": [draft, interrupt({"question": "Send it?", "draft": draft}), interrupt("To whom?")], "odd": None}


def inner(state):
    return {"said": chain_of(ask_twice).invoke(state)["said"], "odd": None}


def hold_a_lock(state):
    return {"odd": threading.Lock()}


def drop_it(state):
    return {"odd": None, "said": [model.invoke("a").text]}


def ask_about(state):
    return {"said": [f"{state['topic']}: {interrupt(state['topic'])}"]}


asks = chain_of(prepare, ask_twice)
asks_inside = chain_of(prepare, inner)
cannot_be_saved = chain_of(hold_a_lock, drop_it)
asks_in_parallel = (
    StateGraph(State)
    .add_node(ask_about)
    .add_conditional_edges(START, lambda _: [Send("ask_about", {"topic": topic}) for topic in "ab"])
    .compile()
)
