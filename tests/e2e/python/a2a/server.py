"""An agent on the official SDK, of whichever version is installed. Usage: server.py [rest]. It prints its URL.

Below that URL is the same agent once for each of `SCHEMES`, with a card that asks for that scheme.
"""

import asyncio
import base64
import socket
import sys
from importlib.metadata import version
from pathlib import Path

import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Mount

IS_CURRENT = not version("a2a-sdk").startswith("0.")
KEY = "ann:s3cr3t+/&=k"
BEARER = {"authorization": f"Bearer {KEY}"}
# Each scheme as a card of 0.3 has it, and the credentials that a call must then have.
SCHEMES = {
    "bearer": ({"type": "http", "scheme": "bearer"}, BEARER),
    "private_card": ({"type": "http", "scheme": "Bearer"}, BEARER),
    "oauth": ({"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token", "scopes": {}}}}, BEARER),
    "basic": (
        {"type": "http", "scheme": "basic"},
        {"authorization": f"Basic {base64.b64encode(KEY.encode()).decode()}"},
    ),
    "header": ({"type": "apiKey", "in": "header", "name": "X-Token"}, {"x-token": KEY}),
    "query": ({"type": "apiKey", "in": "query", "name": "token"}, {"token": KEY}),
    "cookie": ({"type": "apiKey", "in": "cookie", "name": "session"}, {"session": KEY}),
    "digest": ({"type": "http", "scheme": "Digest"}, {}),
    "mtls": ({"type": "mutualTLS"}, {}),
}

if IS_CURRENT:
    from a2a import helpers
    from a2a.helpers import new_data_part as data_part
    from a2a.helpers import new_task_from_user_message as new_task
    from a2a.helpers import new_text_part as text_part

    def file_part(data):
        return helpers.new_raw_part(data, "image/png", "dot.png")

    def received(parts):
        return helpers.get_data_parts(parts), helpers.get_raw_parts(parts)

else:
    from a2a import utils
    from a2a.utils import new_task

    def text_part(text):
        return types.Part(types.TextPart(text=text))

    def data_part(data):
        return types.Part(types.DataPart(data=data))

    def file_part(data):
        file = types.FileWithBytes(bytes=base64.b64encode(data).decode(), mime_type="image/png", name="dot.png")
        return types.Part(types.FilePart(file=file))

    def received(parts):
        return utils.get_data_parts(parts), [base64.b64decode(file.bytes) for file in utils.get_file_parts(parts)]


class Executor(AgentExecutor):
    async def execute(self, context, event_queue):
        text, task = context.get_user_input(), context.current_task
        if text == "quick":
            reply = TaskUpdater(event_queue, None, context.context_id).new_agent_message([text_part("at once")])
            return await event_queue.enqueue_event(reply)
        is_answer = task is not None
        if not is_answer:
            task = new_task(context.message)
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        if text == "fail":
            return await updater.failed(updater.new_agent_message([text_part("out of ink")]))
        if text == "ask":
            return await updater.requires_input(updater.new_agent_message([text_part("Which city?")]))
        await updater.start_work()
        Path(f"{text}.started").touch()
        await asyncio.sleep({"slow": 0.5, "forever": 300}.get(text, 0))
        data, files = received(context.message.parts)
        if text == "parts":
            await updater.add_artifact([data_part({"n": 1, "x": 1.5}), file_part(b"\x00\xff\x01")])
        else:
            said = f"{'answered' if is_answer else 'heard'} {text}"
            sums = "".join(f" x={part['x']}" for part in data) + "".join(f" bytes={sum(file)}" for file in files)
            await updater.add_artifact([text_part(said + sums)], name="reply")
        await updater.complete()

    async def cancel(self, context, event_queue):
        Path("cancelled").touch()
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def security(name):
    """The fields of a card that ask for a scheme, in the installed SDK's own types."""
    fields = {"securitySchemes": {name: dict(SCHEMES[name][0])}, "security": [{name: []}]}
    if not IS_CURRENT:
        return fields
    from a2a.client.card_resolver import parse_agent_card

    card = parse_agent_card(fields)
    return {"security_schemes": card.security_schemes, "security_requirements": card.security_requirements}


def guarded(name, url):
    agent = app(f"{url}/{name}", **security(name))

    async def guard(scope, receive, send):
        request = Request(scope)
        given = {header: request.headers.get(header) for header in ["authorization", "x-token", "x-api-key"]}
        given |= {"token": request.query_params.get("token"), "session": request.cookies.get("session")}
        is_public = request.url.path.endswith(".json") and name != "private_card"
        is_allowed = is_public or {place: value for place, value in given.items() if value} == SCHEMES[name][1]
        await (agent if is_allowed else PlainTextResponse("who are you?", 401))(scope, receive, send)

    return Mount(f"/{name}", guard)


def app(url, **security):
    common = {
        "name": "Scribe",
        "description": "A test agent",
        "version": "1",
        "capabilities": types.AgentCapabilities(),
        "default_input_modes": ["text/plain"],
        "default_output_modes": ["text/plain"],
        "skills": [types.AgentSkill(id="scribble", name="Scribbling", description="Writes", tags=["text"])],
        **security,
    }
    if not IS_CURRENT:
        from a2a.server.apps import A2AStarletteApplication

        handler = DefaultRequestHandler(Executor(), InMemoryTaskStore())
        return A2AStarletteApplication(types.AgentCard(url=f"{url}/", **common), handler).build()

    from a2a.server import routes

    binding = "HTTP+JSON" if "rest" in sys.argv else "JSONRPC"
    interface = types.AgentInterface(url=f"{url}/a2a", protocol_binding=binding, protocol_version="1.0")
    card = types.AgentCard(supported_interfaces=[interface], **common)
    handler = DefaultRequestHandler(Executor(), InMemoryTaskStore(), card)
    served = (
        routes.create_rest_routes(handler, path_prefix="/a2a")
        if "rest" in sys.argv
        else routes.create_jsonrpc_routes(handler, "/a2a")
    )
    return Starlette(routes=[*routes.create_agent_card_routes(card), *served])


listener = socket.create_server(("127.0.0.1", 0))
address = f"http://127.0.0.1:{listener.getsockname()[1]}"
agents = Starlette(routes=[*(guarded(name, address) for name in SCHEMES), Mount("", app(address))])
server = uvicorn.Server(uvicorn.Config(agents, log_level="critical"))
print(address, flush=True)
server.run([listener])
