"""Holds Binex to the providers' own SDKs: they add up the same streams, and their types judge Binex's requests.

Usage: sdk_oracle.py BINEX, in an empty project.
"""

import base64
import collections.abc
import http.server
import json
import random
import subprocess
import sys
import threading
import types
import typing
from pathlib import Path

import anthropic
import botocore.session
import botocore.validate
import openai
import typing_extensions
from google import genai

SEEDS = range(12)
WORDS = ["owl", " ", "\n", "é", "日本", "🦉", '"', "\\", "}", "data: "]
SETTINGS = {"top_p": 0.5, "max_tokens": 5000, "stop": "END", "seed": 7, "reasoning_effort": "low"}
MODELS = {
    "chat": "openai/m",
    "responses": "openai/responses/m",
    "anthropic": "anthropic/claude-sonnet-5",
    "gemini": "gemini/gemini-3.5-flash",
    "converse": "bedrock/anthropic.claude-haiku-4-5",
}
FILES = """from binex.artifacts import make_binary_artifact
def make(task, artifacts):
    files = [(b"PNG", "image/png"), (b"%PDF", "application/pdf")]
    return [make_binary_artifact(task.run_id, task.node_id, *file) for file in files]
"""
requests = collections.defaultdict(list)


class Said:
    """One reply. A seed's first has tool calls, and its second is the answer."""

    def __init__(self, seed, is_answer):
        self.random = random.Random(f"{seed} {is_answer}")
        self.thinking, self.text = self.words(), self.words()
        count = 0 if is_answer else self.random.randint(1, 3)
        self.calls = [(f"c{n}", {"expression": f"{n}+1", "note": [self.words()]}) for n in range(count)]

    def words(self):
        return "a" + "".join(self.random.choices(WORDS, k=self.random.randint(0, 9))) + "z"

    def cut(self, whole):
        ends = sorted(self.random.sample(range(1, len(whole)), self.random.randint(0, min(6, len(whole) - 1))))
        return [whole[start:end] for start, end in zip([0, *ends], [*ends, len(whole)], strict=True)]

    def chat(self):
        deltas = [{"role": "assistant"}, *({"content": piece} for piece in self.cut(self.text))]
        for index, (id, arguments) in enumerate(self.calls):
            function = {"name": "calculator", "arguments": ""}
            pieces = [{"function": {"arguments": piece}} for piece in self.cut(json.dumps(arguments))]
            for piece in [{"id": id, "type": "function", "function": function}, *pieces]:
                deltas.append({"tool_calls": [{"index": index, **piece}]})
        choices = [[{"index": 0, "delta": delta}] for delta in deltas]
        choices.append([{"index": 0, "delta": {}, "finish_reason": "tool_calls" if self.calls else "stop"}])
        head = {"id": "x", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        return [*(head | {"choices": choice} for choice in choices), head | {"choices": [], "usage": usage}]

    def responses(self):
        summary = [{"type": "summary_text", "text": self.thinking}]
        part = {"type": "output_text", "text": self.text, "annotations": []}
        items = [
            {"type": "reasoning", "id": "r", "summary": summary, "encrypted_content": "S"},
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]},
        ]
        for id, arguments in self.calls:
            call = {"call_id": id, "name": "calculator", "arguments": json.dumps(arguments)}
            items.append({"type": "function_call", "id": f"f{id}", "status": "completed", **call})
        response = {"id": "x", "model": "m", "status": "in_progress", "output": []}
        events = [{"type": "response.created", "response": response}]
        for index, item in enumerate(items):
            place = {"output_index": index, "item_id": item["id"], "content_index": 0}
            started = item | {"content": []} if item["type"] == "message" else item
            events.append({"type": "response.output_item.added", "item": started, **place})
            if item["type"] == "message":
                events.append({"type": "response.content_part.added", "part": part | {"text": ""}, **place})
                for piece in self.cut(self.text):
                    events.append({"type": "response.output_text.delta", "delta": piece, "logprobs": [], **place})
            events.append({"type": "response.output_item.done", "item": item, **place})
        done = response | {"status": "completed", "output": items, "usage": {"input_tokens": 100, "output_tokens": 20}}
        return [*events, {"type": "response.completed", "response": done}]

    def anthropic(self):
        thoughts = [{"type": "thinking_delta", "thinking": piece} for piece in self.cut(self.thinking)]
        thoughts.append({"type": "signature_delta", "signature": "S"})
        blocks = [
            ({"type": "thinking", "thinking": "", "signature": ""}, thoughts),
            ({"type": "redacted_thinking", "data": "R"}, []),
            ({"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in self.cut(self.text)]),
        ]
        for id, arguments in self.calls:
            pieces = [{"type": "input_json_delta", "partial_json": p} for p in ["", *self.cut(json.dumps(arguments))]]
            blocks.append(({"type": "tool_use", "id": id, "name": "calculator", "input": {}}, pieces))
        message = {"id": "x", "role": "assistant", "content": [], "usage": {"input_tokens": 100, "output_tokens": 1}}
        events = [{"type": "message_start", "message": message}, {"type": "ping"}]
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": "tool_use" if self.calls else "end_turn"}
        return [
            *events,
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}},
            {"type": "message_stop"},
        ]

    def gemini(self):
        parts = [{"text": piece, "thought": True} for piece in self.cut(self.thinking)]
        parts += [{"text": piece} for piece in self.cut(self.text)]
        for _, arguments in self.calls:
            parts.append({"functionCall": {"name": "calculator", "args": arguments}, "thoughtSignature": "U0lH"})
        events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        events[-1]["candidates"][0]["finishReason"] = "STOP"
        events[-1]["usageMetadata"] = {"promptTokenCount": 100, "candidatesTokenCount": 5, "thoughtsTokenCount": 15}
        return events

    def converse(self):
        blocks = [
            {"reasoningContent": {"reasoningText": {"text": self.thinking, "signature": "S"}}},
            {"text": self.text},
        ]
        blocks += [{"toolUse": {"toolUseId": id, "name": "calculator", "input": input}} for id, input in self.calls]
        return {"output": {"message": {"content": blocks}}, "stopReason": "tool_use" if self.calls else "end_turn"}


class Provider(http.server.BaseHTTPRequestHandler):
    """Its address begins with the wire and the seed."""

    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        _, wire, seed, *_ = self.path.split("/")
        if self.headers["user-agent"].startswith("binex"):
            requests[wire, int(seed)].append(json.loads(text))
        said = Said(seed, is_answer="0+1" in text)
        events = getattr(said, wire)()
        if wire == "converse":
            body = json.dumps(events)
        else:
            named = "event: {}\n" if wire in ("anthropic", "responses") else ""
            body = "".join(
                f"{named.format(e.get('type'))}data: {json.dumps(e, ensure_ascii=False)}\n\n" for e in events
            )
        self.send_response(200)
        self.send_header("content-type", "application/json" if wire == "converse" else "text/event-stream")
        self.end_headers()
        for piece in said.cut(body.encode()):
            self.wfile.write(piece)

    def log_message(self, *_):
        pass


def fold_by_sdk(wire, base, prompt):
    """The text, the calls' arguments, the tokens in and out, and the entries that stand for the turn in a request."""
    messages = [{"role": "user", "content": prompt}]
    if wire == "chat":
        with OPENAI.with_options(base_url=base).chat.completions.stream(model="m", messages=messages) as stream:
            whole = stream.get_final_completion()
        message = whole.choices[0].message
        calls = [json.loads(call.function.arguments) for call in message.tool_calls or []]
        return message.content, calls, (whole.usage.prompt_tokens, whole.usage.completion_tokens), None
    if wire == "responses":
        with OPENAI.with_options(base_url=base).responses.stream(model="m", input=prompt) as stream:
            whole = stream.get_final_response()
        calls = [json.loads(item.arguments) for item in whole.output if item.type == "function_call"]
        entries = [item.to_dict(exclude_none=True, warnings=False) for item in whole.output]
        return whole.output_text, calls, (whole.usage.input_tokens, whole.usage.output_tokens), entries
    if wire == "anthropic":
        with ANTHROPIC.with_options(base_url=base).messages.stream(
            model="m", max_tokens=9, messages=messages
        ) as stream:
            whole, text = stream.get_final_message(), stream.get_final_text()
        calls = [block.input for block in whole.content if block.type == "tool_use"]
        entry = {"role": "assistant", "content": [block.to_dict(exclude_none=True) for block in whole.content]}
        return text, calls, (whole.usage.input_tokens, whole.usage.output_tokens), [entry]
    config = {"http_options": {"base_url": base}}
    chunks = list(GOOGLE.models.generate_content_stream(model="m", contents=prompt, config=config))
    calls = [call.args for chunk in chunks for call in chunk.function_calls or []]
    usage = chunks[-1].usage_metadata
    tokens = usage.prompt_token_count, usage.candidates_token_count + usage.thoughts_token_count
    return "".join(chunk.text or "" for chunk in chunks if not chunk.function_calls), calls, tokens, None


def fits(value, hint):
    """Whether a value is of an SDK's type. A member that the type does not name is a misfit."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(hint):
        members = typing_extensions.get_type_hints(hint)
        marked = typing_extensions.get_type_hints(hint, include_extras=True)
        required = {key for key, member in marked.items() if typing.get_origin(member) is typing.Required}
        has_keys = isinstance(value, dict) and required <= value.keys() <= members.keys()
        return has_keys and all(fits(member, members[key]) for key, member in value.items())
    if origin in (dict, collections.abc.Mapping):
        return isinstance(value, dict)
    if origin is not None:
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    return hint is object or type(value) is hint or (hint is float and type(value) is int)


def with_bytes(value):
    if isinstance(value, dict):
        return {key: base64.b64decode(v) if key == "bytes" else with_bytes(v) for key, v in value.items()}
    return [with_bytes(item) for item in value] if isinstance(value, list) else value


def check_request(wire, body):
    if wire == "gemini":
        for content in [*body.pop("contents"), body.pop("systemInstruction")]:
            genai.types.Content.model_validate_json(json.dumps(content))
        genai.types.GenerationConfig.model_validate(body.pop("generationConfig"))
        genai.types.Tool.model_validate(body.pop("tools")[0])
        assert not body, body
    elif wire == "converse":
        botocore.validate.validate_parameters(with_bytes(body) | {"modelId": "m"}, CONVERSE.input_shape)
    else:
        assert fits(body, REQUEST_TYPES[wire]), body
        assert not fits(body | {"unheard_of": 1}, REQUEST_TYPES[wire])


def binex(*arguments):
    done = subprocess.run([sys.argv[1], *arguments, "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


OPENAI, ANTHROPIC, GOOGLE = openai.OpenAI(api_key="k"), anthropic.Anthropic(api_key="k"), genai.Client(api_key="k")
CONVERSE = botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse")
REQUEST_TYPES = {
    "chat": openai.types.chat.completion_create_params.CompletionCreateParams,
    "responses": openai.types.responses.response_create_params.ResponseCreateParams,
    "anthropic": anthropic.types.message_create_params.MessageCreateParams,
}
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Provider)
threading.Thread(target=server.serve_forever, daemon=True).start()
bases = {(wire, seed): f"http://127.0.0.1:{server.server_port}/{wire}/{seed}" for wire in MODELS for seed in SEEDS}

nodes = {"files": {"agent": "local://files.make"}}
for (wire, seed), base in bases.items():
    # Anthropic's SDK has no sampling settings, since its newest models take none.
    settings = {key: value for key, value in SETTINGS.items() if wire != "anthropic" or key != "top_p"}
    nodes[f"{wire}{seed}"] = {
        "agent": f"llm://{MODELS[wire]}",
        "system_prompt": "Count.",
        "depends_on": ["files"],
        "tools": ["builtin://calculator"],
        "config": {"api_base": base, "api_key": "a-key", **settings},
    }
Path("files.py").write_text(FILES)
Path("w.json").write_text(json.dumps({"name": "oracle", "concurrency": 4, "nodes": nodes}))
output = binex("run", "w.json", "--stream")["output"]

for (wire, seed), base in bases.items():
    first, second = requests[wire, seed]
    if wire != "converse":
        record = binex("trace", "node", "latest", f"{wire}{seed}")
        _, calls, tokens, entries = fold_by_sdk(wire, base, "first")
        made = sorted(record["tool_calls"], key=lambda call: call["position"])
        assert [call["arguments"] for call in made] == calls, (wire, seed, made, calls)
        assert (record["costs"][0]["prompt_tokens"], record["costs"][0]["completion_tokens"]) == tokens, (wire, seed)
        assert output[f"{wire}{seed}"] == fold_by_sdk(wire, base, "0+1")[0], (wire, seed)
        if entries:
            sent = second.get("input") or second["messages"]
            assert sent[1 : 1 + len(entries)] == entries, (sent, entries)
    check_request(wire, first)
    check_request(wire, second)
print(f"{len(bases)} conversations agree")
