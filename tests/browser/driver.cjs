// What the browser's tests, the screenshots and the benchmark share. The first argument is the `binex` program.
const { execFile, execSync } = require("node:child_process");
const fs = require("node:fs");
const http = require("node:http");
const { chromium } = require("playwright-core");

/** The JSON of a command, whatever its exit code. */
function binex(...words) {
  return new Promise((resolve) => {
    const options = { maxBuffer: 1 << 28 };
    execFile(process.argv[2], [...words, "--json"], options, (_, stdout) => resolve(JSON.parse(stdout))).stdin.end();
  });
}

async function serve(handle) {
  const server = http.createServer(async (request, response) => {
    let body = "";
    for await (const chunk of request) body += chunk;
    handle(request, response, body);
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  return `http://127.0.0.1:${server.address().port}`;
}

/** Serves the project's models. `reply` yields the pieces of the text. */
async function model(reply) {
  const url = await serve(async (_, response, body) => {
    const { messages, stream } = JSON.parse(body);
    const send = (event) => response.write(`data: ${JSON.stringify(event)}\n\n`);
    let content = "";
    response.setHeader("content-type", stream ? "text/event-stream" : "application/json");
    for await (const piece of reply(messages[0].content, messages.at(-1).content)) {
      content += piece;
      if (stream) send({ choices: [{ delta: { content: piece } }] });
    }
    const usage = { prompt_tokens: 4 * body.length, completion_tokens: 2 * content.length };
    const whole = { choices: [{ [stream ? "delta" : "message"]: stream ? {} : { content }, finish_reason: "stop" }], usage };
    if (stream) send(whole);
    response.end(stream ? "data: [DONE]\n\n" : JSON.stringify(whole));
  });
  fs.writeFileSync(".env", `OPENAI_BASE_URL=${url}\n`);
}

/** Runs a script on a page that is signed in. Any error in the browser's console fails it. */
async function browse(script, options = {}) {
  const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
  try {
    const [page, errors] = [await (await browser.newContext(options)).newPage(), []];
    // A browser asks for an icon by itself when it shows plain text.
    const isOurs = (message) => message.type() === "error" && !message.location().url.endsWith("/favicon.ico");
    page.on("console", (message) => isOurs(message) && errors.push(message.text()));
    page.on("pageerror", (error) => errors.push(error.message));
    await page.goto((await binex("ui", "--no-browser")).url);
    await script(page, errors);
    if (errors.length) throw new Error(`the console has: ${errors.join("\n")}`);
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  }
  await browser.close();
  process.exit();
}

const visit = (page, address) => page.goto(new URL(address, page.url()).href);

/**
 * Sends a form by `gesture`, and waits for the page that its reply leads to. A live update can show the form's effect
 * before that page comes, and whatever a test did in between would be cut off by it.
 */
const submit = (page, gesture) => Promise.all([page.waitForEvent("load"), gesture()]);

module.exports = { binex, browse, model, serve, submit, visit, write: fs.writeFileSync };
