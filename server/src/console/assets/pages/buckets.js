// The front page: each bucket's quota, residency and load, and the ways to make one.

import { BUCKETS, get, listBuckets, path, send, TIMEOUT_S } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { nullIfBucketGone } from "../lib/errors.js";
import { bytes, compact, count, percent, plural } from "../lib/format.js";
import { getCaller, Rights } from "../lib/rights.js";
import { go, href } from "../lib/router.js";
import { poll } from "../lib/watch.js";
import { button, toast } from "../ui/actions.js";
import { operations, sparkline } from "../ui/charts.js";
import { ask } from "../ui/dialogs.js";
import { field } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { card, empty, meter, stat } from "../ui/widgets.js";
import { health, residency } from "./overview.js";
import { quotaFields } from "./settings.js";

/** @import { Activity, Stats } from "../lib/replies.js" */

const SAMPLE = "beer-sample";
const TYPES_SHOWN = 4;

/** @type {import("../lib/router.js").Page} */
export async function buckets({ rights, signal }) {
  const page = h("div", { class: "stack" });
  const read = async (/** @type {AbortSignal} */ reading) => {
    const [caller, listed] = await Promise.all([getCaller(reading), listBuckets(reading)]);
    const names = listed.map(({ name }) => name);
    const cards = await Promise.all(
      names.map((name) =>
        bucketCard(name, new Rights(caller, name), reading).catch(nullIfBucketGone),
      ),
    );
    const actions = rights.administer &&
      names.length > 0 && [
        !names.includes(SAMPLE) && sampleButton(signal),
        createButton(signal, "primary"),
      ];
    const none = () => (rights.administer ? welcome(signal) : noRights(rights.user));
    patch(
      page,
      h(
        "header",
        { class: "page-head" },
        h("h1", {}, "Buckets"),
        h("div", { class: "actions" }, actions),
      ),
      names.length > 0 ? h("div", { class: "bucket-cards" }, cards) : none(),
    );
  };
  await poll(signal, read);
  return page;
}

/** @param {string} user */
function noRights(user) {
  const explanation = `You are logged in as ${user}, who may read none of this server's buckets. The administrator can give you rights.`;
  return h("section", { class: "card" }, empty("user", "No bucket is open to you", explanation));
}

/** @param {AbortSignal} signal */
function welcome(signal) {
  const explanation =
    "A bucket holds documents and their views, within a RAM quota. To look around first, load the sample: " +
    "generated breweries, beers and reviews, with five views.";
  return h(
    "section",
    { class: "card welcome" },
    empty(
      "bucket",
      "No buckets yet",
      explanation,
      sampleButton(signal, "primary"),
      createButton(signal),
    ),
    h("footer", {}, "Have data of your own?", h("code", {}, "taproom load FILE --bucket NAME")),
  );
}

/**
 * @param {string} bucket
 * @param {Rights} rights
 * @param {AbortSignal} signal
 */
async function bucketCard(bucket, rights, signal) {
  const shortcut = (/** @type {string} */ page, /** @type {string} */ label) =>
    rights.mayOpen(page) && h("a", { class: "button small", href: href(page, { bucket }) }, label);
  const title = h("a", { href: href(rights.firstPage, { bucket }) }, bucket);
  const actions = [shortcut("documents", "Documents"), shortcut("views", "Views")];
  if (!rights.may("monitor"))
    return card({ title, note: "Your roles do not show its statistics", actions });
  /** @type {[Stats, Activity]} */
  const [stats, { series }] = await Promise.all([
    get(path`${bucket}/_stats`, { signal }),
    get(path`${bucket}/_activity`, { signal }),
  ]);
  const latest = series.at(-1);
  const { ram_used_bytes: used, ram_quota_bytes: quota } = stats;
  return card(
    {
      title,
      note: `${plural(stats.items, "document")}, ${bytes(stats.disk_bytes)} on disk`,
      actions,
    },
    h("div", { class: "problem" }, health(stats)),
    h(
      "dl",
      { class: "stats" },
      stat(
        "RAM",
        bytes(used),
        h("span", {}, `of ${bytes(quota)}`),
        meter("RAM quota used", used, quota),
      ),
      stat(
        "Resident",
        percent(stats.resident_items, stats.items),
        h("span", {}, `${count(stats.resident_items)} in RAM`),
      ),
      stat("Operations", `${compact(latest ? operations(latest) : 0)}/s`, sparkline(series)),
    ),
    stats.items > 0 && residency(stats, TYPES_SHOWN),
  );
}

/**
 * @param {AbortSignal} signal
 * @param {string} [style]
 */
function sampleButton(signal, style) {
  const load = async () => {
    await send("POST", "sampleBuckets/install", { json: [SAMPLE], timeoutS: TIMEOUT_S.long });
    toast("Loaded the sample.");
    if (!signal.aborted) await go(href("overview", { bucket: SAMPLE }));
  };
  return button("Load the beer sample", load, { class: style, "data-for": "sample" });
}

/**
 * @param {AbortSignal} signal
 * @param {string} [style]
 */
function createButton(signal, style) {
  const create = async () => {
    const created = await ask("New bucket", {
      verb: "Create",
      fields: [
        field(
          "Name",
          { name: "name", required: true, maxlength: 100 },
          "Letters, digits and . _ - %",
        ),
        ...quotaFields(256),
      ],
      submit: (json) => send("POST", BUCKETS, { json }),
    });
    if (created && !signal.aborted) await go(href("overview", { bucket: created.name }));
  };
  return button([icon("plus"), "New bucket"], create, { class: style, "data-for": "create" });
}
