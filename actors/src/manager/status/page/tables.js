// The tables of keys, of webhooks and of actors.

/** @import { Child } from "./dom.js" */
/** @import { Actor, Incident, KeyState, Snapshot } from "./snapshot.d.ts" */
/** @import { State } from "./words.js" */
import { byId, html, render } from "./dom.js";
import {
  badge,
  certificatesState,
  controllerState,
  counted,
  duration,
  electorState,
  informerState,
  number,
  serverState,
  whoKnows,
} from "./words.js";

/** @typedef {{ key: string, cells: Child[][] }} Row */
/** @typedef {{ actor: Actor, role: string, state: State, lastError?: Incident | null, lastReconcilePanic?: Incident | null }} Member */

const TONES = /** @type {const} */ ({
  failing: "bad",
  terminal: "bad",
  waiting: "warn",
  paused: "idle",
});

/** @type {Record<string, string>} */
const LAST_ERRORS = { elector: "lost touch", webhooks: "began" };

/** @type {(headings: string[], rows: Row[]) => Element} */
function table(headings, rows) {
  const row = (/** @type {Row} */ { key, cells }) =>
    html(
      "tr",
      { "data-key": key },
      ...cells.map((cell, at) => html("td", { "data-label": headings[at] ?? "" }, ...cell)),
    );
  const head = html("tr", {}, ...headings.map((heading) => html("th", { scope: "col" }, heading)));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ...rows.map(row)));
}

/** @param {string} text */
const note = (text) => html("p", { class: "quiet" }, text);

/**
 * @param {Snapshot} snapshot
 * @param {number} searched How many keys the search has looked at.
 */
export function drawKeys(snapshot, searched = snapshot.keysTotal) {
  const { keys, keysMatching, keysTotal, election, now, traceUrl } = snapshot;
  const matching = keysMatching < keysTotal ? `${number(keysMatching)} of ` : "";
  const cut = keys.length < keysMatching ? `; the first ${keys.length} are shown` : "";
  const partly = searched < keysTotal ? `; only the ${searched} last received were searched` : "";
  render(byId("count"), keysTotal > 0 && `${matching}${counted(keysTotal, "key")}${cut}${partly}`);

  const rows = keys.map((key) => ({
    key: `${key.controller} ${key.key}`,
    cells: [
      [html("code", {}, key.key), note(key.controller)],
      [
        badge({ label: key.contested ? "contested" : key.state, tone: TONES[key.state] }),
        note(`for ${duration(now - key.since)}`),
      ],
      reasons(key),
      [key.attempts > 0 && number(key.attempts)],
      [nextRun(key, now)],
      [trace(key, traceUrl)],
    ],
  }));
  const none = keysTotal > 0 ? "No key matches the search" : "No key is failing or waiting";
  const nothing = `${whoKnows(election) ?? none}.`;
  render(
    byId("keys"),
    rows.length > 0
      ? table(["Key", "State", "Why", "Attempts", "Next run", "Trace"], rows)
      : html("p", { class: "empty quiet" }, nothing),
  );
}

/** @type {(key: KeyState) => Child[]} */
const reasons = ({ state, error, waitingFor }) => [
  error !== null && html("p", { class: "message" }, error),
  waitingFor !== null &&
    html("p", { class: "message" }, html("span", { class: "quiet" }, "Waits for "), waitingFor),
  state === "paused" && note("Annotated troupe.dev/paused"),
];

/** @type {(key: KeyState, now: number) => string} */
function nextRun({ nextRun: at }, now) {
  if (at === null) return "on a change";
  return at - now < 500 ? "now" : `in ${duration(at - now)}`;
}

/** @type {(key: KeyState, template: string | null) => Child} */
function trace({ key, traceId }, template) {
  if (traceId === null) return null;
  if (!template || !/^https?:\/\//i.test(template)) return html("code", { class: "id" }, traceId);
  const link = {
    href: template.replaceAll("{id}", encodeURIComponent(traceId)),
    target: "_blank",
    rel: "noreferrer",
    "aria-label": `Trace ${traceId.slice(0, 7)} of ${key}`,
  };
  return html("a", link, html("code", {}, traceId.slice(0, 7)));
}

/** @param {Snapshot} snapshot */
export function drawWebhooks({ webhooks, now }) {
  byId("webhooks-panel").hidden = !webhooks;
  if (!webhooks) return;
  const expires = webhooks.certificateExpires;
  const state =
    expires !== null && expires > now ? `expires in ${duration(expires - now)}` : "has expired";
  render(byId("certificate"), expires === null ? "No certificate yet" : `The certificate ${state}`);
  const rows = webhooks.hooks.map(({ name, inFlight, calls, denials, failures, lastFailure }) => ({
    key: name,
    cells: [
      [html("code", {}, name)],
      ...[inFlight, calls, denials, failures].map((count) => [number(count)]),
      lastFailure
        ? [
            html("p", { class: "message" }, lastFailure.message),
            note(`${duration(now - lastFailure.at)} ago`),
          ]
        : [],
    ],
  }));
  render(
    byId("webhooks"),
    table(["Webhook", "Under way", "Calls", "Denied", "Failed", "Last failure"], rows),
  );
}

/** @type {(snapshot: Snapshot) => Member[]} */
export const members = ({ election, controllers, informers, webhooks }) => [
  ...(election
    ? [
        {
          actor: election.actor,
          role: "elector",
          state: electorState(election),
          lastError: election.error,
        },
      ]
    : []),
  ...controllers.map((one) => ({
    actor: one.actor,
    role: "controller",
    state: controllerState(one),
    lastReconcilePanic: one.lastReconcilePanic,
  })),
  ...(webhooks
    ? [
        { actor: webhooks.server, role: "webhooks", state: serverState(webhooks) },
        {
          actor: webhooks.certificates,
          role: "webhooks",
          state: certificatesState(webhooks),
          lastError: webhooks.error,
        },
      ]
    : []),
  ...informers.flatMap((one) =>
    one.actors.map((actor) => ({
      actor,
      role: "informer",
      state: informerState(one, [actor]),
      lastError: one.lastError,
    })),
  ),
];

/** @param {Snapshot} snapshot */
export function drawActors(snapshot) {
  /** @type {(what: string, incident: Incident | null | undefined) => Child[]} */
  const told = (what, incident) =>
    incident
      ? [
          html("p", { class: "message" }, incident.message),
          note(`${what} ${duration(snapshot.now - incident.at)} ago`),
        ]
      : [];
  const rows = members(snapshot).map(({ actor, role, state, lastError, lastReconcilePanic }) => ({
    key: `${role} ${actor.name}`,
    cells: [
      [html("code", {}, actor.name)],
      [role],
      [badge(state)],
      [number(actor.restarts)],
      [
        ...told("crashed", actor.lastCrash),
        ...told("a reconcile panicked", lastReconcilePanic),
        ...told(LAST_ERRORS[role] ?? "failed to read", lastError),
      ],
    ],
  }));
  render(
    byId("actors"),
    table(["Actor", "Role", "State", "Restarts", "Last panic or error"], rows),
  );
}
