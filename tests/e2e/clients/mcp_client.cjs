// The official TypeScript client, driven by lines of JSON. Usage: mcp_client.cjs REVISION CAN_ASK COMMAND...
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

const [wanted, canAsk, command, ...args] = process.argv.slice(2);

async function main() {
  // As a desktop host starts it.
  const env = { BINEX_HOME: process.env.BINEX_HOME, BINEX_HTTP_PORT: "0", PATH: "/nowhere" };
  const transport = new StdioClientTransport({ command, args, env, cwd: "/", maxBufferSize: 100 << 20 });
  const send = transport.send.bind(transport);
  let order, forms, revision;
  transport.send = (message) => {
    if (message.method === "initialize") message.params.protocolVersion = wanted;
    return send(message);
  };
  transport.setProtocolVersion = (agreed) => (revision = agreed);
  const client = new Client({ name: "test", version: "1" }, { capabilities: canAsk === "true" ? { elicitation: {} } : {} });
  if (canAsk === "true") {
    client.setRequestHandler(ElicitRequestSchema, async ({ params }) => {
      forms.push(params.message);
      const { after_ms, ...answer } = order.person.shift();
      await new Promise((resolve) => setTimeout(resolve, after_ms));
      return answer;
    });
  }
  await client.connect(transport);
  console.log(JSON.stringify({ revision, tools: (await client.listTools()).tools }));
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    const progress = [];
    [order, forms] = [JSON.parse(line), []];
    const onprogress = (told) => progress.push(told.progress);
    const result = await client.callTool({ name: order.tool, arguments: order.arguments }, undefined, { onprogress });
    const same = JSON.stringify(JSON.parse(result.content[0].text)) === JSON.stringify(result.structuredContent);
    console.log(JSON.stringify({ ...result, same, forms, progress }));
  }
  await client.close();
}

main();
