// Asks on three wires, streamed and not, through the official SDKs.
const OpenAI = require("openai");
const Anthropic = require("@anthropic-ai/sdk");
const http = require("node:http");

const gpt = new OpenAI({ baseURL: `${process.env.PROVIDER}/own/v1` });
const claude = new Anthropic();
const say = (content) => [{ role: "user", content }];

async function main() {
  const model = "gpt-4o-mini";
  console.log((await gpt.chat.completions.create({ model, messages: say("chat") })).choices[0].message.content);
  let text = "";
  for await (const chunk of await gpt.chat.completions.create({ model, messages: say("chat streamed"), stream: true })) {
    text += chunk.choices[0]?.delta.content ?? "";
  }
  console.log(text);
  console.log((await gpt.responses.stream({ model, input: "responses" }).finalResponse()).output[0].content[0].text);
  const asked = (text) => ({ model: "claude-haiku-4-5", max_tokens: 99, messages: say(text) });
  console.log((await claude.messages.create(asked("messages"))).content[0].text);
  console.log(await claude.messages.stream(asked("messages streamed")).finalText());
  const request = http.request(`${process.env.PROVIDER}/own/v1/chat/completions`, { method: "POST" }, async (reply) => {
    console.log(JSON.parse((await reply.toArray()).join("")).choices[0].message.content);
  });
  request.end(JSON.stringify({ model, messages: say("last") }));
}

main();
