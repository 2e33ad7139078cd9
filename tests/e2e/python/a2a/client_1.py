"""Calls a published workflow with the official 1.x client, in every way that it can. Usage: client_1.py URL KEY"""

import asyncio
import itertools
import sys

import httpx
from a2a import helpers, types
from a2a.client import A2ACardResolver, AuthInterceptor, ClientConfig, CredentialService, create_client
from a2a.types import Role, TaskState
from a2a.utils import errors

URL, KEY = sys.argv[1:]


class OneKey(CredentialService):
    def __init__(self, scheme):
        self.scheme = scheme

    async def get_credentials(self, security_scheme_name, context):
        return KEY if security_scheme_name == self.scheme else None


async def refused(error, call):
    try:
        await call
    except error:
        return
    raise AssertionError(f"no {error.__name__}")


async def collected(stream):
    return [event async for event in stream]


def kinds_of(events):
    return [event.WhichOneof("payload") for event in events]


async def converse(client, version, is_streamed):
    async def send(text, **ids):
        message = helpers.new_text_message(text, role=Role.ROLE_USER, **ids)
        return await collected(client.send_message(types.SendMessageRequest(message=message)))

    def last_status(events):
        return (events[-1].status_update if is_streamed else events[-1].task).status

    asked = await send("Ada")
    task = asked[0].task
    assert last_status(asked).state == TaskState.TASK_STATE_INPUT_REQUIRED, asked
    assert helpers.get_message_text(last_status(asked).message) == "Where does Ada live?"

    if is_streamed:
        subscription = client.subscribe(types.SubscribeToTaskRequest(id=task.id))
        assert (await anext(subscription)).task.status == last_status(asked)
    answered = await send("London", task_id=task.id, context_id=task.context_id)
    assert last_status(answered).state == TaskState.TASK_STATE_COMPLETED, answered
    done = await client.get_task(types.GetTaskRequest(id=task.id))
    if is_streamed:
        assert kinds_of(answered)[0] == "task" and kinds_of(answered)[-4:] == [
            *["artifact_update"] * 3,
            "status_update",
        ]
        assert [event.artifact_update.artifact for event in answered[-4:-1]] == list(done.artifacts)
        assert (await collected(subscription))[1:] == answered[1:]
    else:
        assert answered[0].task == done

    parts = [part for artifact in done.artifacts for part in artifact.parts]
    assert (parts[0].text, helpers.get_data_parts(parts), parts[2].raw) == ("London", [{"n": 1}], b"\x00\xff\x01")
    assert [helpers.get_message_text(message) for message in done.history] == ["Ada", "Where does Ada live?", "London"]
    assert (await client.get_task(types.GetTaskRequest(id=task.id, history_length=1))).history == done.history[-1:]

    other = (await send("Bob", context_id=task.context_id))[0].task
    cancelled = await client.cancel_task(types.CancelTaskRequest(id=other.id))
    assert (cancelled.status.state, cancelled.context_id) == (TaskState.TASK_STATE_CANCELED, task.context_id)

    await refused(errors.TaskNotFoundError, client.get_task(types.GetTaskRequest(id="no/such:task")))
    await refused(errors.TaskNotCancelableError, client.cancel_task(types.CancelTaskRequest(id=task.id)))
    await refused(errors.UnsupportedOperationError, send("Paris", task_id=task.id))
    push = types.TaskPushNotificationConfig(task_id=task.id, id="p", url=URL)
    await refused(errors.PushNotificationNotSupportedError, client.create_task_push_notification_config(push))
    if version == "1.0":
        first = await client.list_tasks(types.ListTasksRequest(context_id=task.context_id, page_size=1))
        rest = types.ListTasksRequest(
            context_id=task.context_id, page_token=first.next_page_token, include_artifacts=True
        )
        second = await client.list_tasks(rest)
        assert ([*first.tasks, *second.tasks], first.total_size, second.next_page_token) == ([cancelled, done], 2, "")


async def main():
    async with httpx.AsyncClient(timeout=60, trust_env=False) as http:
        for version, binding, is_streamed in itertools.product(["1.0", "0.3"], ["JSONRPC", "HTTP+JSON"], [False, True]):
            card = await A2ACardResolver(http, URL).get_agent_card()
            interfaces = [listed for listed in card.supported_interfaces if listed.protocol_version == version]
            card.ClearField("supported_interfaces")
            card.supported_interfaces.extend(interfaces)
            config = ClientConfig(httpx_client=http, streaming=is_streamed, supported_protocol_bindings=[binding])
            authentication = AuthInterceptor(OneKey("bearer" if is_streamed else "key"))
            await converse(await create_client(card, config, interceptors=[authentication]), version, is_streamed)
            print("passed", version, binding, is_streamed)


asyncio.run(main())
