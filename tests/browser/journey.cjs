// Starts a run, watches it, approves it, replays a node and compares; then follows MCP and a restart.
const assert = require("node:assert");
const { spawn } = require("node:child_process");
const { binex, browse, model, submit, write } = require("./driver.cjs");

write("w.yaml", `name: poem
nodes:
  draft: {agent: llm://gpt-4o-mini, system_prompt: "Write on \${user.topic}."}
  review: {agent: human://approve, depends_on: draft, back_edge: {target: draft, when: "\${review.decision} == rejected"}}
  send: {agent: local://echo, depends_on: review, when: "\${review.decision} == approved"}`);
write("other.yaml", "name: from-a-chat\nnodes: {ask: {agent: human://input}}");

browse(async (page, errors) => {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await model(async function* (system, user) {
    yield "Early words. ";
    await released;
    yield `**${system}** ${user.includes("shorter") ? "Short now." : ""}`;
  });
  const press = (name) => submit(page, () => page.getByRole("button", { name }).click());
  const see = (text, where = "main") => page.locator(where).getByText(text).first().waitFor();
  await see("No runs yet");
  await page.getByRole("link", { name: "Start a run" }).click();
  await page.getByRole("link", { name: "poem" }).click();
  await page.getByLabel("topic").fill("rain");
  await press("Start");
  await see("Early words.", "#stream");
  await page.locator(".graph [data-status=running]").waitFor();
  release();
  await page.getByLabel("Feedback").fill("shorter");
  await binex("hello");
  await press("Reject");
  await see("Short now.", "#notices");
  await submit(page, () => page.getByRole("button", { name: "Approve" }).press("Enter"));
  await page.locator("h1 [data-status=completed]").waitFor();

  await page.locator(".graph a", { hasText: "draft" }).press("Enter");
  await see("Write on rain.", ".prose strong");
  await page.getByText("Replay", { exact: true }).click();
  await page.getByLabel("System prompt").fill("Write on snow.");
  await press("Replay and compare");
  await see("snow", "ins");
  await see("rain", "del");
  await see("first divergence");

  await page.getByRole("link", { name: "Runs", exact: true }).click();
  await page.getByLabel("Containing").fill("ON SNOW");
  await press("Filter");
  await see("on snow", "#list mark");
  assert.equal(await page.locator("#list tbody tr").count(), 1);
  await page.getByRole("link", { name: "draft prompt" }).click();
  await see("Write on snow.", ".prose strong");

  await page.getByRole("link", { name: "Runs", exact: true }).click();
  await page.getByLabel("Search").fill("half typed");
  const bridge = spawn(process.argv[2], ["mcp", "serve"]);
  const greeting = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } };
  for (const message of [
    { id: 1, method: "initialize", params: greeting },
    { method: "notifications/initialized" },
    { id: 2, method: "tools/call", params: { name: "run_workflow", arguments: { path: "other.yaml" } } },
  ]) bridge.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  await see("from-a-chat", "#waiting");
  bridge.kill();
  assert.deepEqual(errors, []);

  await binex("daemon", "stop");
  await see("not answering", "#offline");
  await binex("answer", "latest", "ask", "hello");
  await page.locator("#waiting").waitFor({ state: "detached" });
  assert(await page.locator("#offline").isHidden());
  assert.equal(await page.getByLabel("Search").inputValue(), "half typed");
  assert(errors.splice(0).every((error) => error.includes("net::ERR_")));
});
