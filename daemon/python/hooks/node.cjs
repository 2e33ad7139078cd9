// Node.js loads this at its start in a recorded program. It sends calls to models to the recorder, whatever address the
// code names. `_binex_recorder/clients.py` describes the exchange, and `children.py` the variables.
"use strict";

const CALL = /(\/chat\/completions|\/responses|\/messages|:(streamG|g)enerateContent|:(streamR|r)awPredict)$/;
const EMBEDDING = /(\/embeddings|:embedContent|:batchEmbedContents)$/;
const MEMBER_OF_A_CALL = /"(model|messages|contents|prompt|previous_response_id)"/;
const MAKE_IT_YOURSELF = 599;

const recorder = process.env.BINEX_RECORDER;
const replaced = Object.entries(JSON.parse(process.env.BINEX_REPLACED || "{}"));

function clock() {
  const now = new Date();
  return new Date(now - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

// Node.js sends requests in the order of the code, so equal ones are told apart by their count.
const counts = new Map();
function laneOf(body) {
  const key = require("node:crypto").createHash("sha1").update(body).digest("base64");
  counts.set(key, (counts.get(key) ?? 0) + 1);
  return `.${counts.get(key)}`;
}

function without(headers, ...names) {
  const kept = new Headers(headers);
  for (const name of ["content-length", "host", "transfer-encoding", "connection", ...names]) kept.delete(name);
  return kept;
}

function hookFetch() {
  const send = globalThis.fetch;
  globalThis.fetch = async function fetch(input, options) {
    const address = String(input?.url ?? input);
    const method = options?.method ?? input?.method ?? "GET";
    const path = address.split("?")[0];
    if (method.toUpperCase() !== "POST" || !(CALL.test(path) || EMBEDDING.test(path))) return send(input, options);
    const request = new Request(input, options);
    const body = typeof options?.body === "string" ? options.body : Buffer.from(await request.arrayBuffer());
    const toProvider = (url, content) =>
      send(url, { ...options, method, headers: without(request.headers), body: content, signal: request.signal });
    if (!MEMBER_OF_A_CALL.test(body)) return toProvider(address, body);

    const toRecorder = (route, headers, content) =>
      send(`${recorder}/${route}`, { method, headers, body: content, signal: request.signal, redirect: "manual" });
    const headers = without(request.headers);
    headers.set("binex-url", address);
    headers.set("binex-lane", laneOf(body));
    headers.set("binex-clock", clock());
    if (options?.dispatcher) headers.set("binex-via", "dispatcher");
    const answer = await toRecorder("call", headers, EMBEDDING.test(path) ? "" : body);
    const ticket = answer.status === MAKE_IT_YOURSELF ? answer.headers.get("binex-own") : null;
    if (ticket === null) return answer;
    const changed = await answer.arrayBuffer();
    if (!ticket) return toProvider(address, body);

    let reply, content;
    try {
      reply = await toProvider(answer.headers.get("binex-url"), changed);
      content = await reply.arrayBuffer();
    } catch (error) {
      await send(`${recorder}/own/${ticket}`, { method, body: String(error.cause ?? error) }).catch(() => {});
      throw error;
    }
    const replyHeaders = without(reply.headers, "content-encoding", "keep-alive");
    replyHeaders.set("binex-status", reply.status);
    return toRecorder(`own/${ticket}`, replyHeaders, content);
  };
}

// For node-fetch and axios. The body is not known yet, so the recorder passes on whatever turns out to be no call.
function hookRequests() {
  const http = require("node:http");
  const sendPlain = http.request;
  for (const [module, protocol] of [[http, "http:"], [require("node:https"), "https:"]]) {
    const send = module.request;
    module.request = function request(...given) {
      const hasUrl = typeof given[0] === "string" || given[0] instanceof URL;
      const own = given.slice(hasUrl ? 1 : 0).find((argument) => typeof argument === "object");
      const options = { ...(hasUrl && require("node:url").urlToHttpOptions(new URL(given[0]))), ...own };
      const agent = { ...options.agent, ...options.agent?.options, ...options };
      const hasOwnWay = ["proxy", "ca", "cert", "pfx", "socketPath", "auth"].some((name) => agent[name]);
      const isCall = options.method?.toUpperCase() === "POST" && /^\//.test(options.path) && CALL.test(options.path.split("?")[0]);
      if (!isCall || hasOwnWay || agent.rejectUnauthorized === false) return send.apply(this, given);
      const url = `${protocol}//${options.hostname ?? options.host}${options.port ? `:${options.port}` : ""}${options.path}`;
      const headers = { ...options.headers, "binex-url": url, "binex-via": "recorder-only", "binex-clock": clock() };
      const { signal, timeout } = options;
      const callback = given.find((argument) => typeof argument === "function");
      return sendPlain(`${recorder}/call`, { method: "POST", headers, signal, timeout }, callback);
    };
  }
}

function hookChildren() {
  const children = require("node:child_process");
  const diverted = (env) => {
    const mayDivert = env.BINEX_RECORDER && replaced.every(([name, { old }]) => (env[name] ?? null) === old);
    return mayDivert ? { ...env, ...Object.fromEntries(replaced.map(([name, values]) => [name, values.new])) } : env;
  };
  const spawn = children.ChildProcess.prototype.spawn;
  children.ChildProcess.prototype.spawn = function (options) {
    const pairs = (options?.envPairs ?? []).map((pair) => [pair.split("=", 1)[0], pair.slice(pair.indexOf("=") + 1)]);
    const envPairs = Object.entries(diverted(Object.fromEntries(pairs))).map((pair) => pair.join("="));
    return spawn.call(this, options?.envPairs ? { ...options, envPairs } : options);
  };
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    const run = children[name];
    children[name] = (command, ...rest) => {
      const words = rest.filter(Array.isArray);
      const options = rest.find((argument) => argument && !Array.isArray(argument));
      return run(command, ...words, { ...options, env: diverted(options?.env ?? process.env) });
    };
  }
}

if (recorder && !process.env.BINEX_RECORD && globalThis.fetch) {
  for (const [name, values] of replaced) {
    if (process.env[name] !== values.new) continue;
    if (values.old === null) delete process.env[name];
    else process.env[name] = values.old;
  }
  hookFetch();
  hookRequests();
  hookChildren();
  require("node:module").syncBuiltinESMExports();
}
