// The README's pictures. A script stands in for the model. The second argument is the folder to write.
const { binex, browse, model, visit, write } = require("./driver.cjs");

write("brief.yaml", `name: research-brief
description: Plans, researches each question, writes, and asks before it publishes.
nodes:
  plan: {agent: llm://gpt-4o-mini, system_prompt: "List questions on \${user.topic}, as a JSON array."}
  research: {agent: llm://gpt-4o-mini, foreach: plan, item_key: $.id, max_parallel: 2, system_prompt: "Research: \${item.id}"}
  audience: {agent: llm://gpt-4o-mini, depends_on: plan, system_prompt: Describe the reader.}
  write: {agent: llm://gpt-4o, depends_on: [research, audience], system_prompt: Write a one-page brief.}
  review: {agent: human://approve, depends_on: write, system_prompt: "Publish this brief?"}
  publish: {agent: local://echo, depends_on: review, when: "\${review.decision} == approved"}`);
write("triage.yaml", `name: triage
nodes:
  classify: {agent: llm://gpt-4o-mini, system_prompt: Classify the report., output_schema: {type: object}}
  page: {agent: local://echo, depends_on: classify}`);

const REPLIES = {
  List: [250, JSON.stringify(["cost", "climate", "grid", "noise"].map((id) => ({ id })))],
  Research: [350, "Three findings, each with a source."],
  Describe: [500, "A homeowner who is about to replace a boiler."],
  Classify: [200, "It sounds serious."],
  Write: [600, `## Heat pumps, in brief

A heat pump moves heat **instead of making it**, so it gives about three units of warmth for each unit of power.

- **Cost:** dearer to install, and cheaper to run in a well-insulated home.
- **Climate:** modern units work far below freezing.
- **Noise:** about as loud as a refrigerator.`],
};

browse(async (page) => {
  await model(async function* (system) {
    const [wait, text] = REPLIES[system.match(/\w+/)[0]];
    await new Promise((resume) => setTimeout(resume, wait));
    yield system.includes("plainly") ? text.replace("dearer to install, and cheaper", "more to buy, but less").replace("far below freezing", "in hard frost") : text;
  });
  const brief = (...more) => binex("run", "brief.yaml", "--var", "topic=heat pumps", ...more);
  const [waiting, failed, done] = [await brief(), await binex("run", "triage.yaml"), await brief("--answer", "review=yes")];
  const replay = await binex("replay", done.run_id, "--only", "write", "--prompt", "Write a one-page brief, plainly.");
  const views = {
    run: `run?id=${done.run_id}&node=write`,
    compare: `compare?a=${done.run_id}&b=${replay.run_id}&node=write&only=1`,
    runs: "runs",
    waiting: `run?id=${waiting.run_id}`,
    failed: `run?id=${failed.run_id}`,
    workflow: `workflow?path=${process.cwd()}/brief.yaml`,
    costs: "costs",
  };
  for (const [name, address] of Object.entries(views)) {
    for (const [look, colorScheme, width] of [["light", "light", 1400], ["dark", "dark", 1400], ["phone", "light", 390]]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      await visit(page, address);
      await page.screenshot({ path: `${process.argv[3]}/${name}-${look}.png` });
    }
  }
});
