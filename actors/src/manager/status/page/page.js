// Asks the manager for a snapshot every second, and draws it.

/** @import { Snapshot } from "./snapshot.d.ts" */
import { byId, render } from "./dom.js";
import { followSearch, matches, query } from "./search.js";
import { drawSummary } from "./summary.js";
import { drawActors, drawKeys, drawWebhooks } from "./tables.js";
import { drawTree } from "./tree.js";
import { duration, listed } from "./words.js";

const POLL_MS = 1000;
const PATIENCE_MS = 4000;
const TYPING_MS = 150;

let timer = 0;
/** Counts requests, so that the answer to an earlier search is never drawn over a later one. */
let asked = 0;
/** @type {{ snapshot: Snapshot, at: Date } | undefined} */
let lastAnswer;
let isLive = false;

/** @param {number} delay */
function refreshIn(delay) {
  clearTimeout(timer);
  asked += 1;
  if (!document.hidden) timer = setTimeout(refresh, delay, asked);
}

/** @param {number} request */
async function refresh(request) {
  const answer = await ask().catch(explain);
  if (request !== asked) return;
  refreshIn(POLL_MS);
  if (typeof answer === "string") showOutage(answer);
  else show(answer);
}

/** @returns {Promise<Snapshot | string>} The snapshot, or why there is none. */
async function ask() {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(`status.json${query()}`, { cache: "no-store", signal });
  return response.ok ? response.json() : `HTTP status ${response.status}`;
}

/** @param {unknown} error */
function explain(error) {
  if (error instanceof SyntaxError) return "the reply is not JSON";
  const timedOut = error instanceof DOMException && error.name === "TimeoutError";
  return timedOut ? `no reply in ${duration(PATIENCE_MS)}` : "the connection failed";
}

/** @param {Snapshot} snapshot */
function show(snapshot) {
  const { program, version, now, started, keysTotal } = snapshot;
  const isFirst = !lastAnswer;
  lastAnswer = { snapshot, at: new Date() };
  document.title = `${keysTotal > 0 ? `(${keysTotal}) ` : ""}${program} status`;
  render(byId("program"), program);
  render(byId("about"), listed(version, `up ${duration(now - started)}`));
  setLive(true);
  byId("main").hidden = false;
  for (const draw of [drawSummary, drawTree, drawKeys, drawWebhooks, drawActors]) draw(snapshot);
  // The browser could not scroll to a section that was still hidden.
  const wanted = document.getElementById(location.hash.slice(1) || (query() && "keys-title"));
  if (isFirst) wanted?.scrollIntoView();
}

/** Searches what the manager last sent. */
function searchOffline() {
  if (isLive || !lastAnswer) return;
  const { snapshot } = lastAnswer;
  const keys = snapshot.keys.filter(matches);
  drawKeys({ ...snapshot, keys, keysMatching: keys.length }, snapshot.keys.length);
}

/** @param {string} cause */
function showOutage(cause) {
  const age = lastAnswer ? ` This is its state at ${lastAnswer.at.toLocaleTimeString()}.` : "";
  document.title = "Not answering";
  render(byId("outage"), `The manager is not answering: ${cause}.${age} Still trying.`);
  setLive(false);
  searchOffline();
}

/** @param {boolean} live */
function setLive(live) {
  isLive = live;
  render(byId("connection"), live ? "Live" : "Not answering");
  byId("connection").className = `badge ${live ? "good" : "bad"}`;
  byId("outage").hidden = live;
  byId("main").classList.toggle("stale", !live);
}

followSearch(() => {
  searchOffline();
  refreshIn(TYPING_MS);
});
document.addEventListener("visibilitychange", () => refreshIn(0));
void refresh(asked);
