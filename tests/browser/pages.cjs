// Every other page and action, at a phone's width.
const assert = require("node:assert");
const { binex, browse, model, serve, submit, visit, write } = require("./driver.cjs");

write("w.yaml", `name: many
schedule: "0 0 1 1 *"
nodes:
  list: {agent: llm://gpt-4o-mini}
  each: {agent: local://echo, foreach: list}`);
write("asks.yaml", "name: asks\nnodes: {ask: {agent: human://input}}");
write("broken.yaml", "name: broken\nnodes:\n  a: {agent: llm://gpt-4o, config: {api_key: sk-in-the-file-1}}\n  b: {agent: local://echo, dependson: a}");
write("fails.yaml", "name: fails\nnodes: {a: {agent: local://echo, assertions: [{contains: absent}]}, b: {agent: local://echo, depends_on: a}}");
write("suite.yaml", "name: smoke\nworkflow: w.yaml\ncases: [{id: one}]");

browse(async (page, errors) => {
  await model(() => ["[1, 2, 3]"]);
  const see = async (text, where = "main") => {
    await page.locator(where).getByText(text).first().waitFor();
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${page.url()} is too wide`);
  };
  const click = (role, name) => page.getByRole(role, { name, exact: true }).first().click();
  const press = (name) => submit(page, () => click("button", name));
  const follow = (name) => click("link", name);
  for (const [name, advice] of [["Evals", "binex eval run"], ["Costs", "Nothing was spent"], ["Gateway", "gateway.yaml"], ["Schedules", "scheduler add"]]) {
    await follow(name);
    await see(advice);
  }
  await binex("eval", "run", "suite.yaml");
  await follow("Evals");
  await follow("smoke");
  await press("Bless");
  await see("baseline", "td .tag");
  assert.equal((await binex("eval", "run", "suite.yaml")).passed, 1);
  await follow("Costs");
  await page.getByLabel("Grouping").selectOption("model");
  await see("gpt-4o-mini");

  await visit(page, `run?id=${(await binex("run", "w.yaml")).run_id}`);
  await page.locator(".graph a", { hasText: "5 of 5 nodes" }).click();
  await see("Fold each");
  assert.equal(await page.locator(".graph a").count(), 6);
  const chain = Array.from({ length: 100 }, (_, n) => [`n${n}`, { agent: "human://output", depends_on: n ? [`n${n - 1}`] : [] }]);
  write("long.json", JSON.stringify({ name: "long", nodes: Object.fromEntries(chain) }));
  await visit(page, `run?id=${(await binex("run", "long.json")).run_id}`);
  await see("n99", ".graph [aria-current] text");
  await see("The 60 nearest of 100");
  await visit(page, `run?id=${(await binex("run", "fails.yaml")).run_id}`);
  await see("held up b", "#diagnosis");
  await visit(page, `run?id=${(await binex("run", "asks.yaml")).run_id}`);
  await press("Cancel run");
  await press("Resume");
  await page.getByLabel("Your answer").fill("two\nlines");
  await press("Answer");
  await page.locator("h1 [data-status=completed]").waitFor();
  assert.equal((await binex("attach", "latest")).output.ask, "two\nlines");

  await follow("Runs");
  await page.getByLabel("Status").selectOption("failed");
  await page.waitForURL(/status=failed/);
  assert.deepEqual(await page.locator("#list a.name").allTextContents(), ["fails"]);
  await follow("Workflows");
  await follow("broken");
  await see("did you mean", "#L4");
  assert(!(await page.content()).includes("sk-in-the-file"));
  const endpoint = await serve((_, response) => response.end('{"status": "ok"}'));
  write("gateway.yaml", `agents: [{name: scout, endpoint: "${endpoint}", capabilities: [search], protocol: binex}]`);
  await follow("Gateway");
  await see("alive");
  write("often.yaml", "name: often\nschedule: '* * * * * *'\nnodes: {ask: {agent: human://input}}");
  await binex("scheduler", "add", "often.yaml");
  await follow("Schedules");
  await see(/Ticks are skipped until run_\w+ ends/);
  assert.deepEqual(errors, []);
  page.removeAllListeners("console");
  assert.equal((await visit(page, "run?id=run_000000000000")).status(), 404);
  await see("not found");
}, { viewport: { width: 375, height: 700 } });
