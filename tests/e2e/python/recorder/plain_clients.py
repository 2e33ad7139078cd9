"""Calls a model through each HTTP client, with no SDK."""

import json
import os
import subprocess
import urllib.request

import aiohttp
import httpx
import requests

URL = f"{os.environ['PROVIDER']}/v1/chat/completions"


def body(text):
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}


async def all_of_them(task, artifacts):
    # With a proxy that the daemon does not know of, each client makes its call by itself.
    proxy = task.inputs.get("proxy")
    url = "http://provider.invalid/v1/chat/completions" if proxy else URL
    replies = [requests.post(url, json=body("requests"), proxies={"http": proxy} if proxy else {}).json()]
    replies.append(httpx.post(url, json=body("httpx"), proxy=proxy).json())
    async with httpx.AsyncClient(proxy=proxy) as client:
        replies.append((await client.post(url, json=body("async httpx"))).json())
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        replies.append(await (await session.post(url, json=body("aiohttp"), proxy=proxy)).json())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({"http": proxy} if proxy else {}))
    replies.append(json.load(opener.open(url, json.dumps(body("urllib")).encode())))
    requests.post(f"{os.environ['PROVIDER']}/chat/messages", json={"model": "T", "text": "no model's"})
    return [reply["choices"][0]["message"]["content"] for reply in replies]


def in_a_child(task, artifacts):
    """With `-I -S`, Python is a program that Binex cannot hook."""
    url = "os.environ['OPENAI_BASE_URL'] + '/chat/completions'"
    code = f"import os, sys, urllib.request as u; u.urlopen({url}, sys.argv[1].encode())"
    subprocess.run(["python", "-I", "-S", "-c", code, json.dumps(body("child"))], check=True)
    return os.environ["OPENAI_BASE_URL"]
