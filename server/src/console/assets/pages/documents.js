// The document browser: keys in order on one side, the chosen document on the other.

import { escapeKey, get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { debounce, href, latest, parse } from "../lib/router.js";
import { askToDiscard, button, input } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { empty, failure } from "../ui/widgets.js";
import { newDocument, storedDocument } from "./document.js";

/** @import { Keyed, KeyPage } from "../lib/replies.js" */

const KEYS_PER_PAGE = 100;

/** @type {import("../lib/router.js").Page} */
export async function documents(visit) {
  const { bucket, query } = visit;
  const search = input({
    type: "search",
    value: query.get("prefix"),
    placeholder: "Key or prefix",
    "aria-label": "Key or prefix",
    "aria-keyshortcuts": "/",
  });
  const list = h("div", { class: "list", keydown: stepThroughKeys });
  const more = h("div", { class: "list-end" });
  const pane = h("section", { class: "card pane" });
  /** @type {Keyed | null} */
  let chosen = chosenIn(query);

  const address = (/** @type {Keyed | null} */ keyed) =>
    href("documents", { bucket, prefix: search.value, ...keyed });
  const markChosen = () => {
    if (visit.signal.aborted) return;
    history.replaceState(null, "", address(chosen));
    for (const link of list.querySelectorAll("a"))
      link.ariaCurrent = link.hash === address(chosen) ? "true" : null;
    const stop = list.querySelector("[aria-current]") ?? list.firstElementChild;
    for (const link of list.querySelectorAll("a")) link.tabIndex = link === stop ? 0 : -1;
  };

  const keyItem = (/** @type {Keyed} */ keyed) =>
    h("a", { class: "key", href: address(keyed), title: keyed.key, click: follow }, keyed.key);

  const listKeys = latest(
    async (signal, /** @type {Keyed | null} */ after) => {
      const route = path`${bucket}/_all_docs` + (after ? `?after=${escapeKey(after)}` : "");
      /** @type {KeyPage} */
      const page = await get(route, {
        query: { prefix: search.value, limit: KEYS_PER_PAGE },
        signal,
      });
      if (!after) fill(list);
      const keys = page.rows.map(keyOf);
      list.append(...keys.map(keyItem));
      const nothing = search.value ? "No key starts with that." : "This bucket is empty.";
      const showMore = button("Show more", () => listKeys(keys[keys.length - 1]), {
        class: "small",
      });
      fill(more, (page.next ?? page.next_base64) ? showMore : !list.firstChild && nothing);
      markChosen();
    },
    (error) => fill(more, failure(error)),
  );

  const showChosen = latest(
    async (signal) => {
      visit.hasUnsavedEdits = () => false;
      markChosen();
      fill(
        pane,
        chosen ? await storedDocument(visit, chosen, signal, changed) : nothingChosen(compose),
      );
    },
    (error) => fill(pane, h("div", { class: "padded" }, failure(error))),
  );

  /** @param {Keyed | null} keyed The document that was created, or null if the one shown has gone. */
  async function changed(keyed) {
    chosen = keyed;
    await Promise.all([showChosen(), listKeys(null)]);
  }

  const mayLeave = async () => !visit.hasUnsavedEdits() || askToDiscard();

  /** @param {Keyed | null} keyed */
  async function choose(keyed) {
    if (!(await mayLeave())) return;
    chosen = keyed;
    await showChosen();
  }

  /** @param {MouseEvent} event */
  function follow(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    choose(chosenIn(parse(/** @type {HTMLAnchorElement} */ (event.currentTarget).hash).query));
  }

  async function compose() {
    if (!(await mayLeave())) return;
    chosen = null;
    await showChosen();
    fill(pane, newDocument(visit, changed));
    pane.querySelector("input")?.focus();
  }

  search.oninput = debounce(150, () => listKeys(null));
  search.onkeydown = ({ key }) => {
    if (key === "Enter" && search.value) choose({ key: search.value });
    if (key === "ArrowDown") list.querySelector("a")?.focus();
  };

  await Promise.all([listKeys(null), query.has("new") ? compose() : showChosen()]);
  const add = button([icon("plus"), "New"], compose, { "aria-label": "New document" });
  const tools = h(
    "div",
    { class: "list-tools" },
    h("div", { class: "search" }, icon("search"), search),
    add,
  );
  const keys = h(
    "nav",
    { class: "card", "aria-label": "Keys" },
    tools,
    h("div", { class: "scroll" }, list, more),
  );
  return h("div", { class: "split fixed" }, keys, pane);
}

/**
 * @param {URLSearchParams} query
 * @returns {Keyed | null}
 */
function chosenIn(query) {
  const key = query.get("key");
  return key ? { key, key_base64: query.get("key_base64") ?? undefined } : null;
}

/**
 * @param {KeyPage["rows"][0]} row
 * @returns {Keyed}
 */
function keyOf({ id, id_base64 = "" }) {
  if (id) return { key: id };
  const bytes = Uint8Array.from(atob(id_base64), (byte) => byte.charCodeAt(0));
  return { key: new TextDecoder().decode(bytes), key_base64: id_base64 };
}

/** @param {KeyboardEvent} event */
function stepThroughKeys(event) {
  const { previousElementSibling, nextElementSibling } = /** @type {Element} */ (event.target);
  const next = { ArrowUp: previousElementSibling, ArrowDown: nextElementSibling }[event.key];
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  next.focus();
  next.click();
}

/** @param {() => unknown} compose */
function nothingChosen(compose) {
  const explanation = "Pick a key from the list, or type a whole key and press Enter.";
  return empty("document", "No document open", explanation, button("Write a document", compose));
}
