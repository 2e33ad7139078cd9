// A form sends what it shows, whatever happens to the workflow's file meanwhile.
const assert = require("node:assert");
const fs = require("node:fs");
const { binex, browse, model, visit, write } = require("./driver.cjs");

const withVars = (...names) => `name: vars\nnodes: {a: {agent: local://echo, inputs: {${names.map((name) => `${name}: "\${user.${name}}"`)}}}}`;
const edit = (file, old, fresh) => write(file, fs.readFileSync(file, "utf8").replace(old, fresh));
write("vars.yaml", withVars("amount", "payee", "reason"));
write("prompt.md", "From a file.");
write("w.yaml", `name: prompts
nodes:
  first: {agent: llm://gpt-4o-mini, system_prompt: Be brief.}
  reads: {agent: llm://gpt-4o-mini, system_prompt: "Judge: \${first.result}"}
  filed: {agent: llm://gpt-4o-mini, system_prompt: "file://prompt.md"}
  bare: {agent: llm://gpt-4o-mini}
  cached: {agent: llm://gpt-4o-mini, system_prompt: Cached., cache: true}
  team: {pattern: critic, model: llm://gpt-4o-mini, system_prompt: Shared., steps: {draft: {prompt: Draft it.}}}
  plain: {agent: local://echo, system_prompt: Unused.}`);

browse(async (page) => {
  await visit(page, `workflow?path=${process.cwd()}/vars.yaml`);
  for (const name of ["amount", "payee", "reason"]) await page.getByLabel(name).fill(`the ${name}`);
  write("vars.yaml", withVars("payee", "reason", "zone"));
  await page.evaluate(() => dispatchEvent(new Event("focus")));
  await page.getByLabel("zone").waitFor();
  const typed = await page.locator("textarea").evaluateAll((fields) => fields.map(({ name, value }) => [name, value]));
  assert.deepEqual(typed, [["var.payee", "the payee"], ["var.reason", "the reason"], ["var.zone", ""]]);

  write("rows.csv", "a\n1");
  write("typed.yaml", `name: typed
inputs: {rows: table, lang: {default: en, enum: [en, fr]}, loud: {type: boolean, default: false}, most: {type: number, required: false}}
nodes: {a: {agent: "shell://", command: cat, stdin: ["\${user.rows}", "\${user.lang}", "\${user.loud}", "\${user.most}"]}}`);
  await visit(page, `workflow?path=${process.cwd()}/typed.yaml`);
  await page.locator("[name='var.rows']").fill("rows.csv");
  await page.locator("[name='var.lang']").selectOption("fr");
  await page.getByRole("button", { name: "Start" }).click();
  await page.waitForURL(/run\?id=/);
  const { output } = await binex("attach", new URL(page.url()).searchParams.get("id"));
  assert.deepEqual(JSON.parse(output.a), [[{ a: "1" }], "fr", false, null]);

  const prompts = [];
  await model((system) => {
    prompts.push(system);
    return ["A reply."];
  });
  await binex("run", "w.yaml");
  const { run_id: run } = await binex("run", "w.yaml");
  const openForm = async (run, node) => {
    await visit(page, `run?id=${run}&node=${node}`);
    await page.getByText("Replay", { exact: true }).click();
  };
  const shown = () => page.getByLabel("System prompt").inputValue();
  const replay = async () => {
    prompts.length = 0;
    await page.getByRole("button", { name: "Replay and compare" }).click();
    await page.locator("#comparison, output:not(:empty)").waitFor();
    assert.deepEqual(await page.locator("output").allTextContents(), []);
    const { run_id: replayed, status } = await binex("wait", new URL(page.url()).searchParams.get("b"));
    assert.equal(status, "completed");
    return replayed;
  };

  await openForm(run, "plain");
  assert.equal(await page.locator("#Replay").locator("[name=model], [name=prompt]").count(), 0);

  // An untouched form for an unchanged file changes nothing, so a later edit still counts.
  await openForm(run, "reads");
  assert.equal(await shown(), "Judge: ${first.result}");
  const untouched = await replay();
  assert.deepEqual(prompts, ["Judge: A reply."]);
  edit("w.yaml", "Judge:", "Weigh:");
  await binex("replay", untouched, "--changed");
  assert(prompts.includes("Weigh: A reply."), prompts.join("\n"));
  edit("w.yaml", "Weigh:", "Judge:");

  for (const [node, expected, file, old, fresh] of [
    ["first", "Be brief.", "w.yaml", "gpt-4o-mini, system_prompt: Be brief.", "gpt-4o, system_prompt: Be long."],
    ["filed", "From a file.", "prompt.md", "From a file.", "Edited."],
    ["bare", "", "w.yaml", "bare: {", "bare: {system_prompt: Added., "],
    ["cached", "Cached.", "w.yaml", "Cached.", "Edited."],
    ["team.draft", "Shared.", "w.yaml", "Draft it.", "Edited."],
  ]) {
    edit(file, old, fresh);
    await openForm(run, node);
    const prompt = await shown();
    assert.equal(prompt.split("\n")[0], expected);
    const record = await binex("trace", "node", await replay(), node);
    assert.equal(record.agent_id, "llm://gpt-4o-mini");
    // With no system prompt, the first message is the user's. The cache answers only for the very same prompt.
    assert.deepEqual(prompts, node === "cached" ? [] : [prompt || "There is no further input."], node);
    edit(file, fresh, old);
  }

  await openForm(run, "first");
  await page.getByLabel("System prompt").fill("Be kind.");
  await openForm(await replay(), "first");
  assert.equal(await shown(), "Be kind.");
  await replay();
  assert.deepEqual(prompts, ["Be kind."]);
});
