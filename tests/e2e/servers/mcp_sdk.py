"""A server on the official SDK that speaks one revision, or `all`. Usage: mcp_sdk.py stdio|http REVISION

Over HTTP it prints its address, and serves /mcp with streams, /json without them, and /sse.
"""

import base64
import contextlib
import socket
import sys
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server import runner, streamable_http_manager
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field
from starlette.applications import Starlette

STATELESS = "2026-07-28"
transport, revision = sys.argv[1:]

# The SDK has no setting for the revisions that it serves.
if revision not in (STATELESS, "all"):
    runner.HANDSHAKE_PROTOCOL_VERSIONS = (revision,)
    runner.LATEST_HANDSHAKE_VERSION = revision
    runner._has_modern_envelope = lambda _: False
    streamable_http_manager.HANDSHAKE_PROTOCOL_VERSIONS = (revision, STATELESS)


async def refuse_handshake(context, call_next):
    if context.method == "initialize":
        raise MCPError(code=-32022, message="Unsupported protocol version", data={"supported": [STATELESS]})
    return await call_next(context)


server = MCPServer("tools", middleware=[refuse_handshake] if revision == STATELESS else [])


@server.tool()
async def greet(context: Context) -> str:
    if context.protocol_version != STATELESS:
        await context.session.send_ping()
    return f"{context.session.client_params.client_info.name} on {context.protocol_version}"


@server.tool(name="加")
def add(a: Annotated[int, Field(json_schema_extra={"x-mcp-header": "A"})], b: int) -> int:
    return a + b


@server.tool()
def report() -> types.CallToolResult:
    table = types.BlobResourceContents(
        uri="file:///t.csv", mime_type="text/csv", blob=base64.b64encode(b"a,b").decode()
    )
    parts = [
        types.TextContent(text="Done"),
        types.ImageContent(mime_type="image/png", data="AQID"),
        types.EmbeddedResource(resource=table),
        types.ResourceLink(name="notes", uri="file:///n.md"),
    ]
    return types.CallToolResult(content=parts, structured_content={"rows": 1})


@server.tool()
async def work(seconds: float, context: Context) -> str:
    for step in range(int(seconds * 20)):
        await context.report_progress(step)
        await anyio.sleep(0.05)
    return "worked"


@server.tool()
async def hang(mark: str) -> str:
    Path(f"{mark}.started").touch()
    try:
        await anyio.sleep_forever()
    finally:
        Path(f"{mark}.cancelled").touch()


@server.tool()
def later(rounds: int, context: Context) -> str | types.InputRequiredResult:
    done = int(context.request_state or 0)
    return f"after {done}" if done == rounds else types.InputRequiredResult(request_state=str(done + 1))


@server.tool()
def ask() -> types.InputRequiredResult:
    form = types.ElicitRequestFormParams(message="Which branch?", requested_schema={"type": "object", "properties": {}})
    return types.InputRequiredResult(input_requests={"branch": types.ElicitRequest(params=form)})


def serve_http():
    streamed = server.streamable_http_app()
    plain = server.streamable_http_app(streamable_http_path="/json", json_response=True, json_cancel_on_disconnect=True)

    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with streamed.router.lifespan_context(app), plain.router.lifespan_context(app):
            yield

    app = Starlette(routes=[*streamed.routes, *plain.routes, *server.sse_app().routes], lifespan=lifespan)
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if transport == "http":
    serve_http()
else:
    server.run()
