// What surrounds every page: the sidebar, the theme, and word that the server has gone.

import { get, listBuckets, url } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { reason } from "../lib/format.js";
import { href, latest, parse } from "../lib/router.js";
import { button, toasts } from "./forms.js";
import { icon } from "./icons.js";
import { showShortcuts } from "./shortcuts.js";
import { badge, notice } from "./widgets.js";

const THEMES = ["system", "light", "dark"];
const THEME_SETTING = "taproom-theme";

export const main = h("main", { class: "stack", tabindex: -1 });
const links = h("nav", { "aria-label": "Main" });
const outage = h("div", { class: "outage" });
/** @type {string[]} */
let bucketNames = [];
let alarmCount = 0;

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
    h("aside", {}, brand, links, tools),
    h("div", { class: "content" }, outage, main),
    toasts,
  );
}

export const refreshFrame = latest(
  async (signal) => {
    const [buckets, { alarms }] = await Promise.all([
      listBuckets(signal),
      get("_alarms", { query: { active: "true" }, signal }),
    ]);
    [bucketNames, alarmCount] = [buckets.map(({ name }) => name), alarms.length];
    patch(outage);
    drawLinks();
  },
  (error) =>
    patch(
      outage,
      notice(
        "bad",
        h("b", {}, reason(error)),
        h("p", {}, "What is shown may be out of date. Trying again…"),
      ),
    ),
);

export function drawLinks() {
  const { page, query } = parse(location.hash);
  const current = (/** @type {boolean} */ isCurrent) => isCurrent && "page";
  const bucketLink = (/** @type {string} */ bucket) =>
    h(
      "a",
      {
        href: href("overview", { bucket }),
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
    h("div", { class: "bucket-links" }, bucketNames.map(bucketLink)),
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
