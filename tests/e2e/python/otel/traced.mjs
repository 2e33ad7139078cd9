// traced.mjs FORM WIRE...: what traced.py does, with Vercel's AI SDK. FORM names the class that makes its spans.

import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import * as forms from "@ai-sdk/otel";
import { trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, jsonSchema, registerTelemetry, stepCountIs, streamText, tool } from "ai";

const [form, ...wires] = process.argv.slice(2);
const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
registerTelemetry(new forms[form]());

const openai = createOpenAI({ baseURL: process.env.OPENAI_BASE_URL });
const anthropic = createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` });
const models = {
  chat: openai.chat("gpt-4o-mini"),
  responses: openai.responses("gpt-4o-mini"),
  anthropic: anthropic("claude-sonnet-4-5"),
};
const calculator = tool({
  inputSchema: jsonSchema({ type: "object", properties: { expression: { type: "string" } } }),
  execute: ({ expression }) => String(expression.split("*").reduce((left, right) => left * right)),
});

for (const wire of wires) {
  for (const [manner, converse] of Object.entries({ unstreamed: generateText, streamed: streamText })) {
    await trace.getTracer("app").startActiveSpan(`${wire}-${manner}`, async (root) => {
      const reply = await converse({
        model: models[wire],
        system: "You are a careful clerk.",
        prompt: "question: What is 6*7?",
        tools: { calculator },
        stopWhen: stepCountIs(2),
        experimental_telemetry: { isEnabled: true },
      });
      await reply.text;
      root.end();
    });
  }
}
await provider.shutdown();
