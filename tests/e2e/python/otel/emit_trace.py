"""emit_trace.py [COLLECTOR [TRACEPARENT]]: makes a trace with the SDK, and sends it or writes it to trace.json."""

import sys
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import extract
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

spans, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(spans))
tracer = provider.get_tracer("app")
caller = extract({"traceparent": sys.argv[2:]})
with tracer.start_as_current_span("pipeline", caller), tracer.start_as_current_span("ask") as span:
    span.set_attributes({"gen_ai.request.model": "gpt-4o-mini", "output.value": "from the SDK"})

if len(sys.argv) > 1:
    OTLPSpanExporter(f"{sys.argv[1]}/v1/traces").export(spans.get_finished_spans())
else:
    Path("trace.json").write_text(MessageToJson(encode_spans(spans.get_finished_spans())))
