"""A zero-delay agent on loopback: POST /execute, GET /health, POST /v1/chat/completions.

POST /BYTES/execute gives a reply of that size, and a chat that asks for a stream gets 40 pieces.
Every reply differs, so that no store can skip a write. With POST /BYTES/unlike/execute it differs all through.
Usage: stub.py PORT. GET /count returns how many POSTs it has answered, so that a
measurement can prove that every step really ran.
"""

import asyncio
import functools
import json
import random
import sys

MARK = b"@" * 10
TEXT = MARK.decode() + "word " * 38


def reply(body: object, kind: str = "application/json") -> bytes:
    data = (json.dumps(body) if kind == "application/json" else str(body)).encode()
    head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(data)}\r\n\r\n"
    return head.encode() + data


EXECUTE = reply({"artifacts": [{"type": "result", "content": TEXT}]})
HEALTH = reply({"status": "ok"})
MISSING = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"
HEAD = {"id": "chatcmpl-stub", "created": 0, "model": "gpt-4o-mini"}
END = {"index": 0, "finish_reason": "stop"}
USAGE = {"usage": {"prompt_tokens": 10, "completion_tokens": 40, "total_tokens": 50}}
CHAT = reply(
    HEAD | USAGE | {"object": "chat.completion", "choices": [END | {"message": {"role": "assistant", "content": TEXT}}]}
)
PIECES = [{"choices": [{"index": 0, "delta": {"content": word + " "}}]} for word in TEXT.split(" ")]
CHUNKS = [
    HEAD | {"object": "chat.completion.chunk"} | piece
    for piece in [*PIECES, USAGE | {"choices": [END | {"delta": {}}]}]
]
STREAM = reply("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in CHUNKS) + "data: [DONE]\n\n", "text/event-stream")


@functools.cache
def sized(size: int) -> bytes:
    """Words that differ, so that a store gains no more by compressing them than it would on prose."""
    words = random.Random(size).choices([f"w{number:x}" for number in range(20_000)], k=size // 4)
    return reply({"artifacts": [{"type": "result", "content": (MARK.decode() + " ".join(words))[:size]}]})


@functools.cache
def corpus() -> str:
    return " ".join(random.Random(0).choices([f"w{number:x}" for number in range(20_000)], k=12_000_000))


def unlike(size: int, number: int) -> bytes:
    """The next stretch of 66 MB of words, which is more than any store remembers."""
    start = number * size % (len(corpus()) - size)
    body = f'{{"artifacts": [{{"type": "result", "content": "{number:010}{corpus()[start : start + size - 10]}"}}]}}'
    return reply(body, "application/json; charset=utf-8")


class Stub(asyncio.Protocol):
    posts = 0

    def connection_made(self, transport):
        self.transport, self.buffer = transport, bytearray()

    def data_received(self, data):
        self.buffer += data
        while (end := self.buffer.find(b"\r\n\r\n")) >= 0:
            head = bytes(self.buffer[:end]).lower()
            _, found, rest = head.partition(b"content-length:")
            size = end + 4 + (int(rest.split(b"\r", 1)[0]) if found else 0)
            if len(self.buffer) < size:
                return
            method, path = head.split(b" ", 2)[:2]
            streams = path.endswith(b"/completions") and json.loads(self.buffer[end + 4 : size]).get("stream")
            del self.buffer[:size]
            self.transport.write(self.answer(method, path, streams))

    def answer(self, method, path, streams):
        if method == b"post":
            Stub.posts += 1
            size = path.split(b"/")[1]
            if b"/unlike/" in path:
                return unlike(int(size), Stub.posts)
            usual = STREAM if streams else CHAT if path.endswith(b"/completions") else EXECUTE
            return (sized(int(size)) if size.isdigit() else usual).replace(MARK, b"%010d" % Stub.posts, 1)
        return {b"/count": reply(Stub.posts), b"/health": HEALTH}.get(path, MISSING)


async def main():
    server = await asyncio.get_running_loop().create_server(Stub, "127.0.0.1", int(sys.argv[1]), backlog=4096)
    print("The stub listens.", flush=True)
    await server.serve_forever()


asyncio.run(main())
