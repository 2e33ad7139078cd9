// Keeps the page current by fetching it again, and sends forms without losing what was typed.
"use strict";

const PAUSE_MS = 150;
const POLL_MS = 5000;
// Set in the browser, and not by the daemon.
const OWN_ATTRIBUTES = ["open", "inert", "aria-disabled"];
const streamed = new Map();
let source = null;
let isRefreshing = false;
let isStale = false;

// Changes only what differs, so that focus, scrolling, typed text and opened sections stay.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (OWN_ATTRIBUTES.includes(name) || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  if (old.matches("output, [data-kept]")) return;
  const idOf = (node) => node.getAttribute?.("id") ?? null;
  const named = new Map([...old.children].filter(idOf).map((child) => [idOf(child), child]));
  const wanted = new Set([...fresh.children].map(idOf));
  for (const [id, child] of named) if (!wanted.has(id)) child.remove();
  let place = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const match = idOf(child) ? named.get(idOf(child)) : place && !idOf(place) && place;
    if (match && match.nodeName === child.nodeName) {
      if (match === place) place = place.nextSibling;
      else old.insertBefore(match, place);
      morph(match, child);
    } else {
      old.insertBefore(child, place);
    }
  }
  while (place) {
    const next = place.nextSibling;
    place.remove();
    place = next;
  }
}

function show(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const main = page.querySelector("main");
  if (!main) return location.reload();
  holdingMovedControls(() => {
    morph(document.querySelector("main"), main);
    showStream();
  });
  if (document.body.dataset.live !== page.body.dataset.live) {
    document.body.dataset.live = page.body.dataset.live;
    listen();
  }
}

async function load() {
  const address = location.href;
  const html = await fetch(address).then((reply) => reply.text()).catch(() => null);
  if (html !== null && address === location.href) show(html);
}

async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isStale) {
    isStale = false;
    const started = performance.now();
    await load();
    // A page that is slow to make is fetched less often.
    await new Promise((resume) => setTimeout(resume, PAUSE_MS + 2 * (performance.now() - started)));
  }
  isRefreshing = false;
}

function showStream() {
  const box = document.getElementById("stream");
  if (!box) return;
  box.textContent = streamed.get(box.dataset.node) ?? "";
  box.scrollTop = box.scrollHeight;
}

// A browser has six connections for a host, so a tab out of sight gives its own up.
function listen() {
  source?.close();
  if (document.hidden) return;
  source = new EventSource(document.body.dataset.live);
  source.onopen = source.onerror = (event) =>
    holdingMovedControls(() => (document.getElementById("offline").hidden = event.type === "open"));
  source.onmessage = refresh;
  source.addEventListener("token", (event) => {
    const { node, text } = JSON.parse(event.data);
    streamed.set(node, (streamed.get(node) ?? "") + text);
    showStream();
  });
  source.addEventListener("ended", (event) => streamed.delete(JSON.parse(event.data)));
}

async function send(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  let complaint;
  form.inert = true;
  try {
    const reply = await fetch(form.getAttribute("action"), { method: "POST", body });
    if (reply.redirected) return location.assign(reply.url);
    complaint = await reply.text();
  } catch {
    complaint = "The daemon is not answering. Try again in a moment.";
  }
  holdingMovedControls(() => (form.querySelector("output").textContent = complaint));
  form.inert = false;
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches(".action")) return;
  event.preventDefault();
  send(event.target, event.submitter);
});
document.addEventListener("change", (event) => event.target.matches(".filters select") && event.target.form.submit());
// Choosing a node keeps the place on the page.
document.addEventListener("click", async (event) => {
  const link = event.target.closest(".graph a[href], a.row");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.getAttribute("href"));
  await load();
  document.querySelector(".node > header")?.scrollIntoView({ block: "nearest" });
});
document.addEventListener("visibilitychange", listen);
window.addEventListener("popstate", refresh);
// A page that Back brings out of the browser's cache is out of date, and the form that left it is still inert.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());
window.addEventListener("focus", refresh);
if (document.querySelector("[data-polls]")) setInterval(() => document.hidden || refresh(), POLL_MS);

const chosen = document.querySelector(".graph [aria-current]");
if (chosen) {
  const [canvas, box] = [chosen.closest(".canvas"), chosen.getBoundingClientRect()];
  const frame = canvas.getBoundingClientRect();
  canvas.scrollBy(Math.max(0, box.right - frame.right + 60), Math.max(0, box.bottom - frame.bottom + 60));
}
listen();
