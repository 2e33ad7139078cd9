"""Asks once on each wire, streamed and not, through the official SDKs. Each names its own address."""

import asyncio
import os

import anthropic
import openai
from google import genai

url, key = os.environ["PROVIDER"], os.environ["OPENAI_API_KEY"]
gpt = openai.OpenAI(base_url=f"{url}/own/v1")
claude = anthropic.Anthropic(base_url=f"{url}/own")
gemini = genai.Client(api_key=key, http_options={"base_url": f"{url}/own"})


def say(text):
    return [{"role": "user", "content": text}]


print(gpt.chat.completions.create(model="gpt-4o-mini", messages=say("chat")).choices[0].message.content)
chunks = gpt.chat.completions.create(model="gpt-4o-mini", messages=say("chat streamed"), stream=True)
print("".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices))
print(gpt.responses.create(model="gpt-4o-mini", input="responses").output_text)
with gpt.responses.stream(model="gpt-4o-mini", input="responses streamed") as stream:
    print("".join(event.delta for event in stream if event.type == "response.output_text.delta"))
print(claude.messages.create(model="claude-haiku-4-5", max_tokens=99, messages=say("messages")).content[0].text)
with claude.messages.stream(model="claude-haiku-4-5", max_tokens=99, messages=say("messages streamed")) as stream:
    print("".join(stream.text_stream))
print(gemini.models.generate_content(model="gemini-2.5-flash", contents="gemini").text)
print(
    "".join(
        it.text for it in gemini.models.generate_content_stream(model="gemini-2.5-flash", contents="gemini streamed")
    )
)


async def later():
    reply = await openai.AsyncOpenAI().chat.completions.create(model="gpt-4o-mini", messages=say("last"))
    print(reply.choices[0].message.content)


asyncio.run(later())
