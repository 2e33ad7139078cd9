"""Agents in plain Python, as handlers and as a script."""

import asyncio
import concurrent.futures
import datetime
import os
import pathlib
import sys

import binex
import openai
from binex.models import Artifact, CostRecord, ExecutionResult, Lineage

client = openai.OpenAI(max_retries=0)


def ask(text, model="gpt-4o-mini"):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
    return client.chat.completions.create(model=model, messages=messages).choices[0].message.content


@binex.step
def send(text):
    with open("sent", "a") as sent:
        print(text, file=sent)
    return datetime.date(2027, 1, 2), len(text)


def chain(task=None, artifacts=None):
    """Each of its four calls holds the reply before it."""
    second = ask(ask(task.inputs.get("text", "a") if task else "a"))
    day, _ = send(second)
    assert day.year == 2027
    return ask(ask(second))


def fails_once(task, artifacts):
    reply = chain()
    if task.attempt == 1 and not os.path.exists("mended"):
        raise ValueError(f"cannot use {reply}")
    return reply


def goes_on_regardless(task, artifacts):
    for number in range(10):
        try:
            ask(str(number), task.inputs.get("model", "gpt-4o-mini"))
        except openai.APIStatusError as error:
            print(error.status_code, error.response.headers.get("x-request-id"), error.message)
    return "done"


async def side_by_side(task, artifacts):
    """Its first calls are equal, and each lane's second call shows which reply the lane got."""
    async_client = openai.AsyncOpenAI()

    async def lane(name):
        async def say(text):
            reply = await async_client.responses.create(model="gpt-4o-mini", input=text)
            return reply.output_text

        # The lanes go in another order in each run.
        await asyncio.sleep(os.urandom(1)[0] / 5000)
        return await say(f"{name} got {await say('same')}")

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        in_threads = list(pool.map(lambda name: ask(f"{name} got {ask('alike')}"), "xyz"))
    return [*await asyncio.gather(*map(lane, "abcd")), *in_threads]


def of_its_place(task, artifacts):
    where = pathlib.Path("notes.txt").resolve()
    return ask(f"Today is {datetime.datetime.now():%A, %B %d, %Y}. Read {where}.").count(str(where))


def look_up(word: str) -> str:
    return ask(ask(word))


def reports_its_usage(task, artifacts):
    reply = ask("a")
    ids = {"id": "a", "run_id": task.run_id}
    cost = CostRecord(**ids, task_id="a", cost=1, source="llm_tokens", model="gpt-4o-mini", completion_tokens=100)
    artifact = Artifact(**ids, type="text", content=reply, lineage=Lineage(produced_by="a"))
    return ExecutionResult(artifacts=[artifact], cost=cost)


if __name__ == "__main__":
    if sys.argv[1:] == ["input"]:
        print(sys.stdout.isatty(), ask(sys.stdin.readline().strip()))
        sys.exit(7 if os.path.exists("broken") else 0)
    if sys.argv[1:] == ["observed"]:
        ask("before")
        for name in ("first", "second"):
            with binex.observe(name) as observation:
                ask(ask(name))
            print(observation.run_id)
    else:
        print(chain())
