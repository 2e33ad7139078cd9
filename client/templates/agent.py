"""A remote agent for Binex, on Python's standard library. Usage: python3 agent.py [PORT]"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def work(task: dict[str, Any]) -> Any:
    """Put your agent here. `task` has `system_prompt`, `inputs` and `artifacts`; return any JSON value."""
    received = [*task.get("inputs", {}).values(), *(artifact["content"] for artifact in task.get("artifacts", []))]
    return "You said: " + ", ".join(map(str, received))


class Agent(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply(*((200, {"status": "ok"}) if self.path == "/health" else (404, {"error": "no such route"})))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/cancel":
            self.reply(200, {})
        elif self.path != "/execute":
            self.reply(404, {"error": "no such route"})
        else:
            try:
                self.reply(200, {"artifacts": [{"type": "result", "content": work(json.loads(body))}]})
            except Exception as error:
                self.reply(500, {"error": f"{type(error).__name__}: {error}"})

    def reply(self, status: int, body: object) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9001), Agent)
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
