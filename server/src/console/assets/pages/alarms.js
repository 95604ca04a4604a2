// Alarms from every bucket: those still raised, with their advice, then those that have cleared.

import { get, path } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { href, latest, poll } from "../lib/router.js";
import { badge, card, empty, moment, table } from "../ui/widgets.js";
import { blockButton } from "./keys.js";

/** @import { Alarm } from "../lib/replies.js" */

const CLEARED_SHOWN = 100;

/** @type {import("../lib/router.js").Page} */
export async function alarms({ signal }) {
  const page = h("div", { class: "stack" });
  const read = async () => {
    /** @type {{alarms: Alarm[]}} */
    const { alarms } = await get("_alarms", { signal });
    const raised = alarms.filter(({ active }) => active);
    const cleared = alarms.filter(({ active }) => !active).slice(0, CLEARED_SHOWN);
    const buckets = [...new Set(raised.map(({ bucket }) => bucket))];
    const lists = await Promise.all(
      buckets.map((bucket) => get(path`${bucket}/_blocked`, { signal })),
    );
    const block = (/** @type {Alarm} */ alarm) =>
      blockButton(
        { bucket: alarm.bucket, blocked: lists[buckets.indexOf(alarm.bucket)].blocked, refresh },
        alarm,
      );
    patch(
      page,
      h("header", { class: "page-head" }, h("h1", {}, "Alarms")),
      h(
        "div",
        { class: "stack" },
        raised.length > 0 ? raised.map((alarm) => alarmCard(alarm, block)) : allQuiet(),
      ),
      cleared.length > 0 && card({ title: "Cleared" }, history(cleared)),
    );
  };
  const refresh = latest(read, console.warn);
  await poll(signal, 2000, read);
  return page;
}

/** @param {Alarm} alarm */
const kindOf = ({ kind }) => kind.replaceAll("_", " ");

/**
 * @param {Alarm} alarm
 * @param {(alarm: Alarm) => HTMLElement} block
 */
function alarmCard(alarm, block) {
  const { bucket } = alarm;
  const facts = h(
    "span",
    { class: "facts" },
    badge(kindOf(alarm), "bad"),
    h("span", {}, bucket),
    h("span", {}, "Raised ", moment(alarm.timestamp)),
  );
  const inspect = h("a", { class: "button small", href: href("keys", { bucket }) }, "Inspect");
  const actions = [inspect, alarm.kind !== "big_view_key" && block(alarm)];
  return card(
    { title: alarm.summary, note: facts, actions },
    h("p", { class: "advice" }, alarm.advice),
  );
}

/** @param {Alarm[]} cleared */
function history(cleared) {
  return table(cleared, [
    ["Kind", (alarm) => badge(kindOf(alarm)), "tight"],
    ["Bucket", ({ bucket }) => bucket, "tight"],
    ["What happened", ({ summary }) => summary, "wide"],
    ["Raised", ({ timestamp }) => moment(timestamp), "tight"],
    ["Cleared", ({ cleared }) => cleared && moment(cleared), "tight"],
  ]);
}

function allQuiet() {
  const explanation =
    "An alarm is raised when one key takes too much traffic, a document grows too big, or a view key gathers too many rows. Each bucket's Settings hold the thresholds.";
  return h("section", { class: "card" }, empty("bell", "All quiet", explanation));
}
