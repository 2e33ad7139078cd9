"""A zero-delay agent on loopback: POST /execute, GET /health, POST /v1/chat/completions.

Every reply differs, so that no store can skip a write.
Usage: stub.py PORT. GET /count returns how many POSTs it has answered, so that a
measurement can prove that every step really ran.
"""

import asyncio
import json
import sys

MARK = b"@" * 10
TEXT = MARK.decode() + "word " * 38


def reply(body: object) -> bytes:
    data = json.dumps(body).encode()
    head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(data)}\r\n\r\n"
    return head.encode() + data


EXECUTE = reply({"artifacts": [{"type": "result", "content": TEXT}]})
HEALTH = reply({"status": "ok"})
MISSING = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"
CHAT = reply(
    {
        "id": "chatcmpl-stub",
        "object": "chat.completion",
        "created": 0,
        "model": "gpt-4o-mini",
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": TEXT}}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 40, "total_tokens": 50},
    }
)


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
            del self.buffer[:size]
            self.transport.write(self.answer(*head.split(b" ", 2)[:2]))

    def answer(self, method, path):
        if method == b"post":
            Stub.posts += 1
            return (CHAT if path.endswith(b"/chat/completions") else EXECUTE).replace(MARK, b"%010d" % Stub.posts)
        return {b"/count": reply(Stub.posts), b"/health": HEALTH}.get(path, MISSING)


async def main():
    server = await asyncio.get_running_loop().create_server(Stub, "127.0.0.1", int(sys.argv[1]), backlog=4096)
    await server.serve_forever()


asyncio.run(main())
