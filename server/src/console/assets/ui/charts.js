// Live charts of a bucket's activity. Lines are SVG stretched to fit; labels are HTML, so they stay
// sharp at any width.

import { h, patch, svg } from "../lib/dom.js";
import { compact, count } from "../lib/format.js";

/** @import { Second } from "../lib/replies.js" */
/** @typedef {{label: string, colour: number, value: (second: Second) => number | null}} Line */

const SPAN_S = 120;
const HEIGHT = 100;

/** @param {Second} second */
export const operations = ({ reads, writes, queries }) => reads + writes + queries;

/**
 * The least round number, with a round half, that is at least `value`.
 * @param {number} value
 */
function ceiling(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 4, 6, 8].find((step) => step * magnitude >= value) ?? 10);
}

/**
 * @param {Second[]} series
 * @param {Line[]} lines
 * @param {number} top The value at the top edge.
 */
function plot(series, lines, top) {
  const start = (series.at(-1)?.t ?? 0) - SPAN_S + 1;
  const shapes = lines.toReversed().flatMap(({ colour, value }) => {
    /** @type {number[][][]} Stretches of points with no gap between them. */
    const runs = [[]];
    for (const second of series.filter(({ t }) => t >= start)) {
      const height = value(second);
      if (height === null) runs.push([]);
      else
        runs[runs.length - 1].push([
          second.t - start,
          Math.round(10 * HEIGHT * (1 - height / top)) / 10,
        ]);
    }
    const drawn = runs.filter((run) => run.length > 0);
    const stroke = drawn.map((run) => `M${run.join("L")}h0`).join("");
    const area = drawn.map((run) => `M${run[0][0]},${HEIGHT}L${run.join("L")}V${HEIGHT}z`).join("");
    return [
      svg("path", { class: `area series-${colour}`, d: area }),
      svg("path", { class: `line series-${colour}`, d: stroke }),
    ];
  });
  return svg(
    "svg",
    { viewBox: `0 0 ${SPAN_S - 1} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    shapes,
  );
}

/**
 * @param {Second[]} series
 * @param {Line[]} lines
 */
const peak = (series, lines) =>
  Math.max(0, ...lines.flatMap(({ value }) => series.map((second) => value(second) ?? 0)));

/** @param {Second[]} series */
export function sparkline(series) {
  const lines = [{ label: "Operations", colour: 1, value: operations }];
  return h("div", { class: "sparkline" }, plot(series, lines, Math.max(peak(series, lines), 10)));
}

/**
 * A chart of the last two minutes. Its legend gives the values under the pointer, or the latest.
 * @param {Line[]} lines
 * @param {(value: number) => string} format
 * @param {number} idleTop The top of the scale while there is little to show.
 */
export function lineChart(lines, format, idleTop) {
  /** @type {Second[]} */
  let series = [];
  /** @type {number | null} */
  let secondsAgo = null;
  const legend = h("ul", { class: "legend" });
  const scale = h("div", { class: "scale" });
  const canvas = h("div", { class: "plot" });
  const times = h(
    "div",
    { class: "times" },
    ["2 min ago", "1 min ago", "now"].map((time) => h("span", {}, time)),
  );

  const draw = () => {
    const top = ceiling(Math.max(peak(series, lines), idleTop));
    const shown = series.find(({ t }) => t === series[series.length - 1].t - (secondsAgo ?? 0));
    const entry = (/** @type {Line} */ { label, colour, value }) => {
      const reading = shown ? value(shown) : null;
      return h(
        "li",
        { class: `series-${colour}` },
        label,
        h("b", {}, reading === null ? "–" : format(reading)),
      );
    };
    const cursor =
      secondsAgo !== null &&
      h("div", { class: "cursor", style: `right: ${(100 * secondsAgo) / (SPAN_S - 1)}%` });
    patch(legend, lines.map(entry));
    patch(
      scale,
      [format(top), format(top / 2), "0"].map((mark) => h("span", {}, mark)),
    );
    patch(canvas, plot(series, lines, top), cursor);
  };
  canvas.onpointermove = ({ clientX }) => {
    const { right, width } = canvas.getBoundingClientRect();
    secondsAgo = Math.round(((SPAN_S - 1) * (right - clientX)) / width);
    draw();
  };
  canvas.onpointerleave = () => {
    secondsAgo = null;
    draw();
  };
  return {
    element: h("div", { class: "chart" }, legend, scale, canvas, times),
    update(/** @type {Second[]} */ latest) {
      series = latest;
      draw();
    },
  };
}

/**
 * A cell for each shard. The scale runs to at least four times the mean, so that an even load
 * looks calm and only a skewed one looks hot.
 * @param {number[]} shards
 */
export function heatMap(shards) {
  const busiest = Math.max(0, ...shards);
  const mean = shards.reduce((sum, load) => sum + load, 0) / shards.length;
  const top = Math.max(busiest, 4 * mean, 10);
  const summary =
    busiest === 0
      ? "No key was read or written in the last minute."
      : `Shard ${shards.indexOf(busiest)} is the busiest, at ${(busiest / mean).toFixed(1)} times the mean.`;
  const cells = shards.map((load, shard) =>
    h("div", {
      title: `Shard ${shard}: ${count(load)}`,
      style: `--heat: ${Math.round(100 * Math.sqrt(load / top))}%`,
    }),
  );
  return [
    h("div", { class: "heat-map", role: "img", "aria-label": summary }, cells),
    h("div", { class: "heat-key" }, h("p", {}, summary), h("div", {}, "0", h("i"), compact(top))),
  ];
}
