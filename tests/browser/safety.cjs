// Users' text stays text, and a page on another port can neither act nor read.
const assert = require("node:assert");
const { binex, browse, model, serve, visit, write } = require("./driver.cjs");

const MARKUP = `<img class=smuggled src=x onerror=alert(1)><script class=smuggled>alert(1)</script>"'`;
write("steps.py", `from binex.artifacts.binary import make_binary_artifact
def fail(task, artifacts): print(task.node_id); raise ValueError(task.node_id)
def draw(task, artifacts):
    return make_binary_artifact(task.run_id, task.node_id, b'<svg xmlns="http://www.w3.org/2000/svg" class="smuggled" onload="alert(1)"/>', "image/svg+xml")`);
write("w.json", JSON.stringify({
  name: MARKUP,
  nodes: {
    [MARKUP]: { agent: "local://steps.fail" },
    talk: { agent: "llm://gpt-4o-mini", system_prompt: MARKUP },
    draw: { agent: "local://steps.draw" },
    ask: { agent: "human://approve", system_prompt: MARKUP, depends_on: ["talk"] },
  },
}));

browse(async (page) => {
  const seen = [];
  const other = await serve((request, response) => {
    seen.push(request);
    response.setHeader("content-type", "text/html").end("<p>Another program");
  });
  await model(() => [`${MARKUP}\n\n![x](${other}/picture) <img src="${other}/tag"> [link](${other}/link) [run](javascript:alert(1))\n\n|a|\n|:-:|\n|b|`]);
  page.on("dialog", () => assert.fail("a script ran"));
  const { run_id: run, questions } = await binex("run", "w.json");
  const svg = (await binex("trace", "node", run, "draw")).outputs[0].id;
  const nodes = [MARKUP, "draw", "ask", "talk"].map((node) => `run?id=${run}&node=${encodeURIComponent(node)}`);
  for (const address of [`content?id=${svg}`, "runs", "workflows", `workflow?path=${process.cwd()}/w.json`, "costs", ...nodes]) {
    const reply = await visit(page, address);
    assert.match(reply.headers()["content-security-policy"], /^default-src 'none'; script-src 'self';/);
    assert.match(await page.locator("body").innerText(), /smuggled/, address);
    assert.equal(await page.locator(".smuggled, a[href^=javascript]").count(), 0, address);
  }
  assert.equal(seen.length, 0);

  const folder = new URL(".", page.url());
  const [cookie] = await page.context().cookies();
  await page.getByRole("link", { name: "link" }).click();
  await page.waitForURL(`${other}/link`);
  // The browser may already have asked for that page's icon, with the page itself as the referrer.
  assert(seen.every(({ headers }) => !headers.cookie && [undefined, `${other}/link`].includes(headers.referer)));
  // Even a page that has learnt the folder's name gets nothing.
  const stranger = await page.context().newPage();
  await stranger.goto(other);
  const form = { run, question: questions[0].id, decision: "yes" };
  const outcomes = await stranger.evaluate(async ([folder, form]) => {
    const tried = (page, options) => fetch(folder + page, { credentials: "include", ...options }).then(() => "got", () => "refused");
    return [await tried("runs"), await tried("runs", { mode: "no-cors" }), await tried("answer", { method: "POST", mode: "no-cors", body: new URLSearchParams(form) })];
  }, [folder.href, form]);
  assert.deepEqual(outcomes, ["refused", "refused", "refused"]);

  const status = async (address, headers, body) => (await fetch(new URL(address, folder), { method: body ? "POST" : "GET", headers, body, redirect: "manual" })).status;
  const signed = { cookie: `${cookie.name}=${cookie.value}` };
  const link = (await binex("ui", "--no-browser")).url;
  assert.deepEqual(
    [await status("runs", signed), await status("runs"), await status("/v1/runs", signed), await status("answer", signed, new URLSearchParams(form)), await status(link), await status(link)],
    [200, 401, 401, 403, 303, 401],
  );
  assert.equal((await binex("status", run)).status, "waiting");
});
