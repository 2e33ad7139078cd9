"""A model that thinks, calls the calculator and then answers, on OpenAI's two wires and Anthropic's, streamed or not.

Part of each prompt is read from the cache, and on Anthropic's wire another part is written to it.
"""

import json
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

THOUGHT, ANSWER, ARGUMENTS = "Let me ponder.", "It is 42.", '{"expression": "6*7"}'


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chat_completions(request, is_last):
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 1, "model": "gpt-4o-mini-2024-07-18"}
    prompt = 2100 if is_last else 2000
    usage = {"prompt_tokens": prompt, "completion_tokens": 50, "total_tokens": prompt + 50}
    usage |= {"prompt_tokens_details": {"cached_tokens": 1024}, "completion_tokens_details": {"reasoning_tokens": 20}}
    call = {"id": "call_1", "type": "function", "function": {"name": "calculator", "arguments": ARGUMENTS}}
    finish = "stop" if is_last else "tool_calls"
    if not request.get("stream"):
        message = {"role": "assistant"} | ({"content": ANSWER} if is_last else {"content": None, "tool_calls": [call]})
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    if is_last:
        deltas = [{"content": half} for half in halves(ANSWER)]
    else:
        deltas = [{"tool_calls": [call | {"index": 0, "function": {"name": "calculator", "arguments": ""}}]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": half}}]} for half in halves(ARGUMENTS)]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in [{"role": "assistant"}, *deltas]]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    head["object"] = "chat.completion.chunk"
    return [*(head | {"choices": [choice]} for choice in choices), head | {"choices": [], "usage": usage}, "[DONE]"]


def responses(request, is_last):
    prompt = 2100 if is_last else 2000
    usage = {"input_tokens": prompt, "output_tokens": 50, "total_tokens": prompt + 50}
    usage |= {"input_tokens_details": {"cached_tokens": 1024}, "output_tokens_details": {"reasoning_tokens": 20}}
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": THOUGHT}]}
    if is_last:
        text = {"type": "output_text", "text": ANSWER, "annotations": []}
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}
    else:
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "calculator"}
        item["arguments"] = ARGUMENTS
    item["status"] = "completed"
    reply = {"id": f"resp_{uuid.uuid4().hex}", "object": "response", "created_at": 1, "status": "completed"}
    reply |= {"model": "gpt-4o-mini-2024-07-18", "output": [thought, item], "usage": usage}
    reply |= {"instructions": request.get("instructions"), "tools": [], "tool_choice": "auto"}
    if not request.get("stream"):
        return reply
    place = {"output_index": 1, "item_id": item["id"], "content_index": 0}
    empty = {"content": []} if is_last else {"arguments": ""}
    kind = "response.output_text.delta" if is_last else "response.function_call_arguments.delta"
    events = [
        {"type": "response.created", "response": reply | {"status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_item.added", "output_index": 0, "item": thought},
        {"type": "response.output_item.done", "output_index": 0, "item": thought},
        {"type": "response.output_item.added", "output_index": 1, "item": item | empty},
        *(place | {"type": kind, "delta": half} for half in halves(ANSWER if is_last else ARGUMENTS)),
        {"type": "response.output_item.done", "output_index": 1, "item": item},
        {"type": "response.completed", "response": reply},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def messages(request, is_last):
    usage = {"input_tokens": 2100 if is_last else 2000, "output_tokens": 50}
    usage |= {"cache_read_input_tokens": 1024, "cache_creation_input_tokens": 300}
    thought = {"type": "thinking", "thinking": THOUGHT, "signature": "U0lH"}
    if is_last:
        block, empty = {"type": "text", "text": ANSWER}, {"text": ""}
        deltas = [{"type": "text_delta", "text": half} for half in halves(ANSWER)]
    else:
        block = {"type": "tool_use", "id": "call_1", "name": "calculator", "input": json.loads(ARGUMENTS)}
        empty = {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(ARGUMENTS)]
    stop = {"stop_reason": "end_turn" if is_last else "tool_use", "stop_sequence": None}
    head = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": request["model"]}
    if not request.get("stream"):
        return head | stop | {"content": [thought, block], "usage": usage}
    return [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": thought | {"thinking": "", "signature": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": THOUGHT}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "U0lH"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": block | empty},
        *({"type": "content_block_delta", "index": 1, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def event_text(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        wires = {"completions": chat_completions, "responses": responses, "messages": messages}
        reply = wires[self.path.split("?")[0].split("/")[-1]](json.loads(body), is_last=b"call_1" in body)
        is_stream = isinstance(reply, list)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        self.wfile.write(("".join(map(event_text, reply)) if is_stream else json.dumps(reply)).encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
