"""Calls a published workflow with the official 0.3 client, in every way that it can. Usage: client_0_3.py URL KEY"""

import asyncio
import base64
import itertools
import sys

import httpx
from a2a import types, utils
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory, create_text_message_object
from a2a.client.errors import A2AClientHTTPError, A2AClientJSONRPCError
from a2a.types import TaskState

URL, KEY = sys.argv[1:]


async def error_code(call):
    try:
        await call
    except A2AClientJSONRPCError as refusal:
        return refusal.error.code
    except A2AClientHTTPError as refusal:
        return refusal.status_code


async def converse(client, binding, is_streamed):
    async def send(text, **ids):
        """The task as the client has put it together, and the updates that it was sent."""
        message = create_text_message_object(content=text).model_copy(update=ids)
        events = [event async for event in client.send_message(message)]
        return events[-1][0], [update for _, update in events if update]

    task, updates = await send("Ada")
    assert task.status.state == TaskState.input_required, task
    assert utils.get_message_text(task.status.message) == "Where does Ada live?"

    if is_streamed:
        assert updates[-1].final
        subscription = client.resubscribe(types.TaskIdParams(id=task.id))
        assert (await anext(subscription))[0].status == task.status
    answered, updates = await send("London", task_id=task.id, context_id=task.context_id)
    done = await client.get_task(types.TaskQueryParams(id=task.id))
    assert (answered.status.state, answered.artifacts) == (TaskState.completed, done.artifacts), answered
    if is_streamed:
        assert [update for update in updates if getattr(update, "final", False)] == updates[-1:]
        assert [update async for _, update in subscription][1:] == updates

    text, data, file = (part.root for artifact in done.artifacts for part in artifact.parts)
    assert (text.text, data.data, base64.b64decode(file.file.bytes)) == ("London", {"n": 1}, b"\x00\xff\x01")
    assert [utils.get_message_text(message) for message in done.history] == ["Ada", "Where does Ada live?", "London"]
    assert (await client.get_task(types.TaskQueryParams(id=task.id, history_length=1))).history == done.history[-1:]

    other, _ = await send("Bob")
    assert (await client.cancel_task(types.TaskIdParams(id=other.id))).status.state == TaskState.canceled
    codes = [
        await error_code(client.get_task(types.TaskQueryParams(id="none"))),
        await error_code(client.cancel_task(types.TaskIdParams(id=task.id))),
        await error_code(send("Paris", task_id=task.id)),
    ]
    assert codes == ([-32001, -32002, -32004] if binding == "JSONRPC" else [404, 400, 400]), codes


async def main():
    async with httpx.AsyncClient(timeout=60, trust_env=False) as http:
        card = await A2ACardResolver(http, URL).get_agent_card()
        http.headers[card.security_schemes["key"].root.name] = KEY
        for binding, is_streamed in itertools.product(["JSONRPC", "HTTP+JSON"], [False, True]):
            config = ClientConfig(httpx_client=http, streaming=is_streamed, supported_transports=[binding])
            await converse(ClientFactory(config).create(card), binding, is_streamed)
            print("passed", binding, is_streamed)


asyncio.run(main())
