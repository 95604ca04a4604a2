// Live charts of a bucket's activity. Lines are SVG stretched to fit; labels are HTML, so they stay
// sharp at any width.

import { h, patch, svg } from "../lib/dom.js";
import { compact, count } from "../lib/format.js";

/** @import { Second } from "../lib/replies.js" */
/** @typedef {{label: string, colour: number, value: (second: Second) => number | null}} Line */
/** @typedef {{marks: number[], share: (value: number) => number}} Scale Marks run downwards. */

const SPAN_S = 120;
const HEIGHT = 100;

/** @param {Second} second */
export const operations = ({ reads, writes, queries }) => reads + writes + queries;

/**
 * From zero to a round number.
 * @param {number[]} values
 * @returns {Scale}
 */
export function linear(values) {
  const peak = Math.max(10, ...values);
  const magnitude = 10 ** Math.floor(Math.log10(peak));
  const top = magnitude * ([1, 2, 4, 6, 8].find((step) => step * magnitude >= peak) ?? 10);
  return { marks: [top, top / 2, 0], share: (value) => value / top };
}

/**
 * Whole powers of ten, so that one slow second does not flatten all the others.
 * @param {number[]} values
 * @returns {Scale}
 */
export function logarithmic(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const low = powers.length > 0 ? Math.floor(Math.min(...powers)) : -2;
  const high = Math.ceil(Math.max(low + 2, ...powers));
  return {
    marks: Array.from({ length: high - low + 1 }, (_, step) => 10 ** (high - step)),
    share: (value) => Math.max(0, (Math.log10(value) - low) / (high - low)),
  };
}

/**
 * @param {Second[]} series
 * @param {Line[]} lines
 */
function readings(series, lines) {
  return lines.flatMap(({ value }) => series.map(value)).filter((reading) => reading !== null);
}

/**
 * Shades the first line, and leaves out any other that is zero throughout.
 * @param {Second[]} series
 * @param {Line[]} lines
 * @param {Scale} scale
 */
function plot(series, lines, { share }) {
  const start = (series.at(-1)?.t ?? 0) - SPAN_S + 1;
  const shapes = lines.flatMap(({ colour, value }, index) => {
    /** @type {number[][][]} Stretches of points with no gap between them. */
    const runs = [[]];
    for (const second of series.filter(({ t }) => t >= start)) {
      const reading = value(second);
      if (reading === null) runs.push([]);
      else runs[runs.length - 1].push([second.t - start, HEIGHT * (1 - share(reading))]);
    }
    const drawn = runs.filter((run) => run.length > 0);
    const stroke = drawn.map((run) => `M${run.join("L")}h0`).join("");
    const area = drawn.map((run) => `M${run[0][0]},${HEIGHT}L${run.join("L")}V${HEIGHT}z`).join("");
    return [
      (index === 0 || series.some(value)) &&
        svg("path", { class: `line series-${colour}`, d: stroke }),
      index === 0 && svg("path", { class: `area series-${colour}`, d: area }),
    ];
  });
  const viewBox = `0 0 ${SPAN_S - 1} ${HEIGHT}`;
  return svg(
    "svg",
    { viewBox, preserveAspectRatio: "none", "aria-hidden": "true" },
    shapes.toReversed(),
  );
}

/** @param {Second[]} series */
export function sparkline(series) {
  const lines = [{ label: "Operations", colour: 1, value: operations }];
  return h("div", { class: "sparkline" }, plot(series, lines, linear(readings(series, lines))));
}

/**
 * A chart of the last two minutes. Its legend gives the values under the pointer, or the latest.
 * @param {Line[]} lines
 * @param {(value: number) => string} format
 * @param {(values: number[]) => Scale} fitScale
 */
export function lineChart(lines, format, fitScale) {
  /** @type {Second[]} */
  let series = [];
  /** @type {number | null} */
  let secondsAgo = null;
  const legend = h("ul", { class: "legend" });
  const axis = h("div", { class: "scale" });
  const canvas = h("div", { class: "plot" });
  const times = h(
    "div",
    { class: "times" },
    ["2 min ago", "1 min ago", "now"].map((time) => h("span", {}, time)),
  );

  const draw = () => {
    const scale = fitScale(readings(series, lines));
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
      axis,
      scale.marks.map((mark) => h("span", {}, format(mark))),
    );
    patch(canvas, plot(series, lines, scale), cursor);
    canvas.style.setProperty("--bands", String(scale.marks.length - 1));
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
    element: h("div", { class: "chart" }, legend, axis, canvas, times),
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
      style: `--heat: ${Math.round(100 * (load / top) ** 0.7)}%`,
    }),
  );
  return [
    h("div", { class: "heat-map", role: "img", "aria-label": summary }, cells),
    h("div", { class: "heat-key" }, h("p", {}, summary), h("div", {}, "0", h("i"), compact(top))),
  ];
}
