// What surrounds every page: the sidebar, who is logged in, and word that the page is out of date.

import { get, listBuckets, url } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { getCaller, Rights } from "../lib/rights.js";
import { href, parse } from "../lib/router.js";
import { keepCurrent, onStale } from "../lib/watch.js";
import { button, toasts } from "./actions.js";
import { icon } from "./icons.js";
import { showShortcuts } from "./shortcuts.js";
import { badge, notice } from "./widgets.js";

const THEMES = ["system", "light", "dark"];
const THEME_SETTING = "taproom-theme";

export const main = h("main", { class: "stack", tabindex: -1 });
const links = h("nav", { "aria-label": "Main" });
const identity = h("div", { class: "identity", role: "group", "aria-label": "Logged in as" });
const outage = h("div", { class: "outage" });
/** @type {{bucket: string, firstPage: string}[]} */
let openBuckets = [];
let isAdministrator = false;
let alarmCount = 0;

/** @returns {import("../lib/watch.js").Watch} What keeps the sidebar current. */
export function mountFrame() {
  const brand = h(
    "a",
    { class: "brand", href: href("buckets") },
    h("img", { src: "icon.svg", alt: "" }),
    "Taproom",
  );
  const tools = h(
    "footer",
    {},
    h("a", { href: url("metrics") }, icon("chart"), h("span", {}, "Metrics")),
    h("a", { href: url("openapi.json") }, icon("code"), h("span", {}, "OpenAPI")),
    button([icon("keyboard"), h("span", {}, "Shortcuts")], showShortcuts),
    themeButton(),
  );
  const skip = button("Skip to the page", () => main.focus(), { class: "skip" });
  fill(
    document.body,
    skip,
    h("aside", {}, brand, links, identity, tools),
    h("div", { class: "content" }, outage, main),
    toasts,
  );
  onStale(drawOutage);
  return keepCurrent(new AbortController().signal, readFrame);
}

/** @param {AbortSignal} signal */
async function readFrame(signal) {
  const [caller, buckets, { alarms }] = await Promise.all([
    getCaller(signal),
    listBuckets(signal),
    get("_alarms", { query: { active: "true" }, signal }),
  ]);
  const rights = new Rights(caller, null);
  openBuckets = buckets.map(({ name }) => ({
    bucket: name,
    firstPage: new Rights(caller, name).firstPage,
  }));
  [isAdministrator, alarmCount] = [rights.administer, alarms.length];
  drawLinks();
  drawCaller(caller, rights);
}

/** @param {string[]} reasons */
function drawOutage(reasons) {
  const doubt = h("p", {}, "What is shown may be out of date. Trying again…");
  const lines = reasons.map((reason) => h("p", {}, h("b", {}, reason)));
  patch(outage, reasons.length > 0 && notice("bad", lines, doubt));
}

/**
 * @param {import("../lib/replies.js").Caller} caller
 * @param {Rights} rights
 */
function drawCaller({ id, password_required }, rights) {
  const summaries = [
    !password_required && "No password is set",
    rights.administer && "All rights",
    rights.maySomewhere("manage") && "May manage buckets",
    rights.maySomewhere("write") && "May write documents",
    rights.maySomewhere("design") && "May edit views",
    rights.maySomewhere("collections") && "May manage collections",
    rights.maySomewhere("mutate") && "May write with SQL++",
    rights.maySomewhere("indexes") && "May manage indexes",
    (rights.maySomewhere("read") || rights.maySomewhere("select")) && "Read only",
    rights.maySomewhere("monitor") && "May only monitor",
    "No rights",
  ];
  patch(
    identity,
    icon("user"),
    h("div", { title: id }, h("b", {}, id), h("small", {}, summaries.find(Boolean))),
  );
}

export function drawLinks() {
  const { page, query } = parse();
  const current = (/** @type {boolean} */ isCurrent) => isCurrent && "page";
  const bucketLink = (/** @type {typeof openBuckets[0]} */ { bucket, firstPage }) =>
    h(
      "a",
      {
        href: href(firstPage, { bucket }),
        title: bucket,
        "aria-current": current(query.get("bucket") === bucket),
      },
      icon("bucket"),
      h("span", {}, bucket),
    );
  patch(
    links,
    h(
      "a",
      { href: href("buckets"), "aria-current": current(page === "buckets") },
      icon("grid"),
      "Buckets",
    ),
    h(
      "a",
      { href: href("alarms"), "aria-current": current(page === "alarms") },
      icon("bell"),
      "Alarms",
      alarmCount > 0 && badge(String(alarmCount), "bad"),
    ),
    h(
      "a",
      { href: href("cluster"), "aria-current": current(page === "cluster") },
      icon("server"),
      "Cluster",
    ),
    isAdministrator &&
      h(
        "a",
        { href: href("users"), "aria-current": current(page === "users"), "data-for": "users" },
        icon("user"),
        "Users",
      ),
    h("div", { class: "bucket-links" }, openBuckets.map(bucketLink)),
  );
}

function themeButton() {
  const label = h("span");
  const apply = (/** @type {string} */ theme) => {
    document.documentElement.dataset.theme = theme;
    fill(label, `Theme: ${theme}`);
  };
  const cycle = () => {
    const next =
      THEMES[(THEMES.indexOf(document.documentElement.dataset.theme ?? "") + 1) % THEMES.length];
    apply(next);
    localStorage.setItem(THEME_SETTING, next);
  };
  try {
    apply(localStorage.getItem(THEME_SETTING) ?? THEMES[0]);
  } catch {
    // The browser is set to deny sites any storage.
    apply(THEMES[0]);
  }
  return button([icon("theme"), label], cycle);
}
