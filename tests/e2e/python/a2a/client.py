"""Calls a published workflow with the official 1.x client. Usage: client.py URL KEY"""

import asyncio
import sys

import httpx
from a2a import helpers
from a2a.client import ClientConfig, create_client
from a2a.types import CancelTaskRequest, GetTaskRequest, Role, SendMessageRequest, TaskState


async def main(url, key):
    async with httpx.AsyncClient(headers={"X-API-Key": key}, timeout=60) as http:
        client = await create_client(url, ClientConfig(httpx_client=http))

        async def send(text, task=None):
            ids = {"task_id": task.id, "context_id": task.context_id} if task else {}
            request = SendMessageRequest(message=helpers.new_text_message(text, role=Role.ROLE_USER, **ids))
            return [reply async for reply in client.send_message(request)][-1].task

        task = await send("Ada")
        assert task.status.state == TaskState.TASK_STATE_INPUT_REQUIRED, task
        assert helpers.get_message_text(task.status.message) == "Where does Ada live?"
        done = await send("London", task)
        assert done.status.state == TaskState.TASK_STATE_COMPLETED, done
        assert await client.get_task(GetTaskRequest(id=task.id)) == done
        cancelled = await client.cancel_task(CancelTaskRequest(id=(await send("Bob")).id))
        assert cancelled.status.state == TaskState.TASK_STATE_CANCELED, cancelled
        print(task.id, helpers.get_artifact_text(done.artifacts[0]))


asyncio.run(main(*sys.argv[1:]))
