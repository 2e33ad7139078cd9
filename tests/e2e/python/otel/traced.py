"""traced.py LIBRARY WIRE...: has the clerk's conversation on each wire, unstreamed and streamed, traced by a library.

Each conversation is a trace whose root is named after it, such as `chat-streamed`. They go to the collector at
OTEL_EXPORTER_OTLP_ENDPOINT. Each library's function sets it up, and returns a function that has one conversation.
"""

import os
import sys

import clerk
from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

COLLECTOR = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]


def with_own_sdk(wire, stream, tool=clerk.calculator):
    return getattr(clerk, wire)(stream, tool)


def under_a_root_span(converse):
    spans, logs = TracerProvider(), LoggerProvider()
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
    trace.set_tracer_provider(spans)
    _logs.set_logger_provider(logs)

    def traced(name, wire, stream):
        with trace.get_tracer("app").start_as_current_span(name):
            converse(wire, stream)
            logs.force_flush()

    return traced


def openinference():
    from openinference.instrumentation.anthropic import AnthropicInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    AnthropicInstrumentor().instrument()
    return under_a_root_span(with_own_sdk)


def openllmetry():
    from traceloop.sdk import Traceloop, decorators

    Traceloop.init(app_name="app", api_endpoint=COLLECTOR, telemetry_enabled=False)
    tool = decorators.tool(name="calculator")(clerk.calculator)
    return lambda name, wire, stream: decorators.workflow(name=name)(with_own_sdk)(wire, stream, tool)


def official():
    from opentelemetry.instrumentation.genai.anthropic import AnthropicInstrumentor
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    AnthropicInstrumentor().instrument()
    return under_a_root_span(with_own_sdk)


def official_v2():
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    return under_a_root_span(with_own_sdk)


def pydantic_ai():
    from pydantic_ai import Agent

    models = {
        "chat": f"openai-chat:{clerk.GPT}",
        "responses": f"openai-responses:{clerk.GPT}",
        "anthropic": f"anthropic:{clerk.CLAUDE}",
    }

    def converse(wire, stream):
        agent = Agent(models[wire], name="clerk", instructions=clerk.SYSTEM, tools=[clerk.calculator])
        if stream:
            return agent.run_stream_sync(clerk.QUESTION).get_output()
        return agent.run_sync(clerk.QUESTION).output

    Agent.instrument_all()
    return under_a_root_span(converse)


def langfuse():
    from langfuse import Langfuse, observe, openai  # noqa: F401 (importing `openai` instruments it)

    Langfuse(public_key="pk-test", secret_key="sk-test", base_url=COLLECTOR)
    tool = observe(as_type="tool")(clerk.calculator)
    return lambda name, wire, stream: observe(name=name)(with_own_sdk)(wire, stream, tool)


def two_at_once():
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    return openinference()


library, *wires = sys.argv[1:]
converse = globals()[library]()
for wire in wires:
    converse(f"{wire}-unstreamed", wire, False)
    converse(f"{wire}-streamed", wire, True)
