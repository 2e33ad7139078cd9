"""Programs whose calls and steps are easily taken for each other."""

import asyncio
import contextlib
import dataclasses
import datetime
import os
import pathlib

import binex
import openai
from agent import ask, client


def note(text):
    with open("sent", "a") as sent:
        print(text, file=sent)


@binex.step
def send(name, text):
    note(f"{name} {text}")


async def equal_lanes(task, artifacts):
    """`a` is first in the first attempt, and `b` in the next."""
    async_client = openai.AsyncOpenAI()

    async def lane(name, delay):
        await asyncio.sleep(delay)
        while name == "b" and not os.path.exists("sent"):
            await asyncio.sleep(0.01)
        reply = await async_client.responses.create(model="gpt-4o-mini", input="same")
        send(name, reply.output_text)

    await asyncio.gather(lane("a", 0.3 if os.path.exists("sent") else 0), lane("b", 0))
    return "done"


async def other_lanes(task, artifacts):
    """Its jobs go to other tasks once it is mended, as those of a queue may."""
    is_mended = os.path.exists("mended")
    replies = await asyncio.gather(*(asyncio.to_thread(ask, job) for job in ("yx" if is_mended else "xy")))
    assert is_mended
    return sorted(reply[0] for reply in replies)


def two_servers(task, artifacts):
    """The first server is down until the program is mended."""
    messages = [{"role": "user", "content": "same"}]
    replies = []
    for url in (task.inputs["other"], str(client.base_url)):
        try:
            reply = client.with_options(base_url=url).chat.completions.create(model="gpt-4o-mini", messages=messages)
            replies.append(reply.choices[0].message.content)
        except openai.APIError:
            pass
    assert os.path.exists("mended")
    return replies


def times_of_today(task, artifacts):
    now = datetime.datetime.now()
    hours = [(now.hour + 3) % 24, (now.hour + 6) % 24]
    hours = [int(hour) for hour in pathlib.Path("hours").read_text().split()] if os.path.exists("hours") else hours
    pathlib.Path("hours").write_text(" ".join(map(str, reversed(hours))))
    replies = {hour: ask(f"It is {now}. Book {now.date()} {hour}:00.").rpartition("#")[2] for hour in hours}
    return sorted(replies.items())


class Order:
    __slots__ = ("_number", "due")

    def __init__(self, number, due):
        self._number, self.due = number, due

    @property
    def number(self):
        return self._number


@dataclasses.dataclass
class Login:
    user: str
    password: str


class Shop:
    def __init__(self):
        self.api_key, self.headers = "shop-key-in-code", {"Authorization": "shop-header-in-code"}
        self.login, self.client, self._started = Login("ann", "shop-word-in-code"), client, os.urandom(8)

    @binex.step
    def ship(self, order):
        note(f"{order.number} {order.due.day}")
        return pathlib.Path("labels").resolve(), ask("same")


def orders(task, artifacts):
    first = [Order(1, datetime.date(2020, 1, 1))]
    others = [Order(2, datetime.date(2020, 1, 1)), Order(1, datetime.date(2020, 1, 2))]
    shipped = [Shop().ship(order) for order in (others + first if os.path.exists("mended") else first)]
    assert os.path.exists("mended")
    assert {folder for folder, _ in shipped} == {pathlib.Path("labels").resolve()}
    return [*(reply for _, reply in shipped), ask("same")]


def reads_a_stream(task, artifacts):
    messages = [{"role": "user", "content": "a"}]
    try:
        return str(len(list(client.chat.completions.create(model="gpt-4o-mini", messages=messages, stream=True))))
    except openai.APIError:
        return "it failed"


def embeds(task, artifacts):
    with contextlib.suppress(openai.APIError, ValueError):
        client.embeddings.create(model="text-embedding-3-small", input="a")
    return ask("a")
