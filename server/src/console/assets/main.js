// The console's entry point: shows the page that the address names.
//
// `lib/` knows nothing of the look, `ui/` holds the shared pieces, and each page is a function in
// `pages/` from a visit to its content. Imports run one way: pages -> ui -> lib.

import { bucketRoute, get } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { reason } from "./lib/format.js";
import { go, href, parse, poll } from "./lib/router.js";
import { alarms } from "./pages/alarms.js";
import { buckets } from "./pages/buckets.js";
import { documents } from "./pages/documents.js";
import { keys } from "./pages/keys.js";
import { overview } from "./pages/overview.js";
import { settings } from "./pages/settings.js";
import { traces } from "./pages/traces.js";
import { views } from "./pages/views.js";
import { askToDiscard, button } from "./ui/forms.js";
import { drawLinks, main, mountFrame, refreshFrame } from "./ui/frame.js";
import { runShortcut } from "./ui/shortcuts.js";
import { empty } from "./ui/widgets.js";

/** @import { Page, Visit } from "./lib/router.js" */
/** @typedef {{name: string, title: string, render: Page}} Entry */

/** @type {Entry[]} */
const SERVER_PAGES = [
  { name: "buckets", title: "Buckets", render: buckets },
  { name: "alarms", title: "Alarms", render: alarms },
];

/** @type {Entry[]} */
const BUCKET_PAGES = [
  { name: "overview", title: "Overview", render: overview },
  { name: "documents", title: "Documents", render: documents },
  { name: "views", title: "Views", render: views },
  { name: "keys", title: "Hot and big keys", render: keys },
  { name: "traces", title: "Slow requests", render: traces },
  { name: "settings", title: "Settings", render: settings },
];

let leave = new AbortController();
/** @type {Visit | undefined} */
let visit;

async function show() {
  leave.abort();
  const { signal } = (leave = new AbortController());
  const { page, query } = parse(location.hash);
  const bucket = query.get("bucket") ?? "";
  const entry = (bucket ? BUCKET_PAGES : SERVER_PAGES).find(({ name }) => name === page);
  const started = (visit = { bucket, query, signal, hasUnsavedEdits: () => false });
  drawLinks();
  refreshFrame();
  main.ariaBusy = "true";
  let content;
  try {
    if (!entry) throw new Error("There is no such page.");
    // Otherwise a missing bucket would look like a missing document.
    if (bucket) await get(bucketRoute(bucket), { signal });
    content = [bucket ? bucketHead(bucket, page) : null, await entry.render(started)];
  } catch (error) {
    content = [unavailable(error)];
  }
  if (signal.aborted) return;
  document.title = [entry?.title, bucket, "Taproom"].filter(Boolean).join(" · ");
  main.ariaBusy = null;
  const hadFocus = main.contains(document.activeElement);
  fill(main, ...content);
  if (hadFocus) main.focus();
  scrollTo(0, 0);
}

/**
 * @param {string} bucket
 * @param {string} page
 */
function bucketHead(bucket, page) {
  const tabs = BUCKET_PAGES.map(({ name, title }, index) =>
    h(
      "a",
      {
        href: href(name, { bucket }),
        "aria-current": name === page && "page",
        "aria-keyshortcuts": index + 1,
      },
      title,
    ),
  );
  return h(
    "header",
    { class: "bucket-head" },
    h("h1", {}, bucket),
    h("nav", { class: "tabs", "aria-label": "Bucket" }, tabs),
  );
}

/** @param {unknown} error */
function unavailable(error) {
  const home = h("a", { class: "button", href: href("buckets") }, "See all buckets");
  return h(
    "section",
    { class: "card" },
    empty(
      "warning",
      "This page cannot be shown",
      reason(error),
      button("Try again", () => go()),
      home,
    ),
  );
}

addEventListener("hashchange", async ({ oldURL }) => {
  if (visit?.hasUnsavedEdits()) {
    const wanted = location.hash;
    history.replaceState(null, "", new URL(oldURL).hash);
    if (!(await askToDiscard())) return;
    history.replaceState(null, "", wanted);
  }
  show();
});
addEventListener("beforeunload", (event) => visit?.hasUnsavedEdits() && event.preventDefault());
addEventListener("keydown", runShortcut);

mountFrame();
show();
poll(new AbortController().signal, 3000, refreshFrame);
