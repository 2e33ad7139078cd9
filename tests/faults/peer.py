"""A loopback server that is both an agent and an OpenAI model, and notes when each call came."""

import base64
import hashlib
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PIECE = 1 << 16


def result_of(tag, node, received=(), size=0):
    """The agent's output. It depends on every byte received, so the last node's output vouches for the whole run."""
    digest = hashlib.sha256(json.dumps([tag, sorted(json.dumps(it, sort_keys=True) for it in received)]).encode())
    earlier = [it for it in received if is_result(it)]
    # The target of a loop receives its own last output.
    turn = max((it["turn"] for it in earlier), default=1) + any(it["node"] == node for it in earlier)
    padding = digest.hexdigest() * (size // 64)
    return {"tag": tag, "node": node, "turn": turn, "digest": digest.hexdigest(), "padding": padding}


def file_of(text):
    """A binary artifact, as it travels."""
    data = base64.b64encode(text.encode()).decode()
    return {"kind": "binary", "mime": "application/octet-stream", "name": "file", "base64": data}


def is_result(content):
    return isinstance(content, dict) and "turn" in content


def step_of(result):
    return result["tag"], result["node"], result["turn"]


class Mock(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.accepted = {}
        # Both hold (step, time), where a step is (tag, node, turn of its loop).
        self.calls, self.finishes = [], []
        # Calls with the input `hold` wait for this.
        self.released = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def process_request(self, request, address):
        # A connection carries one call. Timed here, a dead daemon's call is always earlier than its successor's.
        self.accepted[request] = time.monotonic()
        super().process_request(request, address)

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, address)

    def calls_of(self, tag):
        return [node for (its_tag, node, _), _ in list(self.calls) if its_tag == tag]

    def called_after_finishing(self):
        finished = dict(sorted(self.finishes, key=lambda finish: -finish[1]))
        return [step for step, at in self.calls if at > finished.get(step, at)]


class Handler(BaseHTTPRequestHandler):
    def setup(self):
        super().setup()
        self.at = self.server.accepted.pop(self.request)

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if not body or len(body) < length:
            return
        serve = {"/execute": self.agent, "/v1/chat/completions": self.model, "/cancel": self.reply}[self.path]
        serve(json.loads(body))

    def agent(self, request):
        inputs, received = request["inputs"], [artifact["content"] for artifact in request["artifacts"]]
        if "flood" in inputs:
            return self.flood({"artifacts": [{"type": "result", "content": "FLOOD"}]}, inputs["flood"])
        # The task id is run_ID_NODE. Unlike `skill`, it tells the workers of a `foreach` apart.
        node = request["task_id"].split("_", 2)[2]
        result = result_of(inputs["tag"], node, received, inputs.get("size", 0))
        self.server.calls.append((step_of(result), self.at))
        # Each step is on disk before the next starts, so an output that is passed on has been seen finished.
        self.server.finishes.extend([(step_of(it), self.at) for it in received if is_result(it)])
        if inputs.get("hold"):
            self.server.released.wait()
        content = file_of(inputs["file"]) if "file" in inputs else inputs.get("give", result)
        self.reply({"artifacts": [{"type": "result", "content": content}]})

    def model(self, request):
        tag, last = request["messages"][0]["content"], request["messages"][-1]
        if tag.startswith("flood "):
            return self.flood_from_model(request.get("stream"), *tag.split()[1:])
        if last["role"] == "tool":
            self.server.calls.append(((tag, "model", 1), self.at))
            self.server.finishes.append(((tag, "tool round", 1), self.at))
            return self.reply(completion({"content": f"{tag} {last['content']}"}))
        self.server.calls.append(((tag, "tool round", 1), self.at))
        function = {"name": "calculator", "arguments": json.dumps({"expression": "6 * 7"})}
        self.reply(completion({"tool_calls": [{"id": "1", "type": "function", "function": function}]}, "tool_calls"))

    def flood_from_model(self, is_streamed, size, shape):
        if not is_streamed:
            return self.flood(completion({"content": "FLOOD"}), int(size))
        self.begin("text/event-stream")
        each = PIECE if shape == "pieces" else int(size)
        for _ in range(int(size) // each):
            self.write_padded(event({"content": "FLOOD"}), each)
        self.wfile.write((event({}, "stop") + "data: [DONE]\n\n").encode())

    def flood(self, reply, size):
        """With no Content-Length, so the daemon has to count."""
        self.begin("application/json")
        self.write_padded(json.dumps(reply), size)

    def write_padded(self, text, size):
        before, after = text.encode().split(b"FLOOD")
        self.wfile.write(before)
        for _ in range(size // PIECE):
            self.wfile.write(b"x" * PIECE)
        self.wfile.write(after)

    def reply(self, body):
        data = json.dumps(body).encode()
        self.begin("application/json", len(data))
        self.wfile.write(data)

    def begin(self, content_type, length=None):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Connection", "close")
        if length:
            self.send_header("Content-Length", str(length))
        self.end_headers()


def completion(message, reason="stop"):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    return {"model": "gpt-4o-mini", "choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}


def event(delta, reason=None):
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': reason}]})}\n\n"
