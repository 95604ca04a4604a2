// A bucket's views: the list of them, and the chosen one's definition and query form.

import { bucketRoute, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/router.js";
import { icon } from "../ui/icons.js";
import { empty } from "../ui/widgets.js";
import { viewEditor } from "./view-editor.js";
import { viewQuery } from "./view-query.js";

/** @import { Design, View } from "../lib/replies.js" */
/** @typedef {{design: string, view: string, definition: View}} SavedView */

/** @type {import("../lib/router.js").Page} */
export async function views(visit) {
  const { bucket, query, signal } = visit;
  /** @type {{rows: {doc: {meta: {id: string}, json: Design}}[]}} */
  const { rows } = await get(`${bucketRoute(bucket)}/ddocs`, { signal });
  const designs = rows.map(({ doc }) => {
    const design = doc.meta.id.slice("_design/".length);
    const saved = Object.entries(doc.json.views ?? {}).map(([view, definition]) => ({
      design,
      view,
      definition,
    }));
    return { design, saved };
  });
  const all = designs.flatMap(({ saved }) => saved);
  const create = (/** @type {string} */ style) =>
    h(
      "a",
      { class: `button ${style}`, href: href("views", { bucket, new: "1" }) },
      icon("plus"),
      "New view",
    );
  if (all.length === 0 && !query.has("new")) {
    const explanation =
      "A view is an index that a JavaScript function builds from your documents, and that stays up to date as they change.";
    return h(
      "section",
      { class: "card" },
      empty("code", "No views yet", explanation, create("primary")),
    );
  }

  const named = all.find(
    ({ design, view }) => design === query.get("design") && view === query.get("view"),
  );
  const chosen = query.has("view") || query.has("new") ? named : all[0];
  const link = (/** @type {SavedView} */ saved) => {
    const { design, view } = saved;
    return h(
      "a",
      {
        class: "key",
        href: href("views", { bucket, design, view }),
        title: view,
        "aria-current": saved === chosen && "true",
      },
      view,
    );
  };
  const groups = designs.flatMap(({ design, saved }) => [
    h("h3", { title: design }, `_design/${design}`),
    ...saved.map(link),
  ]);
  const list = h(
    "nav",
    { class: "card", "aria-label": "Views" },
    h("div", { class: "list-tools" }, create("wide")),
    h("div", { class: "list" }, groups),
  );

  let detail;
  if (chosen) {
    const viewRoute = path`${bucket}/_design/${chosen.design}/_view/${chosen.view}`;
    detail = [
      await viewEditor(visit, chosen),
      viewQuery(visit, viewRoute, Boolean(chosen.definition.reduce)),
    ];
  } else if (query.has("new")) {
    detail = [await viewEditor(visit, null)];
  } else {
    detail = [
      h(
        "section",
        { class: "card" },
        empty("search", "No such view", "It may have been deleted. Pick another from the list."),
      ),
    ];
  }
  return h("div", { class: "split narrow" }, list, h("div", { class: "stack" }, detail));
}
