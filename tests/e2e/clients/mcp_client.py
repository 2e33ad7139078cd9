"""The official Python client, driven by lines of JSON. Usage: mcp_client.py REVISION CAN_ASK COMMAND..."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters, types

revision, can_ask, command, *arguments = sys.argv[1:]


async def main():
    order, forms, progress = {}, [], []

    async def elicit(context, form):
        forms.append(form.message)
        return types.ElicitResult(**order["person"].pop(0))

    async def on_progress(done, total, message):
        progress.append(done)

    # As a desktop host starts it.
    env = {"BINEX_HOME": os.environ["BINEX_HOME"], "BINEX_HTTP_PORT": "0", "PATH": "/nowhere"}
    server = StdioServerParameters(command=command, args=arguments, env=env, cwd="/")
    mode = "auto" if revision == "2026-07-28" else "legacy"
    async with Client(server, mode=mode, elicitation_callback=elicit if can_ask == "true" else None) as client:
        tools = (await client.list_tools()).model_dump(mode="json", by_alias=True, exclude_none=True)["tools"]
        print(json.dumps({"revision": client.protocol_version, "tools": tools}), flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            order, forms, progress = json.loads(line), [], []
            result = await client.call_tool(order["tool"], order["arguments"], progress_callback=on_progress)
            result = result.model_dump(mode="json", by_alias=True)
            same = json.loads(result["content"][0]["text"]) == result["structuredContent"]
            print(json.dumps({**result, "same": same, "forms": forms, "progress": progress}), flush=True)


asyncio.run(main())
