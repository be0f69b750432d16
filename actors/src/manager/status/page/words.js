// Numbers, times and states as people read them.

/** @import { Actor, Controller, Election, Informer } from "./snapshot.d.ts" */
import { html } from "./dom.js";

/** @typedef {{ label: string, tone: "good" | "warn" | "bad" | "idle" }} State */

/** @param {number} value */
export const number = (value) => value.toLocaleString("en-US");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {(string | false | null)[]} parts */
export const listed = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** @param {number} ms */
export function latency(ms) {
  if (ms >= 10000) return duration(ms);
  if (ms >= 1000) return `${(ms / 1000).toFixed(1)} s`;
  return ms > 0 && ms < 1 ? "<1 ms" : `${Math.round(ms)} ms`;
}

/** @param {State} state */
export const badge = ({ label, tone }) => html("span", { class: `badge ${tone}` }, label);

/** @type {(actors: Actor[]) => State | null} */
function trouble(actors) {
  if (actors.some((actor) => actor.degraded)) return { label: "degraded", tone: "bad" };
  if (actors.some((actor) => !actor.running)) return { label: "restarting", tone: "bad" };
  return null;
}

const TONES = /** @type {const} */ ({
  synced: "good",
  unsynced: "warn",
  absent: "idle",
  working: "good",
  waiting: "warn",
  standby: "idle",
});

/** @type {(informer: Informer, actors?: Actor[]) => State} */
export const informerState = ({ state, actors: all }, actors = all) =>
  trouble(actors) ?? { label: state === "absent" ? "not served" : state, tone: TONES[state] };

/** @type {(controller: Controller) => State} */
export const controllerState = ({ state, actor }) =>
  trouble([actor]) ?? { label: state, tone: TONES[state] };

/** @type {(election: Election) => State} */
export const electorState = ({ leading, actor }) =>
  trouble([actor]) ??
  (leading ? { label: "leading", tone: "good" } : { label: "standby", tone: "idle" });
