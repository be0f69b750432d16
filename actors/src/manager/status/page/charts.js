// A controller's last minutes, as two small charts.

/** @import { Sample } from "./snapshot.d.ts" */
import { html, svg } from "./dom.js";
import { duration, latency, number } from "./words.js";

const WIDTH = 200;
const HEIGHT = 32;
const SHORTEST_SPAN_MS = 60000;

/** @typedef {{ field: "depth" | "waitMs" | "workMs", label: string }} Series */

/** @param {Sample[]} history */
export const span = (history) =>
  Math.max(SHORTEST_SPAN_MS, (history.at(-1)?.at ?? 0) - (history[0]?.at ?? 0));

/** @param {Sample[]} history */
export const charts = (history) =>
  html(
    "div",
    { class: "charts" },
    chart(history, "Queue depth", number, [{ field: "depth", label: "peak" }]),
    chart(history, "Latency", latency, [
      { field: "waitMs", label: "wait" },
      { field: "workMs", label: "work" },
    ]),
  );

/** @type {(history: Sample[], title: string, format: (value: number) => string, series: Series[]) => Element} */
function chart(history, title, format, series) {
  const peak = (/** @type {Series} */ { field }) =>
    Math.max(0, ...history.map((sample) => sample[field]));
  const top = Math.max(1, ...series.map(peak));
  const length = span(history);
  const start = (history.at(-1)?.at ?? 0) - length;
  const x = (/** @type {Sample} */ { at }) => (((at - start) / length) * WIDTH).toFixed(1);
  const y = (/** @type {number} */ value) => (HEIGHT - 1 - (value / top) * (HEIGHT - 3)).toFixed(1);

  const [first] = history;
  const shapes = series.flatMap(({ field }) => {
    if (!first) return [];
    const line = history.map((sample) => `${x(sample)},${y(sample[field])}`).join(" ");
    const area = `${x(first)},${HEIGHT} ${line} ${WIDTH},${HEIGHT}`;
    return [
      svg("polygon", { class: field, points: area }),
      svg("polyline", { class: field, points: line }),
    ];
  });
  const peaks = series.map((one) =>
    html("span", { class: one.field }, `${one.label} ${format(peak(one))}`),
  );
  const frame = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${title} over the last ${duration(length)}`,
  };
  return html(
    "figure",
    {},
    html("figcaption", {}, html("span", { class: "quiet" }, title), ...peaks),
    svg("svg", frame, ...shapes),
  );
}
