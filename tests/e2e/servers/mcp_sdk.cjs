// A server on the official TypeScript SDK, with a tool that requires tasks. Usage: mcp_sdk.cjs stdio|http
// Over HTTP it prints its address, and serves /mcp and /sse.
const { randomUUID } = require("node:crypto");
const http = require("node:http");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { SSEServerTransport } = require("@modelcontextprotocol/sdk/server/sse.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { EmptyResultSchema } = require("@modelcontextprotocol/sdk/types.js");

function serve(transport) {
  const server = new McpServer({ name: "tools", version: "1" });
  server.registerTool("greet", {}, async (request) => {
    await request.sendRequest({ method: "ping" }, EmptyResultSchema);
    return { content: [{ type: "text", text: server.server.getClientVersion().name }] };
  });
  server.registerTool("forget", {}, () => {
    sessions.clear();
    return { content: [{ type: "text", text: "forgotten" }] };
  });
  server.experimental.tasks.registerToolTask("research", { execution: { taskSupport: "required" } }, {});
  return server.connect(transport);
}

const sessions = new Map();

async function handle(request, response) {
  const url = new URL(request.url, "http://127.0.0.1");
  const id = request.headers["mcp-session-id"] ?? url.searchParams.get("sessionId");
  let transport = sessions.get(id);
  if (id && !transport) return response.writeHead(404).end();
  if (url.pathname === "/messages") return transport.handlePostMessage(request, response);
  if (url.pathname === "/sse") {
    if (request.method !== "GET") return response.writeHead(404).end("Cannot POST /sse");
    transport = new SSEServerTransport("/messages", response);
    sessions.set(transport.sessionId, transport);
    return serve(transport);
  }
  if (!transport) {
    const onsessioninitialized = (id) => sessions.set(id, transport);
    transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
    await serve(transport);
  }
  return transport.handleRequest(request, response);
}

if (process.argv[2] === "http") {
  const listener = http.createServer(handle);
  listener.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${listener.address().port}`));
} else {
  serve(new StdioServerTransport());
}
