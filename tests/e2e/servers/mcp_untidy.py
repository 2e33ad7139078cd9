"""A server with a fault, which its first argument or its URL's path names. Usage: mcp_untidy.py FAULT|http

Over HTTP it prints its address, and serves /FAULT/json, /FAULT/stream and the older /FAULT/sse.
"""

import itertools
import json
import os
import queue
import signal
import sys
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

STATELESS = "2026-07-28"


def listing(fault, cursor):
    if fault == "circular":
        name, cursor = {None: ("a", "1"), "1": ("b", "2"), "2": ("a", "1")}[cursor]
        return {"tools": [{"name": name, "inputSchema": {}}], "nextCursor": cursor}
    if fault == "endless":
        return {"tools": [], "nextCursor": f"{cursor}+"}
    if fault == "heavy":
        return {"tools": [{"name": f"{cursor}", "description": "x" * 400_000}], "nextCursor": f"{cursor}+"}
    if fault == "empty-cursor":
        return {"tools": [{"name": "a"}], "nextCursor": ""} if cursor is None else None
    return {"tools": json.loads(Path("tools.json").read_text())}


def result_of(fault, method, params):
    """`None` stands for an error."""
    if method == "server/discover":
        if fault == "exits":
            sys.exit("unknown method")
        if fault.startswith("slow"):
            return {"supportedVersions": [STATELESS]}
        return {"agreeable": {}, "future": {"supportedVersions": ["2099-01-01"]}}.get(fault)
    if method == "initialize" and fault == "slow-and-strict":
        sys.exit("unknown method")
    if method == "initialize" and fault not in ("slow", "future"):
        return {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
    if method == "tools/list":
        return listing(fault, params.get("cursor"))
    if method == "tools/call":
        if params["name"] == "crash":
            sys.exit("out of luck")
        text = params["name"] + params["arguments"].get("tail", "") * params["arguments"].get("times", 1)
        return {"content": [{"type": "text", "text": text.replace("HALF", "\ud83d")}]}
    return None


def reply_to(fault, message):
    """The pieces of the reply's text, or `None` if there is no reply."""
    method, params = message.get("method"), message.get("params", {})
    if "id" not in message or (fault == "silent" and method == "server/discover"):
        return None
    if params.get("name") == "flood":
        return itertools.chain([b'{"result": {"content": [{"text": "'], itertools.repeat(b"x" * 65536))
    if params.get("name") == "raw":
        return [f'{{"jsonrpc": "2.0", "id": {message["id"]}, {params["arguments"]["fields"]}}}'.encode()]
    result = result_of(fault, method, params)
    outcome = {"error": {"code": -32601, "message": "Unknown"}} if result is None else {"result": result}
    reply = {**outcome, "jsonrpc": "2.0", "id": message["id"]}
    return [json.dumps([reply] if fault == "batches" else reply).encode()]


def write(stream, before, pieces, after):
    for piece in itertools.chain([before], pieces, [after]):
        stream.write(piece)
    stream.flush()


def serve_stdio(fault):
    print("Starting up", flush=True)
    messages = map(json.loads, sys.stdin)
    if fault.startswith("slow") and not Path(fault).exists():
        Path(fault).touch()
        # At its first start, it is ready only when the client has stopped waiting for its first answer.
        messages = itertools.chain([next(messages), next(messages)], messages)
    for message in messages:
        if (pieces := reply_to(fault, message)) is not None:
            write(sys.stdout.buffer, b"", pieces, b"\r\n")
    if fault == "stays":
        signal.signal(signal.SIGTERM, lambda *_: Path("asked-to-end").touch())
        Path("input-ended").write_text(str(os.getpid()))
        while True:
            signal.pause()


class Handler(BaseHTTPRequestHandler):
    def begin(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def lacks_login(self, fault):
        return fault == "login" and self.headers["authorization"] != f"Basic {b64encode(b'ann:open sesame').decode()}"

    def do_GET(self):
        _, fault, style = self.path.split("/")
        if self.lacks_login(fault):
            return self.begin(401)
        if style != "sse":
            return self.begin(405)
        replies = streams[str(id(self))] = queue.Queue()
        self.begin(200, content_type="text/event-stream")
        self.wfile.write(b": hello\n\nretry: 1000\n\nevent: ping\ndata: 1\n\n")
        self.wfile.write(f"event: endpoint\ndata: /{fault}/{id(self)}\n\n".encode())
        while True:
            write(self.wfile, b"event: message\r\ndata: ", replies.get(), b"\r\n\r\n")

    def do_POST(self):
        _, fault, style = self.path.split("/")
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.lacks_login(fault):
            return self.begin(401)
        if style == "sse":
            return self.begin(405)
        if fault == "never-replies" and message["method"] == "tools/call":
            return self.begin(202)
        if fault == "moved":
            return self.begin(307, location=f"/none/{style}")
        pieces = reply_to(fault, message)
        if pieces is not None and style in streams:
            streams[style].put(pieces)
        if "id" not in message or style in streams:
            self.begin(202)
        elif pieces is None:
            self.rfile.read()
        elif style == "json":
            self.begin(200, content_type="application/json")
            write(self.wfile, b"", pieces, b"")
        else:
            self.begin(200, content_type="text/event-stream")
            write(self.wfile, b"id: 1\ndata:\n\ndata: ", pieces, b"\n\n")


streams = {}
if sys.argv[1] == "http":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
else:
    serve_stdio(sys.argv[1])
