"""Steps whose effects depend on more than their arguments."""

import os

import binex
import openai
from agent import ask, client, send


def acts_then_fails(task, artifacts):
    reply = ask("a")
    send(reply)
    if task.attempt == 1:
        raise ValueError("not yet")
    return reply


def captures(task, artifacts):
    team = ask("a")

    @binex.step
    def notify(password):
        return f"told {team}"

    return notify(os.path.basename("/typed-in-" + "the-code"))


def falls_back(task, artifacts):
    try:
        first = ask("a", "gone")
    except openai.APIStatusError:
        first = ask("a")
    return ask(first)


def names_a_server(task, artifacts):
    server = {"type": "mcp", "server_label": "s", "authorization": "typed-in-" + "the-code"}
    return client.responses.create(model="gpt-4o-mini", input="a", tools=[server]).output_text
