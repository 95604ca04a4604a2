// Slow and sampled requests, and where their time went.

import { get, path } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { href, poll } from "../lib/router.js";
import { badge, card, empty, moment, table } from "../ui/widgets.js";

/** @import { Trace } from "../lib/replies.js" */

const TRACES_SHOWN = 100;

/** @type {import("../lib/router.js").Page} */
export async function traces({ bucket, signal }) {
  const list = h("div");
  await poll(signal, 2000, async () => {
    /** @type {{traces: Trace[]}} */
    const { traces } = await get(path`${bucket}/_traces`, { signal });
    patch(
      list,
      traces.length > 0 ? traceTable(traces.slice(0, TRACES_SHOWN)) : nothingSlow(bucket),
    );
  });
  return card({ title: "Slow and sampled requests", note: "Newest first" }, list);
}

/** @param {Trace[]} traces */
function traceTable(traces) {
  return table(traces, [
    ["When", ({ timestamp }) => moment(timestamp), "tight"],
    [
      "Request",
      ({ protocol, operation }) => [operation, " ", h("small", {}, protocol.toUpperCase())],
      "tight",
    ],
    ["Key", ({ key }) => key !== null && h("code", {}, key), "wide"],
    ["Status", ({ status }) => status, "number"],
    [
      "Time",
      ({ cause, total_ms }) => [
        cause === "slow" && badge("slow", "warn"),
        " ",
        duration(1000 * total_ms),
      ],
      "number",
    ],
    ["Spent in", stages, "tight"],
    ["Client", ({ client }) => h("small", {}, client), "tight"],
  ]);
}

/** @param {Trace} trace */
function stages({ stages_ms }) {
  const spent = Object.entries(stages_ms).filter(([, milliseconds]) => milliseconds > 0);
  spent.sort(([, a], [, b]) => b - a);
  return h(
    "small",
    {},
    spent.map(([stage, milliseconds]) => `${stage} ${duration(1000 * milliseconds)}`).join(", "),
  );
}

/** @param {string} bucket */
function nothingSlow(bucket) {
  const explanation =
    "Requests over the slow threshold are listed here. To see ordinary ones too, trace a share of them.";
  return empty(
    "clock",
    "No slow requests",
    explanation,
    h("a", { class: "button", href: href("settings", { bucket }) }, "Open Settings"),
  );
}
