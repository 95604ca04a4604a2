// A bucket at a glance: what needs attention, its load, and what is in RAM.

import { get, path } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { bytes, compact, count, duration, percent } from "../lib/format.js";
import { href, poll } from "../lib/router.js";
import { heatMap, linear, lineChart, logarithmic } from "../ui/charts.js";
import { badge, card, empty, meter, notice, stat, table } from "../ui/widgets.js";

/** @import { Activity, Finding, Stats } from "../lib/replies.js" */

const TYPES_SHOWN = 12;
const FINDINGS_SHOWN = 3;

/** @type {import("../lib/router.js").Page} */
export async function overview({ bucket, signal }) {
  const problems = h("div", { class: "stack" });
  const hints = h("div", { class: "stack" });
  const figures = h("dl", { class: "card stats" });
  const shards = h("div", { class: "padded" });
  const types = h("div");
  const load = lineChart(
    [
      { label: "Reads", colour: 1, value: (second) => second.reads },
      { label: "Writes", colour: 2, value: (second) => second.writes },
      { label: "Queries", colour: 3, value: (second) => second.queries },
      { label: "Throttled", colour: 4, value: (second) => second.throttled },
    ],
    compact,
    linear,
  );
  const latency = lineChart(
    [
      { label: "Median", colour: 1, value: (second) => second.p50_ms },
      { label: "99th percentile", colour: 2, value: (second) => second.p99_ms },
    ],
    (milliseconds) => duration(1000 * milliseconds),
    logarithmic,
  );

  await Promise.all([
    poll(signal, 1000, async () => {
      /** @type {Activity} */
      const activity = await get(path`${bucket}/_activity`, { signal });
      load.update(activity.series);
      latency.update(activity.series);
      patch(shards, heatMap(activity.shards));
    }),
    poll(signal, 2000, async () => {
      /** @type {Stats} */
      const stats = await get(path`${bucket}/_stats`, { signal });
      patch(figures, headlines(stats));
      patch(types, stats.items > 0 ? residency(stats, TYPES_SHOWN) : noDocuments(bucket));
    }),
    poll(signal, 5000, async () => {
      /** @type {{findings: Finding[]}} */
      const { findings } = await get(path`${bucket}/_doctor`, { signal });
      patch(
        problems,
        advice(
          findings.filter(({ severity }) => severity === "problem"),
          "warn",
        ),
      );
      patch(
        hints,
        advice(
          findings.filter(({ severity }) => severity === "hint"),
          "neutral",
        ),
      );
    }),
  ]);

  return [
    problems,
    figures,
    h(
      "div",
      { class: "columns" },
      card({ title: "Operations", note: "Requests a second, on both protocols" }, load.element),
      card({ title: "Latency", note: "Time spent in the server, on a log scale" }, latency.element),
      card({ title: "Load by shard", note: "Reads and writes in the last minute" }, shards),
      card({ title: "Residency by type", note: "Hot types are the last to leave RAM" }, types),
    ),
    hints,
  ];
}

/** @param {Stats} stats */
function headlines(stats) {
  const { ram_used_bytes: used, ram_quota_bytes: quota } = stats;
  const detail = (/** @type {string} */ text) => h("span", {}, text);
  return [
    stat("Documents", count(stats.items), detail(`${count(stats.resident_items)} in RAM`)),
    stat("RAM", bytes(used), detail(`of ${bytes(quota)}`), meter("RAM quota used", used, quota)),
    stat(
      "Reads from RAM",
      percent(stats.ram_hits, stats.ram_hits + stats.disk_reads),
      detail(`${count(stats.disk_reads)} from disk`),
    ),
    stat("Key index", bytes(stats.index_ram_bytes), detail("RAM outside the quota")),
    stat("Disk", bytes(stats.disk_bytes), detail("Log, keys and views")),
  ];
}

/**
 * @param {Finding[]} findings
 * @param {import("../ui/widgets.js").Tone} tone
 */
function advice(findings, tone) {
  const more = findings.length - FINDINGS_SHOWN;
  return [
    ...findings
      .slice(0, FINDINGS_SHOWN)
      .map(({ summary, advice }) => notice(tone, h("b", {}, summary), h("p", {}, advice))),
    more > 0 &&
      h(
        "p",
        { class: "note" },
        `And ${count(more)} more: run `,
        h("code", {}, "taproom doctor"),
        " for the whole report.",
      ),
  ];
}

/**
 * How much of each type is in RAM: the hot types, then the commonest.
 * @param {Stats} stats
 * @param {number} limit
 */
export function residency({ types, items, resident_items }, limit) {
  const rows = Object.entries(types).map(([name, type]) => ({ name, ...type }));
  rows.sort((a, b) => Number(b.hot) - Number(a.hot) || b.items - a.items);
  if (rows.length === 0) rows.push({ name: "No type", items, resident_items, hot: false });
  return table(rows.slice(0, limit), [
    ["Type", ({ name, hot }) => [name, " ", hot && badge("hot", "warn")], "wide"],
    ["Documents", (type) => count(type.items), "number"],
    [
      "In RAM",
      ({ name, items, resident_items }) =>
        h(
          "div",
          { class: "share" },
          meter(`${name} in RAM`, resident_items, items, "good"),
          percent(resident_items, items),
        ),
      "number",
    ],
  ]);
}

/** @param {string} bucket */
function noDocuments(bucket) {
  const add = h(
    "a",
    { class: "button", href: href("documents", { bucket, new: "1" }) },
    "Write a document",
  );
  return empty("document", "No documents yet", "Their types will be listed here.", add);
}
