// SQL++: a statement with its results or its plan, and the bucket's indexes.

import { jsonOf, send, TIMEOUT_S } from "../lib/api.js";
import { DEFAULT_COLLECTION } from "../lib/collections.js";
import { fill, h, patch } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { poll } from "../lib/watch.js";
import { button, problemArea } from "../ui/actions.js";
import { editor, listing, snippet } from "../ui/code.js";
import { askToDestroy } from "../ui/dialogs.js";
import { badge, card, empty, notice, table } from "../ui/widgets.js";

/** @import { SqlIndex, StatementReply } from "../lib/replies.js" */

const ROWS_SHOWN = 200;
const COLUMNS_SHOWN = 20;
const INDEXES = `SELECT i.* FROM system:indexes i WHERE IFMISSING(bucket_id, keyspace_id) = $bucket
  ORDER BY scope_id, keyspace_id, name`;

/** @param {string} name */
const quoted = (name) => `\`${name.replaceAll("\\", "\\\\").replaceAll("`", "``")}\``;

/**
 * Keeps a number as it was written if a double would change it, as it would a CAS.
 * @param {string} _name
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function exactly(_name, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context?.source ? Object(JSON).rawJSON(context.source) : value;
}

/**
 * @param {Record<string, unknown>} json
 * @param {AbortSignal} signal
 */
function ask(json, signal) {
  const options = { json, signal, isRead: Boolean(json.readonly), timeoutS: TIMEOUT_S.long };
  return send("POST", "query/service", options);
}

/** @type {import("../lib/router.js").Page} */
export async function sql({ bucket, rights, signal }) {
  const statement = editor({
    label: "Statement",
    text: `SELECT * FROM ${quoted(bucket)} LIMIT 10`,
  });
  const problem = problemArea(statement.element);
  const output = h("div", { class: "stack" });
  const indexList = h("div");

  /** @param {SqlIndex} index */
  const drop = (index) => {
    const parts = [index.bucket_id, index.scope_id, index.keyspace_id];
    const keyspace = parts.flatMap((part) => (part ? quoted(part) : [])).join(".");
    return askToDestroy("Drop", {
      noun: "index",
      name: index.name,
      loss: "Statements that use it will scan instead.",
      destroy: () => ask({ statement: `DROP INDEX ${quoted(index.name)} ON ${keyspace}` }, signal),
    }).then(() => indexes.refresh());
  };
  /** @param {SqlIndex} index */
  const dropButton = (index) =>
    (rights.may("design") || rights.mayIn("indexes", collectionOf(index))) &&
    button("Drop", () => drop(index), { "data-for": index.id });
  const indexes = await poll(signal, async (signal) => {
    const reply = await ask({ statement: INDEXES, $bucket: bucket, readonly: true }, signal);
    patch(indexList, indexTable(jsonOf(reply).results, dropButton));
  });

  const run = (/** @type {boolean} */ isExplained) =>
    problem.attempt(async () => {
      fill(output);
      const text = (isExplained ? "EXPLAIN " : "") + statement.box.value;
      const { bytes } = await ask({ statement: text, readonly: isExplained }, signal);
      /** @type {StatementReply} */
      const reply = JSON.parse(new TextDecoder().decode(bytes), exactly);
      const errors = (reply.errors ?? []).map(({ msg }) => notice("bad", msg));
      fill(output, errors, isExplained ? plan(reply) : results(reply));
      await indexes.refresh();
    });
  const keys = "Control+ENTER Meta+ENTER";
  const actions = [
    button("Explain", () => run(true)),
    button("Run", () => run(false), { class: "primary", "aria-keyshortcuts": keys }),
  ];
  return [
    card({ title: "SQL++", actions }, statement.element, problem.element),
    output,
    card({ title: "Indexes" }, indexList),
  ];
}

/** @param {StatementReply} reply */
function plan({ results }) {
  const steps = results.flatMap((row) => Object(row).plan).join("\n");
  return card({ title: "Plan" }, listing(steps, steps));
}

/** @param {StatementReply} reply */
function results({ results, metrics }) {
  const rows = results.slice(0, ROWS_SHOWN);
  const json = JSON.stringify(rows, null, 2);
  const body = h("div", {}, rows.length > 0 && resultTable(rows));
  const note = [
    `Results: ${count(results.length)}`,
    results.length > ROWS_SHOWN && `the first ${ROWS_SHOWN} are shown`,
    metrics.mutationCount && `documents changed: ${count(metrics.mutationCount)}`,
    metrics.elapsedTime,
  ];
  const actions = rows.length > 0 && [
    button("Table", () => fill(body, resultTable(rows))),
    button("JSON", () => fill(body, listing(json, json))),
  ];
  return card({ title: "Results", note: note.filter(Boolean).join(" · "), actions }, body);
}

/**
 * A column for each member, if the rows are objects with a few names between them.
 * @param {any[]} rows
 */
function resultTable(rows) {
  const areObjects = rows.every((row) => row && Object.getPrototypeOf(row) === Object.prototype);
  const names = areObjects ? [...new Set(rows.flatMap(Object.keys))] : [];
  if (names.length === 0 || names.length > COLUMNS_SHOWN) return table(rows, [["Value", snippet]]);
  return table(
    rows,
    names.map((name) => [name, (row) => Object.hasOwn(row, name) && snippet(row[name])]),
  );
}

/** @param {SqlIndex} index */
const collectionOf = ({ scope_id, keyspace_id }) =>
  scope_id ? `${scope_id}.${keyspace_id}` : DEFAULT_COLLECTION;

/**
 * @param {SqlIndex[]} indexes
 * @param {(index: SqlIndex) => import("../lib/dom.js").Child} action
 */
function indexTable(indexes, action) {
  if (indexes.length === 0) {
    return empty("clock", "No indexes", "None is needed. Explain names the one that would help.");
  }
  const definition = (/** @type {SqlIndex} */ { index_key, condition }) =>
    (index_key.join(", ") || "primary") + (condition ? ` WHERE ${condition}` : "");
  return table(indexes, [
    ["Name", ({ name }) => name],
    ["Collection", collectionOf, "tight"],
    ["Keys", (index) => h("code", {}, definition(index)), "wide"],
    ["State", ({ state }) => badge(state, state === "online" ? "good" : "warn"), "tight"],
    ["Entries", ({ metadata }) => metadata && count(metadata.entries), "number"],
    ["Actions", action, "tight"],
  ]);
}
