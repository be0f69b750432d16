// Numbers, times and states as people read them.

/** @import { Actor, Controller, Election, Informer, Webhooks } from "./snapshot.d.ts" */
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
export function electorState({ leading, error, actor }) {
  if (error) return trouble([actor]) ?? { label: "cut off", tone: "bad" };
  return (
    trouble([actor]) ?? { label: leading ? "leading" : "standby", tone: leading ? "good" : "idle" }
  );
}

/** @type {(webhooks: Webhooks) => State} */
export const serverState = ({ server, certificateExpires }) =>
  trouble([server]) ??
  (certificateExpires === null
    ? { label: "waiting", tone: "warn" }
    : { label: "serving", tone: "good" });

/** @type {(webhooks: Webhooks) => State} */
export const certificatesState = ({ certificates, error }) =>
  trouble([certificates]) ??
  (error ? { label: "failing", tone: "bad" } : { label: "working", tone: "good" });

/** An identity ends in a UUID, whose start tells replicas apart. @param {string} identity */
export const short = (identity) => identity.replace(/(_[0-9a-f]{8})-[0-9a-f-]{27}$/, "$1");

/** Whom to ask about keys, or null if this replica knows. @param {Election | null} election */
export function whoKnows(election) {
  if (!election || election.leading) return null;
  const { holder } = election;
  return holder
    ? `Only the leader, ${short(holder)}, knows`
    : "Only a leader knows, and none is in sight";
}
