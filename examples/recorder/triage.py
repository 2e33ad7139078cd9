"""A script that knows nothing of Binex. It needs `pip install openai`."""

import os
import sys

from openai import OpenAI

client = OpenAI()


def ask(role: str, text: str) -> str:
    reply = client.chat.completions.create(
        model=os.environ.get("MODEL", "gpt-5.4-mini"),
        messages=[{"role": "system", "content": role}, {"role": "user", "content": text}],
        max_completion_tokens=200,
    )
    return reply.choices[0].message.content or ""


ticket = sys.argv[1]
wish = ask("Say in one sentence what the customer wants.", ticket)
team = ask("Name the team for this wish, in one word: billing, shipping or support.", wish)
print(ask(f"Tell the customer in one sentence that the team {team} will help.", ticket))
