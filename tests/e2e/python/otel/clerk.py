"""One conversation with a tool call, written for each provider's own SDK. Each function returns the answer."""

import json

SYSTEM, QUESTION = "You are a careful clerk.", "question: What is 6*7?"
GPT, CLAUDE = "gpt-4o-mini", "claude-sonnet-4-5"
PARAMETERS = {"type": "object", "properties": {"expression": {"type": "string"}}}


def calculator(expression: str) -> str:
    """Multiplies two numbers."""
    left, right = expression.split("*")
    return str(int(left) * int(right))


def chat(stream, tool):
    import openai
    from openai.lib.streaming.chat import ChatCompletionStreamState

    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "function": {"name": "calculator", "parameters": PARAMETERS}}]
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    while True:
        reply = openai.OpenAI().chat.completions.create(model=GPT, messages=messages, tools=tools, **options)
        if stream:
            state = ChatCompletionStreamState()
            for chunk in reply:
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        call = message.tool_calls[0]
        function = {"name": call.function.name, "arguments": call.function.arguments}
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": call.id, "type": "function", "function": function}]}
        )
        result = tool(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(stream, tool):
    import openai

    items = [{"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "name": "calculator", "parameters": PARAMETERS}]
    while True:
        reply = openai.OpenAI().responses.create(
            model=GPT, instructions=SYSTEM, input=items, tools=tools, stream=stream
        )
        if stream:
            reply = list(reply)[-1].response
        call = reply.output[-1]
        if call.type != "function_call":
            return reply.output_text
        result = tool(**json.loads(call.arguments))
        items = [*items, *(item.to_dict() for item in reply.output)]
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})


def anthropic(stream, tool):
    from anthropic import Anthropic

    messages = [{"role": "user", "content": QUESTION}]
    tools = [{"name": "calculator", "input_schema": PARAMETERS}]
    while True:
        request = {"model": CLAUDE, "max_tokens": 1000, "system": SYSTEM, "messages": messages, "tools": tools}
        if stream:
            with Anthropic().messages.stream(**request) as events:
                list(events)
                reply = events.get_final_message()
        else:
            reply = Anthropic().messages.create(**request)
        call = reply.content[-1]
        if call.type != "tool_use":
            return call.text
        result = {"type": "tool_result", "tool_use_id": call.id, "content": tool(**call.input)}
        said = [block.to_dict() for block in reply.content]
        messages = [*messages, {"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
