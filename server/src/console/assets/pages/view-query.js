// The query form of a saved view, and its rows, a page at a time.

import { send, url } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { jsonFault } from "../lib/draft.js";
import { count, duration, plural } from "../lib/format.js";
import { latest } from "../lib/router.js";
import { snippet } from "../ui/code.js";
import { button, checkbox, field, labelled, select, toast } from "../ui/forms.js";
import { card, empty, failure, keyLink, table } from "../ui/widgets.js";

/** @import { QueryResult, Row } from "../lib/replies.js" */

const ROWS_PER_PAGE_MAX = 1000;
const KEY_FIELDS = { key: "Key", startkey: "Start key", endkey: "End key" };

/** @type {[query: string, label: string][]} */
const REDUCTIONS = [
  ["reduce=false", "Map rows"],
  ["reduce=true", "One total"],
  ["group=true", "Group by key"],
  ["group_level=1", "Group level 1"],
  ["group_level=2", "Group level 2"],
  ["group_level=3", "Group level 3"],
];

/**
 * @param {import("../lib/router.js").Visit} visit
 * @param {string} route
 * @param {boolean} hasReduce
 */
export function viewQuery({ bucket, query }, route, hasReduce) {
  const result = h("div");
  const inputs = h(
    "form",
    { class: "query", "aria-label": "Query" },
    Object.entries(KEY_FIELDS).map(([name, label]) =>
      field(label, { name, class: "key", placeholder: "Any", value: query.get(name) }),
    ),
    hasReduce && labelled("Show", select("reduction", REDUCTIONS)),
    field("Limit", {
      name: "limit",
      type: "number",
      min: 1,
      max: ROWS_PER_PAGE_MAX,
      value: 10,
      required: true,
    }),
    checkbox("Descending", "descending", false),
    h("button", { class: "primary" }, "Run"),
  );

  const run = latest(
    async (signal, /** @type {URLSearchParams} */ parameters, /** @type {number} */ skip) => {
      const limit = Number(parameters.get("limit"));
      // One row more than the page tells whether there is another.
      const range = { ...Object.fromEntries(parameters), skip, limit: limit + 1 };
      const started = performance.now();
      const response = await send("GET", route, { query: range, signal });
      /** @type {QueryResult} */
      const { rows, total_rows } = await response.json();
      const page = rows.slice(0, limit);
      const turn = (
        /** @type {string} */ label,
        /** @type {number} */ step,
        /** @type {boolean} */ isPossible,
      ) =>
        button(label, () => run(parameters, skip + step).then(() => focusButton(result, label)), {
          class: "small",
          disabled: !isPossible,
        });
      const facts = [
        page.length > 0 && `Rows ${count(skip + 1)} to ${count(skip + page.length)}`,
        total_rows !== undefined && `${plural(total_rows, "row")} in the view`,
        duration(1000 * (performance.now() - started)),
        response.headers.get("X-Cache") === "hit" && "From the cache",
      ];
      fill(
        result,
        page.length > 0
          ? rowTable(bucket, page)
          : empty(
              "search",
              "No rows",
              "Nothing in the view matches. A number and a string are different keys.",
            ),
        h(
          "footer",
          {},
          h(
            "p",
            { class: "facts", role: "status" },
            facts.map((fact) => fact && h("span", {}, fact)),
          ),
          h(
            "div",
            { class: "actions" },
            turn("Previous", -limit, skip > 0),
            turn("Next", limit, rows.length > limit),
          ),
        ),
      );
    },
    (error) => fill(result, h("div", { class: "padded" }, failure(error))),
  );

  inputs.onsubmit = (event) => {
    event.preventDefault();
    run(parametersOf(inputs), 0);
  };
  run(parametersOf(inputs), 0);

  const copy = async () => {
    const address = url(route, parametersOf(inputs));
    if (!navigator.clipboard) return void prompt("The query's address:", address);
    await navigator.clipboard.writeText(address);
    toast("Copied the query's address.");
  };
  const note = 'Keys are JSON, such as 525 or ["Belgium", {}]. Anything else is taken as a string.';
  return card(
    { title: "Query", note, actions: button("Copy URL", copy, { class: "small" }) },
    inputs,
    result,
  );
}

/** @param {HTMLFormElement} inputs */
function parametersOf(inputs) {
  const { reduction, ...values } = /** @type {Record<string, string>} */ (
    Object.fromEntries(new FormData(inputs))
  );
  const parameters = new URLSearchParams(reduction);
  for (const [name, value] of Object.entries(values)) {
    // What opens like JSON is sent as it is, so that a slip in it is an error and not an empty result.
    const isBareString = name in KEY_FIELDS && !/^\s*["[{]/.test(value) && jsonFault(value);
    if (value) parameters.set(name, isBareString ? JSON.stringify(value) : value);
  }
  return parameters;
}

/**
 * @param {HTMLElement} parent
 * @param {string} label
 */
function focusButton(parent, label) {
  [...parent.querySelectorAll("button")].find(({ textContent }) => textContent === label)?.focus();
}

/**
 * @param {string} bucket
 * @param {Row[]} rows
 */
export function rowTable(bucket, rows) {
  /** @type {import("../ui/widgets.js").Column<Row>[]} */
  const columns = [
    ["Key", ({ key }) => snippet(key)],
    ["Value", ({ value }) => snippet(value)],
  ];
  if (rows[0].id !== undefined) columns.push(["Document", ({ id = "" }) => keyLink(bucket, id)]);
  return table(rows, columns);
}
