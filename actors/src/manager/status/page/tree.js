// The supervisor and its children as a picture, with a wire from each informer to its controllers.

/** @import { Actor, Controller, Election, Informer, Snapshot } from "./snapshot.d.ts" */
import { charts, span } from "./charts.js";
import { byId, html, render, svg } from "./dom.js";
import {
  badge,
  controllerState,
  counted,
  duration,
  electorState,
  informerState,
  listed,
  number,
} from "./words.js";

/** How long a wire keeps moving after an event. */
const AFTERGLOW_MS = 3000;

const tree = byId("tree");
/** Each informer's count of events, and when it last rose. @type {Map<string, { events: number, rose: number }>} */
let activity = new Map();
/** @type {Snapshot | undefined} */
let shown;

/** An informer's name among those that wake a controller. @param {Informer} informer */
const qualified = ({ resource, cluster }) => (cluster ? `${resource} on ${cluster}` : resource);

/** @param {Snapshot} snapshot */
export function drawTree(snapshot) {
  const { now, election, informers, controllers } = snapshot;
  shown = snapshot;
  activity = new Map(
    informers.map((informer) => {
      const [resource, events] = [qualified(informer), informer.events];
      const before = activity.get(resource) ?? { events, rose: 0 };
      return [resource, { events, rose: events > before.events ? now : before.rose }];
    }),
  );

  const period = duration(span(controllers[0]?.history ?? []));
  render(
    byId("nodes"),
    html(
      "div",
      { class: "top" },
      html("div", { class: "node supervisor", "data-key": "supervisor" }, "Supervisor"),
      election && electorNode(election, now),
    ),
    column(
      "Informers",
      "",
      nearTheirControllers(snapshot).map((one) => informerNode(one, now)),
    ),
    column(
      "Controllers",
      `last ${period}`,
      controllers.map((one) => controllerNode(one, now)),
    ),
  );
  drawWires();
}

/** Orders informers by where their wires end, so that few wires cross. @param {Snapshot} snapshot */
function nearTheirControllers({ informers, controllers }) {
  const place = (/** @type {Informer} */ informer) => {
    const resource = qualified(informer);
    const ends = controllers.flatMap(({ wokenBy, reads }, at) =>
      wokenBy.includes(resource) || reads.includes(resource) ? [at] : [],
    );
    return ends.reduce((sum, at) => sum + at / ends.length, 0);
  };
  return informers.toSorted((a, b) => place(a) - place(b));
}

/** @type {(title: string, note: string, nodes: Element[]) => Element} */
const column = (title, note, nodes) =>
  html(
    "div",
    { class: "column", "data-key": title },
    html("h3", {}, title, html("span", { class: "quiet" }, note)),
    html("ul", {}, ...nodes),
  );

/** @type {(election: Election, now: number) => Element} */
function electorNode(election, now) {
  const state = electorState(election);
  return html(
    "div",
    { class: `node ${state.tone}`, "data-key": "elector" },
    html("div", { class: "title" }, html("strong", {}, "Elector"), badge(state)),
    mishaps([election.actor], now),
  );
}

/** @type {(informer: Informer, now: number) => Element} */
function informerNode(informer, now) {
  const { resource, cluster, objects, unreadable, events, actors } = informer;
  const state = informerState(informer);
  const [plural = resource] = resource.split(".");
  return html(
    "li",
    {
      class: `node ${state.tone}`,
      "data-key": `informer ${qualified(informer)}`,
      tabindex: 0,
      title: qualified(informer),
    },
    html(
      "div",
      { class: "title" },
      html("strong", {}, plural),
      state.tone === "good"
        ? html(
            "span",
            { class: "quiet" },
            listed(counted(objects, "object"), counted(events, "event")),
          )
        : badge(state),
    ),
    cluster !== undefined && html("p", { class: "quiet" }, `on ${cluster}`),
    unreadable > 0 && html("p", { class: "alarm" }, `${number(unreadable)} unreadable`),
    mishaps(actors, now),
  );
}

/** @type {(controller: Controller, now: number) => Element} */
function controllerNode(controller, now) {
  const { name, kind, fresh, backlog, delayed, running, workers, waitingFor } = controller;
  const [state, panic] = [controllerState(controller), controller.lastReconcilePanic];
  const load = listed(
    `${number(running)} of ${counted(workers, "worker")} busy`,
    `${number(fresh + backlog)} ready${backlog > 0 ? ` (${number(backlog)} backlog)` : ""}`,
    `${number(delayed)} delayed`,
    counted(controller.reconciles, "reconcile"),
    controller.errors > 0 && counted(controller.errors, "error"),
    controller.overflows > 0 && counted(controller.overflows, "inbox overflow"),
  );
  return html(
    "li",
    { class: `node ${state.tone}`, "data-key": `controller ${name}`, tabindex: 0 },
    html(
      "div",
      { class: "title" },
      html("strong", {}, name),
      html("span", { class: "quiet kind" }, kind),
      badge(state),
    ),
    html("p", { class: "quiet" }, waitingFor ? `Waits for the cache of ${waitingFor}` : load),
    html("p", { class: "unseen" }, `Woken by ${controller.wokenBy.join(", ")}`),
    mishaps([controller.actor], now),
    panic &&
      html(
        "p",
        { class: "alarm" },
        `a reconcile panicked ${duration(now - panic.at)} ago: ${panic.message}`,
      ),
    charts(controller.history),
  );
}

/** @type {(actors: Actor[], now: number) => Element | null} */
function mishaps(actors, now) {
  const restarts = actors.reduce((sum, actor) => sum + actor.restarts, 0);
  const [crash] = actors.flatMap((actor) => actor.lastCrash ?? []).sort((a, b) => b.at - a.at);
  const text = listed(
    restarts > 0 && counted(restarts, "restart"),
    crash ? `crashed ${duration(now - crash.at)} ago: ${crash.message}` : null,
  );
  return text ? html("p", { class: "alarm" }, text) : null;
}

function drawWires() {
  if (!shown) return;
  const { now, controllers } = shown;
  const origin = tree.getBoundingClientRect();
  const boxes = new Map(
    [...tree.querySelectorAll("#nodes [data-key]")].map((node) => {
      const { x, y, width, height } = node.getBoundingClientRect();
      const box = new DOMRect(x - origin.x, y - origin.y, width, height);
      return [node.getAttribute("data-key"), box];
    }),
  );
  const pointed = tree.querySelector("li:hover") ?? tree.querySelector("li:focus-visible");
  const chosen = pointed?.getAttribute("data-key");

  const wires = controllers.flatMap(({ name, wokenBy, reads }) =>
    [...new Set([...reads, ...wokenBy])].map((resource) => {
      const ends = [`informer ${resource}`, `controller ${name}`];
      const [from, to] = ends.map((end) => boxes.get(end));
      if (!from || !to) return null;
      const isFlowing = now - (activity.get(resource)?.rose ?? 0) < AFTERGLOW_MS;
      const kind = wokenBy.includes(resource) ? `wakes${isFlowing ? " flowing" : ""}` : "reads";
      const focus = chosen ? (ends.includes(chosen) ? "chosen" : "faded") : "";
      const d = curve(from, to);
      return svg(
        "g",
        { class: `${kind} ${focus}`, "data-key": ends.join(" ") },
        svg("path", { d }),
        svg("path", { d, class: "events" }),
      );
    }),
  );
  render(byId("wires"), svg("path", { class: "supervises", d: branches(boxes) }), ...wires);
}

/** @type {(box: DOMRect) => { x: number, y: number }} */
const middle = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });

/** @type {(from: DOMRect, to: DOMRect) => string} */
function curve(from, to) {
  const [start, end, bend] = [middle(from).y, middle(to).y, (from.right + to.left) / 2];
  return `M${from.right},${start} C${bend},${start} ${bend},${end} ${to.left},${end}`;
}

/** The lines from the supervisor to its children. @param {Map<string | null, DOMRect>} boxes */
function branches(boxes) {
  const [root, elector] = [boxes.get("supervisor"), boxes.get("elector")];
  if (!root) return "";
  const { x, y } = middle(root);
  const down = [boxes.get("Informers"), boxes.get("Controllers")].map(
    (group) => group && `M${x},${root.bottom} V${group.top - 14} H${middle(group).x} V${group.top}`,
  );
  return [...down, elector && `M${root.right},${y} H${elector.left}`].join(" ");
}

new ResizeObserver(drawWires).observe(tree);
for (const event of ["pointerover", "pointerleave", "focusin", "focusout"]) {
  tree.addEventListener(event, drawWires);
}
