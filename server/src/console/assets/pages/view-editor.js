// The view editor. As the functions are typed, the server tries them on some documents.

import { get, hasStatus, path, send } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { debounce, go, href, latest, poll } from "../lib/router.js";
import { editor, snippet } from "../ui/code.js";
import { ask, button, field, labelled, select, toast } from "../ui/forms.js";
import { badge, empty, failure, keyLink, notice } from "../ui/widgets.js";
import { rowTable } from "./view-query.js";

/** @import { Design, DesignInfo, Failure, Trial, View } from "../lib/replies.js" */
/** @import { Visit } from "../lib/router.js" */
/** @import { SavedView } from "./views.js" */

const NEW_MAP = "function (doc, meta) {\n  emit(meta.id, null);\n}";
const NEW_REDUCE = "function (keys, values, rereduce) {\n  return sum(values);\n}";
const BUILT_IN_REDUCES = ["_count", "_sum", "_stats"];
const TYPING_PAUSE_MS = 300;
const PREVIEW_ROWS_MAX = 50;
const FAILURES_SHOWN = 3;

/**
 * @param {Visit} visit
 * @param {SavedView | null} saved Null for a new view.
 */
export async function viewEditor(visit, saved) {
  const { bucket } = visit;
  const { map = NEW_MAP, reduce = "", cache_ttl } = saved?.definition ?? {};
  const isCustom = reduce !== "" && !BUILT_IN_REDUCES.includes(reduce);
  const preview = livePreview(visit, () => definition());
  const changed = debounce(TYPING_PAUSE_MS, preview.refresh);
  const mapEditor = editor({ label: "Map function", text: map, changed });
  const reduceEditor = editor({
    label: "Reduce function",
    text: isCustom ? reduce : NEW_REDUCE,
    changed,
  });
  /** @type {[string, string][]} */
  const reduces = [
    ["", "None"],
    ...BUILT_IN_REDUCES.map((name) => /** @type {[string, string]} */ ([name, name])),
    ["custom", "A function"],
  ];
  const reduceKind = select("reduce", reduces, isCustom ? "custom" : reduce);
  reduceKind.onchange = () => {
    reduceEditor.element.hidden = reduceKind.value !== "custom";
    preview.refresh();
  };
  reduceEditor.element.hidden = !isCustom;

  const problem = h("div", { class: "problem" });
  const inputs = h(
    "form",
    { submit: (event) => event.preventDefault() },
    !saved &&
      h(
        "div",
        { class: "fields" },
        field("Design document", { name: "design", required: true }),
        field("View name", { name: "view", required: true }),
      ),
    h("div", { class: "field" }, h("span", {}, "Map"), mapEditor.element),
    h(
      "div",
      { class: "fields" },
      labelled("Reduce", reduceKind),
      field("Cache results (seconds)", {
        name: "cache_ttl",
        type: "number",
        min: 0,
        value: cache_ttl,
        placeholder: "Off",
      }),
    ),
    reduceEditor.element,
  );
  const values = () =>
    /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(inputs)));
  const definition = () => ({
    map: sourceIn(mapEditor.box, map),
    reduce:
      reduceKind.value === "custom"
        ? sourceIn(reduceEditor.box, reduce)
        : reduceKind.value || undefined,
    cache_ttl: values().cache_ttl ? Number(values().cache_ttl) : undefined,
  });
  const opened = JSON.stringify(definition());
  visit.hasUnsavedEdits = () => JSON.stringify(definition()) !== opened;

  const leave = (
    /** @type {string} */ message,
    /** @type {Record<string, string>} */ destination = {},
  ) => {
    visit.hasUnsavedEdits = () => false;
    toast(message);
    go(href("views", { bucket, ...destination }));
  };
  const save = async () => {
    if (!inputs.reportValidity()) return;
    const { design, view } = saved ?? values();
    await replaceView(bucket, design, view, saved?.definition, {
      ...saved?.definition,
      ...definition(),
    }).then(
      () => leave("Saved the view.", { design, view }),
      (error) => fill(problem, failure(error)),
    );
  };
  const remove = (/** @type {SavedView} */ { design, view, definition }) =>
    ask("Delete this view?", {
      fields: h(
        "p",
        {},
        "Queries of ",
        h("code", {}, `${design}/${view}`),
        " will fail from now on. No document is deleted.",
      ),
      verb: "Delete",
      destroys: true,
      submit: () =>
        replaceView(bucket, design, view, definition, undefined).then(() =>
          leave("Deleted the view."),
        ),
    });

  const health = saved && (await indexHealth(visit, saved));
  preview.refresh();
  const title = saved
    ? h("h2", { class: "key" }, `${saved.design}/${saved.view}`)
    : h("h2", {}, "New view");
  const actions = [
    saved && button("Delete", () => void remove(saved), { class: "danger" }),
    button("Save", save, { class: "primary", "aria-keyshortcuts": "Control+S Meta+S" }),
  ];
  return h(
    "section",
    { class: "card pane" },
    h("header", {}, h("div", {}, title, health?.facts), h("div", { class: "actions" }, actions)),
    problem,
    health?.faults,
    h("div", { class: "workbench" }, inputs, preview.element),
  );
}

/**
 * A text box drops carriage returns. An unedited function gets them back, or its view would be rebuilt.
 * @param {HTMLTextAreaElement} box
 * @param {string} saved
 */
function sourceIn({ value }, saved) {
  return value === saved.replace(/\r\n?/g, "\n") ? saved : value;
}

/**
 * Changes one view of a design document. That is read afresh, so that what others have done to its
 * other views is kept; if they have changed this one, nothing is written.
 * @param {string} bucket
 * @param {string} design
 * @param {string} view
 * @param {View | undefined} expected
 * @param {View | undefined} wanted
 */
async function replaceView(bucket, design, view, expected, wanted) {
  const route = path`${bucket}/_design/${design}`;
  /** @type {Design} */
  const current = await get(route).catch((error) =>
    hasStatus(error, 404) ? {} : Promise.reject(error),
  );
  const views = new Map(Object.entries(current.views ?? {}));
  if (JSON.stringify(views.get(view)) !== JSON.stringify(expected)) {
    throw new Error(
      expected
        ? "This view has changed since you opened it. Reload the page to see how."
        : "A view with this name already exists.",
    );
  }
  if (wanted) views.set(view, wanted);
  else views.delete(view);
  if (views.size === 0 && Object.keys(current).length === 1) await send("DELETE", route);
  else await send("PUT", route, { json: { ...current, views: Object.fromEntries(views) } });
}

/**
 * @param {Visit} visit
 * @param {SavedView} saved
 */
async function indexHealth({ bucket, signal }, { design, view }) {
  const facts = h("p", { class: "note facts" });
  const faults = h("div", { class: "problem" });
  await poll(signal, 2000, async () => {
    /** @type {DesignInfo} */
    const { pending_docs, views } = await get(path`${bucket}/_design/${design}/_info`, { signal });
    const { rows, engine, engine_reason, error, failed_docs, failures } = views[view];
    patch(
      facts,
      h("span", {}, plural(rows, "row")),
      h(
        "span",
        {},
        engine === "boa" ? `Runs in boa${engine_reason ? `: ${engine_reason}` : ""}` : "Compiled",
      ),
      error
        ? badge("stopped", "bad")
        : pending_docs > 0
          ? badge(`${count(pending_docs)} to index`, "warn")
          : badge("up to date", "good"),
    );
    patch(
      faults,
      error && notice("bad", error),
      failed_docs > 0 && failureList(bucket, "The saved function", failed_docs, failures),
    );
  });
  return { facts, faults };
}

/**
 * @param {Visit} visit
 * @param {() => View} definition
 */
function livePreview({ bucket }, definition) {
  const summary = h("span", { role: "status" });
  const result = h("div", { class: "scroll", tabindex: 0 });
  const keyBox = h("input", {
    class: "small",
    placeholder: "Try one key",
    "aria-label": "Key to try",
    spellcheck: "false",
  });
  const refresh = latest(
    async (signal) => {
      const keys = keyBox.value ? [keyBox.value] : undefined;
      const json = { ...definition(), keys, limit: PREVIEW_ROWS_MAX };
      /** @type {Trial} */
      const trial = await (await send("POST", path`${bucket}/_try_view`, { json, signal })).json();
      fill(
        summary,
        `${plural(trial.total_rows, "row")} from ${plural(trial.documents, "document")}`,
      );
      fill(result, trialResult(bucket, trial));
    },
    (error) => {
      fill(summary);
      fill(result, failure(error));
    },
  );
  keyBox.oninput = debounce(TYPING_PAUSE_MS, refresh);
  const head = h("header", {}, h("div", {}, h("h3", {}, "Preview"), summary), keyBox);
  return {
    refresh,
    element: h("section", { class: "preview", "aria-label": "Preview" }, head, result),
  };
}

/**
 * @param {string} bucket
 * @param {Trial} trial
 */
function trialResult(bucket, { documents, rows, errors, reduced, error }) {
  const why =
    documents > 0
      ? "The function emitted nothing for the documents that were tried."
      : "There is no document to try the function on.";
  return [
    error && notice("bad", error),
    errors.length > 0 && failureList(bucket, "This function", errors.length, errors),
    reduced !== undefined && h("p", { class: "reduced" }, "Reduced to ", snippet(reduced)),
    rows.length > 0
      ? rowTable(bucket, rows)
      : !error && errors.length === 0 && empty("code", "No rows", why),
  ];
}

/**
 * @param {string} bucket
 * @param {string} subject
 * @param {number} total
 * @param {Failure[]} failures
 */
function failureList(bucket, subject, total, failures) {
  const examples = failures
    .slice(0, FAILURES_SHOWN)
    .map(({ id, reason }) => h("p", {}, keyLink(bucket, id), `: ${reason}`));
  return notice("warn", h("b", {}, `${subject} fails on ${plural(total, "document")}.`), examples);
}
