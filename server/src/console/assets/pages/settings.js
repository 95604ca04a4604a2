// A bucket's settings and guardrails, and the ways to empty or drop it. A form sends only the fields
// that were changed, so it undoes nothing that someone else has set meanwhile.

import { bucketRoute, get, path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { MIB } from "../lib/format.js";
import { go, href } from "../lib/router.js";
import { ask, button, checkbox, field, form, labelled, select, toast } from "../ui/forms.js";
import { card } from "../ui/widgets.js";

/** @import { Bucket } from "../lib/replies.js" */

/** @type {[name: string, label: string, hint: string][]} */
const GUARDRAILS = [
  ["hot_key_per_min", "Hot key", "Reads, or writes, a minute"],
  ["big_doc_bytes", "Big document", "Bytes"],
  ["big_collection_items", "Big collection", "Items in one array or object"],
  ["big_key_rows", "Big view key, by rows", "Rows under one key"],
  ["big_key_bytes", "Big view key, by size", "Bytes under one key"],
  ["slow_ms", "Slow request", "Milliseconds"],
  ["max_reads_per_key_per_s", "Read limit", "A second, for each key"],
  ["max_writes_per_key_per_s", "Write limit", "A second, for each key"],
  ["trace_probability", "Share of requests to trace", "From 0 to 1"],
];

/** @type {import("../lib/router.js").Page} */
export async function settings({ bucket, signal }) {
  const [current, guardrails] = await Promise.all([
    get(bucketRoute(bucket), { signal }),
    get(path`${bucket}/_guardrails`, { signal }),
  ]);
  return [
    card({ title: "Memory and lifetime", note: "Changes apply at once" }, bucketForm(current)),
    card(
      { title: "Guardrails", note: "When to raise an alarm, and when to refuse a request" },
      guardrailForm(bucket, guardrails),
    ),
    card({
      title: "Delete data",
      note: "Neither can be undone. To keep a copy, run taproom export first.",
      actions: destroyers(bucket),
    }),
  ];
}

/**
 * @param {number} quotaMib
 * @param {string} hotTypes
 */
export function quotaFields(quotaMib, hotTypes) {
  return [
    field(
      "RAM quota (MiB)",
      { name: "ramQuota", type: "number", min: 1, required: true, value: quotaMib },
      "What does not fit is read from disk",
    ),
    field(
      "Hot types",
      { name: "hotTypes", value: hotTypes, placeholder: "None" },
      "The last to leave RAM. Separate with commas",
    ),
  ];
}

/**
 * @param {string} subject
 * @param {(HTMLElement | false)[]} fields
 * @param {(changes: [string, string][]) => Promise<unknown>} save
 */
function changeForm(subject, fields, save) {
  const grid = h("div", { class: "fields" }, fields);
  const read = () =>
    [...grid.querySelectorAll("input"), ...grid.querySelectorAll("select")].map(
      (control) =>
        /** @type {[string, string]} */ ([
          control.name,
          control.type === "checkbox" ? String(Number(control.matches(":checked"))) : control.value,
        ]),
    );
  let saved = new Map(read());
  const submit = async () => {
    const values = read();
    await save(values.filter(([name, value]) => saved.get(name) !== value));
    saved = new Map(values);
    toast(`Saved the ${subject}.`);
  };
  return form({ fields: grid, verb: `Save ${subject}`, submit });
}

/** @param {Bucket} bucket */
function bucketForm({
  name,
  quota,
  hotTypes,
  typeField,
  maxTTL = 0,
  durabilityMinLevel,
  controllers,
}) {
  /** @type {[string, string][]} */
  const levels = [
    ["none", "A crash of the server"],
    ["persistToMajority", "Power loss too (slower)"],
  ];
  const fields = [
    ...quotaFields(quota.rawRAM / MIB, hotTypes),
    field(
      "Type field",
      { name: "typeField", required: true, value: typeField },
      "The member that holds a document's type",
    ),
    field(
      "Longest lifetime (seconds)",
      { name: "maxTTL", type: "number", min: 0, required: true, value: maxTTL },
      "Of new documents. 0 is no limit",
    ),
    labelled(
      "Every write survives",
      select(
        "durabilityMinLevel",
        levels,
        /persist/i.test(durabilityMinLevel) ? levels[1][0] : "none",
      ),
    ),
    checkbox("Allow flushing", "flushEnabled", Boolean(controllers?.flush)),
  ];
  return changeForm("settings", fields, (changes) =>
    send("POST", bucketRoute(name), { json: Object.fromEntries(changes) }),
  );
}

/**
 * @param {string} bucket
 * @param {Record<string, number | string | null>} guardrails
 */
function guardrailForm(bucket, guardrails) {
  const fields = GUARDRAILS.map(([name, label, hint]) => {
    const isLimit = name.startsWith("max_");
    const step = name === "trace_probability" && "any";
    return field(
      label,
      {
        name,
        type: "number",
        min: 0,
        step,
        value: guardrails[name],
        required: !isLimit,
        placeholder: isLimit && "No limit",
      },
      hint,
    );
  });
  fields.push(
    field(
      "Webhook",
      { name: "webhook", type: "url", value: guardrails.webhook, placeholder: "None" },
      "Each alarm is posted to this URL",
    ),
  );
  return changeForm("guardrails", fields, (changes) => {
    const typed = changes.map(([name, value]) => [
      name,
      value === "" ? null : name === "webhook" ? value : Number(value),
    ]);
    return send("PUT", path`${bucket}/_guardrails`, { json: Object.fromEntries(typed) });
  });
}

/** @param {string} bucket */
function destroyers(bucket) {
  const destroyer = (
    /** @type {string} */ verb,
    /** @type {string} */ loss,
    /** @type {() => Promise<void>} */ destroy,
  ) => {
    const confirm = () =>
      ask(`${verb} ${bucket}?`, {
        verb,
        destroys: true,
        fields: [
          h("p", {}, loss),
          field("Type the bucket's name to confirm", { name: "name", required: true }),
        ],
        submit: ({ name }) =>
          name === bucket
            ? destroy()
            : Promise.reject(new Error("That is not this bucket's name.")),
      });
    return button(`${verb} bucket`, () => void confirm(), { class: "danger" });
  };
  return [
    destroyer("Flush", "Every document will be deleted. The settings and views stay.", async () => {
      await send("POST", `${bucketRoute(bucket)}/controller/doFlush`);
      toast(`Flushed ${bucket}.`);
    }),
    destroyer(
      "Drop",
      "The bucket will be deleted, with its documents, views and settings.",
      async () => {
        await send("DELETE", bucketRoute(bucket));
        toast(`Dropped ${bucket}.`);
        go(href("buckets"));
      },
    ),
  ];
}
