// One gesture does one thing, whatever moves under the pointer meanwhile.
const assert = require("node:assert");
const { setTimeout: pause } = require("node:timers/promises");
const { binex, browse, submit, visit, write } = require("./driver.cjs");

write("two.yaml", "name: two\nnodes: {a: {agent: human://approve}, b: {agent: human://approve}}");
write("asks.yaml", "name: asks\nnodes: {ask: {agent: human://input}}");

browse(async (page) => {
  const button = (name) => page.getByRole("button", { name, exact: true }).first();
  const status = (name) => page.locator(`h1 [data-status=${name}]`).waitFor();
  const posts = [];
  page.on("request", (request) => request.method() === "POST" && posts.push(request.url().split("/").pop()));
  const open = async (file) => {
    const { run_id: run } = await binex("run", file);
    await visit(page, `run?id=${run}`);
    posts.length = 0;
    return run;
  };
  const aimAt = async (name) => {
    await button(name).click({ trial: true });
    await button(name).hover();
  };
  const click = async (clickCount) => {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
  };
  // Nothing shows that a click was ignored, so this gives a request that it made the time to be seen.
  const sent = async () => {
    await pause(300);
    return posts.splice(0);
  };
  // The second click comes at once, as part of a slow double click, or on its own when the next page is there.
  const gestures = [
    async () => {
      await submit(page, async () => {
        await click(1);
        await click(2);
      });
    },
    async () => {
      await submit(page, () => click(1));
      await page.locator("[aria-disabled]").waitFor({ state: "detached" });
      await click(2);
    },
    async () => {
      await submit(page, () => click(1));
      await click(1);
    },
  ];

  for (const gesture of gestures) {
    const run = await open("two.yaml");
    await aimAt("Approve");
    await gesture();
    assert.deepEqual(await sent(), ["answer"]);
    assert.deepEqual((await binex("status", run)).questions.map(({ node }) => node), ["b"]);
    await submit(page, () => button("Approve").click());
    await status("completed");

    const cancelled = await open("asks.yaml");
    await aimAt("Cancel run");
    await gesture();
    assert.deepEqual(await sent(), ["cancel"]);
    await status("cancelled");
    await aimAt("Resume");
    await gesture();
    assert.deepEqual(await sent(), ["resume"]);
    await status("waiting");

    const { resumed_by: successor } = await binex("status", cancelled);
    await page.goBack();
    await page.locator(".facts div", { hasText: "Resumed as" }).getByRole("link", { name: successor }).waitFor();
    assert.equal(await button("Resume").count(), 0);
  }
  assert.equal((await binex("runs")).length, 3 * gestures.length);

  // Someone else answers the first question just before the click, and the second takes its place.
  const run = await open("two.yaml");
  await aimAt("Approve");
  await Promise.all([page.waitForFunction(() => document.querySelectorAll("#notices section").length === 1), binex("answer", run, "a", "yes")]);
  await click(1);
  assert.deepEqual(await sent(), []);
  assert.equal((await binex("status", run)).status, "waiting");
});
