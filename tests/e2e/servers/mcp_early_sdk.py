"""A server on version 1.9 of the official SDK. Usage: mcp_early_sdk.py stdio|stream|sessions|sse

Over HTTP it prints its address.
"""

import socket
import sys

import uvicorn
from mcp.server.fastmcp import FastMCP

server = FastMCP("sums", stateless_http=sys.argv[1] != "sessions", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def forget() -> str:
    """Loses all sessions, as a restart does."""
    server.session_manager._server_instances.clear()
    return "forgotten"


if sys.argv[1] == "stdio":
    server.run()
else:
    app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
