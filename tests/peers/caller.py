"""Makes calls for `recorder`, and prints how many seconds each took, or until a stream's first token."""

import json
import random
import sys
import time

import openai

WARM_UP = 20

if sys.argv[1] == "rewind":
    import rewind_agent

    rewind_agent.init()
count, size, new, streams, seed = json.loads(sys.argv[2])
words, rng = [f"w{number:x}" for number in range(20_000)], random.Random(seed)


def text(length):
    return " ".join(rng.choices(words, k=length // 4))[:length]


client = openai.OpenAI()
earlier = [{"role": ("user", "assistant")[turn % 2], "content": text(9_900)} for turn in range((size - new) // 9_900)]
seconds = []
for _ in range(WARM_UP + count):
    messages = [*earlier, {"role": "user", "content": text(new)}]
    start = time.perf_counter()
    reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages, stream=streams)
    if streams:
        next(reply)
    seconds.append(time.perf_counter() - start)
    if streams:
        list(reply)
print(json.dumps(seconds[WARM_UP:]))
