// Four tiles that say whether anything needs a look.

/** @import { Snapshot } from "./snapshot.d.ts" */
import { byId, html, render } from "./dom.js";
import { members } from "./tables.js";
import { counted, duration, listed, number, short, whoKnows } from "./words.js";

/** @type {(title: string, tone: string, value: string, detail: string) => Element} */
const tile = (title, tone, value, detail) =>
  html(
    "div",
    { class: `panel tile ${tone}` },
    html("h2", { class: "quiet" }, title),
    html("strong", {}, value),
    html("p", { class: "quiet" }, detail),
  );

/** @param {Snapshot} snapshot */
export function drawSummary(snapshot) {
  const tiles = [leader, actors, keys, reconciles].map((draw) => draw(snapshot));
  render(byId("summary"), ...tiles);
}

/** @param {Snapshot} snapshot */
function leader({ election, now }) {
  if (!election) return tile("Leader", "good", "This replica", "Election is off");
  const { leading, holder, identity, lease, since, error } = election;
  if (error) {
    const detail = `The Lease has been out of reach for ${duration(now - error.at)}: ${error.message}`;
    return tile("Leader", "bad", leading ? "This replica, for now" : "Not known", detail);
  }
  const time = duration(now - since);
  if (leading) {
    return tile("Leader", "good", "This replica", `${short(identity)}, for ${time}`);
  }
  return holder && holder !== identity
    ? tile("Leader", "idle", "Another replica", `${short(holder)} holds ${lease}`)
    : tile("Leader", "warn", "Not known", `Nobody was seen to hold ${lease}`);
}

/** @param {Snapshot} snapshot */
function actors(snapshot) {
  const all = members(snapshot);
  const restarts = all.reduce((sum, { actor }) => sum + actor.restarts, 0);
  const detail = listed(counted(all.length, "actor"), counted(restarts, "restart"));
  const worst = ["bad", "warn"]
    .map((tone) => all.find(({ state }) => state.tone === tone))
    .find(Boolean)?.state;
  if (!worst) return tile("Actors", "good", "All running", detail);
  const count = all.filter(({ state }) => state.label === worst.label).length;
  return tile("Actors", worst.tone, `${number(count)} ${worst.label}`, detail);
}

/** @param {Snapshot} snapshot */
function keys({ keysTotal, controllers, election }) {
  const other = whoKnows(election);
  if (other) return tile("Failing or waiting", "idle", "Not known here", other);
  const stalled = controllers.filter(({ state }) => state === "waiting").length;
  if (stalled > 0 && keysTotal === 0) {
    return tile(
      "Failing or waiting",
      "warn",
      "Not known",
      `No cache for ${counted(stalled, "controller")}`,
    );
  }
  const ready = controllers.reduce((sum, { fresh, backlog }) => sum + fresh + backlog, 0);
  const value = keysTotal > 0 ? counted(keysTotal, "key") : "None";
  const detail = `${counted(ready, "key")} ready to run`;
  return tile("Failing or waiting", keysTotal > 0 ? "warn" : "good", value, detail);
}

/** @param {Snapshot} snapshot */
function reconciles({ controllers, election, now }) {
  const samples = controllers
    .flatMap(({ history }) => history)
    .filter(({ at }) => now - at < 60000);
  const count = samples.reduce((sum, sample) => sum + sample.reconciles, 0);
  const errors = samples.reduce((sum, sample) => sum + sample.errors, 0);
  const calm = whoKnows(election) ? "idle" : "good";
  const tone = errors > 0 ? "warn" : calm;
  return tile("Last minute", tone, counted(count, "reconcile"), `${number(errors)} failed`);
}
