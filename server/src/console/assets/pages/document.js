// The document editor. Every write names the CAS that was read, so it never replaces a version that
// the user has not seen without asking.

import { hasStatus, hex, path, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { draftOf, jsonFault } from "../lib/draft.js";
import { bytes, fromNow } from "../lib/format.js";
import { editor } from "../ui/code.js";
import { ask, button, field, form, toast } from "../ui/forms.js";
import { badge, empty, failure, notice } from "../ui/widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Draft } from "../lib/draft.js" */
/** @import { Keyed } from "../lib/replies.js" */
/** @import { Visit } from "../lib/router.js" */
/** @typedef {(shown: Keyed | null) => Promise<void>} Show Reads the list again, and this document. */

/** Browsers' text boxes become unusable beyond a few megabytes. */
const EDITABLE_BYTES_MAX = 2 << 20;
const DUMPED_BYTES_MAX = 1024;
const SAVE_KEYS = "Control+S Meta+S";

/**
 * @param {string} text
 * @param {boolean} isJson
 */
const payload = (text, isJson) =>
  new Blob([text], { type: isJson ? "application/json" : "application/octet-stream" });

/** @param {string | null} cas Null if the document was locked when it was read. */
function ifMatch(cas) {
  if (cas) return { "If-Match": cas };
  throw new Error("A client had locked this document. Open it again once the lock is released.");
}

/**
 * @param {Visit} visit
 * @param {Show} show
 */
export function newDocument(visit, show) {
  const template = '{\n  "type": "note",\n  "text": ""\n}';
  const { element, box } = editor({ label: "Document", text: template, changed() {} });
  visit.hasUnsavedEdits = () => box.value !== template;
  const names = h(
    "div",
    { class: "fields" },
    field("Key", { name: "key", required: true, class: "key" }),
    field("Expires after (seconds)", { name: "ttl", type: "number", min: 0, placeholder: "Never" }),
  );
  const create = async (/** @type {Record<string, string>} */ { key, ttl }) => {
    const options = {
      query: { ttl: ttl || 0 },
      body: payload(box.value, true),
      headers: { "If-None-Match": "*" },
    };
    await send("PUT", path`${visit.bucket}/docs/${key}`, options).catch((error) => {
      throw hasStatus(error, 412) ? new Error("A document with this key already exists.") : error;
    });
    toast("Created the document.");
    await show({ key });
  };
  const body = form({ fields: [names, element], verb: "Create", submit: create });
  body.querySelector("button")?.setAttribute("aria-keyshortcuts", SAVE_KEYS);
  return [h("header", {}, h("h2", {}, "New document")), body];
}

/**
 * @param {Visit} visit
 * @param {Keyed} keyed
 * @param {AbortSignal} signal
 * @param {Show} show
 * @returns {Promise<Child>}
 */
export async function storedDocument(visit, keyed, signal, show) {
  const route = path`${visit.bucket}/docs/${keyed}`;
  const response = await send("GET", route, { signal }).catch((error) => {
    if (!hasStatus(error, 404)) throw error;
  });
  if (!response)
    return empty("search", "No such document", [
      "Nothing is stored under ",
      h("code", {}, keyed.key),
      ".",
    ]);
  let stored = await response.blob();
  let cas = response.headers.get("ETag");
  const draft =
    stored.size <= EDITABLE_BYTES_MAX ? draftOf(new Uint8Array(await stored.arrayBuffer())) : null;
  const opening = new Uint8Array(await stored.slice(0, DUMPED_BYTES_MAX).arrayBuffer());
  signal.throwIfAborted();

  const expires = response.headers.get("X-Expires");
  const flags = response.headers.get("X-Flags") ?? "0";
  const facts = h("p", { class: "note facts" });
  const problem = h("div", { class: "problem" });
  const describe = () =>
    fill(
      facts,
      h("span", {}, bytes(stored.size)),
      cas ? h("span", {}, `CAS ${cas.replaceAll('"', "")}`) : badge("locked", "warn"),
      expires && h("span", {}, `Expires ${fromNow(Number(expires))}`),
      draft?.isJson === false && badge("not JSON"),
    );

  /**
   * @param {Blob} body
   * @param {string | null} expected
   */
  async function save(body, expected = cas) {
    const reply = await send("PUT", route, {
      body,
      query: { keep_ttl: "true", flags },
      headers: ifMatch(expected),
    });
    [stored, cas] = [body, `"${(await reply.json()).cas}"`];
    describe();
  }

  const remove = () =>
    ask("Delete this document?", {
      fields: h("p", {}, h("code", {}, keyed.key), " will be deleted. This cannot be undone."),
      verb: "Delete",
      destroys: true,
      async submit() {
        await send("DELETE", route, { headers: ifMatch(cas) }).catch((error) => {
          throw hasStatus(error, 412)
            ? new Error("The document has changed since you opened it, so it was kept.")
            : error;
        });
        toast("Deleted the document.");
        await show(null);
      },
    });

  const currentCas = () =>
    send("HEAD", route).then(
      ({ headers }) => headers.get("ETag"),
      (error) =>
        Promise.reject(
          hasStatus(error, 404)
            ? new Error(
                "The document has been deleted. To keep your edits, copy them to a new one.",
              )
            : error,
        ),
    );
  const editing =
    draft && edit(visit, draft, problem, { save, currentCas, reload: () => show(keyed) });
  describe();
  const actions = [
    button("Download", () => download(stored, keyed.key + (draft?.isJson ? ".json" : ""))),
    button("Delete", () => void remove(), { class: "danger" }),
    editing?.saveButton,
  ];
  return [
    h(
      "header",
      {},
      h("div", {}, h("h2", { class: "key" }, keyed.key), facts),
      h("div", { class: "actions" }, actions),
    ),
    problem,
    ...(editing ? [editing.element, editing.status] : dump(opening, stored.size)),
  ];
}

/**
 * @param {Visit} visit
 * @param {Draft} draft
 * @param {HTMLElement} problem
 * @param {object} stored
 * @param {(body: Blob, cas?: string | null) => Promise<void>} stored.save
 * @param {() => Promise<string | null>} stored.currentCas
 * @param {() => Promise<void>} stored.reload
 */
function edit(visit, draft, problem, { save, currentCas, reload }) {
  let savedText = draft.text;
  const status = h("footer", { role: "status" });
  const { element, box } = editor({
    label: "Document",
    text: draft.text,
    isCode: draft.isJson,
    changed: report,
  });
  const saveButton = button("Save", () => attempt(), {
    class: "primary",
    "aria-keyshortcuts": SAVE_KEYS,
  });
  const isEdited = () => box.value !== savedText;
  const fault = () => (draft.isJson ? jsonFault(draft.restore(box.value)) : null);

  function report() {
    const found = isEdited() && fault();
    saveButton.ariaDisabled = String(!isEdited() || Boolean(found));
    status.className = found ? "bad" : "";
    fill(
      status,
      found ? `Not valid JSON: ${found}` : isEdited() ? "Unsaved edits" : "No unsaved edits",
    );
  }

  /** @param {string | null} [cas] */
  async function attempt(cas) {
    if (!isEdited() || fault()) return;
    const text = box.value;
    try {
      await save(payload(draft.restore(text), draft.isJson), cas);
      savedText = text;
      fill(problem);
      report();
      toast("Saved the document.");
    } catch (error) {
      fill(problem, hasStatus(error, 412) ? conflict() : failure(error));
    }
  }

  const conflict = () =>
    notice(
      "bad",
      h("b", {}, "This document has changed since you opened it."),
      h("p", {}, "Nothing was saved, and your edits are still here."),
      h(
        "div",
        { class: "actions" },
        button("Load the current version", reload, { class: "small" }),
        button("Overwrite it with mine", async () => attempt(await currentCas()), {
          class: "small danger",
        }),
      ),
    );

  visit.hasUnsavedEdits = isEdited;
  report();
  return { element, status, saveButton };
}

/**
 * @param {Uint8Array} opening
 * @param {number} size
 */
function dump(opening, size) {
  const lines = [];
  for (let offset = 0; offset < opening.length; offset += 16) {
    const row = [...opening.subarray(offset, offset + 16)];
    const text = row
      .map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "·"))
      .join("");
    lines.push(`${hex(offset).padStart(4, "0")}  ${row.map(hex).join(" ").padEnd(48)} ${text}\n`);
  }
  const cause = size > EDITABLE_BYTES_MAX ? `is over ${bytes(EDITABLE_BYTES_MAX)}` : "is not text";
  const extent = size > opening.length ? ` These are its first ${bytes(opening.length)}.` : "";
  return [
    h("pre", { class: "dump", tabindex: 0 }, lines),
    h("footer", {}, `This document ${cause}, so it cannot be edited here.${extent}`),
  ];
}

/**
 * @param {Blob} content
 * @param {string} name
 */
function download(content, name) {
  // Typed as plain bytes, so that a browser never renders it as a page of this origin.
  const address = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href: address, download: name }).click();
  URL.revokeObjectURL(address);
}
