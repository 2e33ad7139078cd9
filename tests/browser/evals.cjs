// An offline evaluation cannot be blessed, and a price that is unknown is nowhere shown as zero.
const assert = require("node:assert");
const { binex, browse, model, submit, visit, write } = require("./driver.cjs");

write("w.yaml", "name: unpriced\nnodes: {a: {agent: llm://openai/acme-large}}");
write("priced.yaml", "name: priced\nnodes: {a: {agent: llm://gpt-4o}}");
write("suite.yaml", "name: smoke\nworkflow: w.yaml\ncases: [{id: one}]");

browse(async (page) => {
  await model(() => ["A reply."]);
  const online = await binex("eval", "run", "suite.yaml");
  await visit(page, `eval?id=${online.eval_id}`);
  await submit(page, () => page.getByRole("button", { name: "Bless" }).click());
  await page.locator("td .tag", { hasText: "baseline" }).waitFor();
  await visit(page, `eval?id=${(await binex("eval", "run", "suite.yaml", "--offline")).eval_id}`);
  await page.locator("h1 .tag", { hasText: "offline" }).waitFor();
  assert.equal(await page.getByRole("button", { name: "Bless" }).count(), 0);

  const [a, b] = [online.cases[0].run_id, (await binex("run", "w.yaml")).run_id];
  for (const address of [`run?id=${b}`, `runs?text=${b}`, `compare?a=${a}&b=${b}`, "costs", `eval?id=${online.eval_id}`]) {
    await visit(page, address);
    const text = await page.locator("main").innerText();
    assert(text.includes("unknown") && !text.includes("$"), `${address}: ${text}`);
  }
  await visit(page, "evals");
  assert.match(await page.locator("tbody tr").last().innerText(), /unknown/);
  await binex("run", "priced.yaml");
  await visit(page, "costs");
  assert.match(await page.locator("#spending h2").innerText(), /^\$0\.\d*[1-9]\d* \+ unknown in all$/);
});
