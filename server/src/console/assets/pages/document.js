// The document editor. It follows the server until the user types, and no write replaces a version
// that the user has not seen.

import { hex } from "../lib/api.js";
import {
  EDITABLE_BYTES_MAX,
  deleteDocument,
  documentRoute,
  readDocument,
  writeDocument,
} from "../lib/documents.js";
import { fill, h, patch } from "../lib/dom.js";
import { jsonFault } from "../lib/draft.js";
import { guard, guardNew, Versions } from "../lib/edits.js";
import { hasStatus } from "../lib/errors.js";
import { bytes, fromNow } from "../lib/format.js";
import { keepCurrent } from "../lib/watch.js";
import { LABELS } from "../lib/words.js";
import { button, problemArea, toast, withFieldsFixed } from "../ui/actions.js";
import { editor } from "../ui/code.js";
import { conflictNotice, refuseSave, theirVersion } from "../ui/conflict.js";
import { ask } from "../ui/dialogs.js";
import { field, form, SAVE_KEYS, saveButton } from "../ui/forms.js";
import { badge, collectionTag, empty } from "../ui/widgets.js";
import { attributesPanel } from "./document-attributes.js";

/** @import { Version } from "../lib/documents.js" */
/** @import { Keyed } from "../lib/replies.js" */

/**
 * @typedef {object} Pane The place in the document browser that an editor has.
 * @property {string} bucket
 * @property {string | undefined} collection
 * @property {boolean} mayWrite
 * @property {AbortSignal} signal Aborts when the editor is replaced.
 * @property {(keyed: Keyed) => void} created
 * @property {() => void} deleted
 */

const DUMPED_BYTES_MAX = 1024;
const TEMPLATE = '{\n  "type": "note",\n  "text": ""\n}';

/** @param {Pane} pane */
export function newDocument(pane) {
  const code = editor({ label: "Document", text: TEMPLATE });
  const names = h(
    "div",
    { class: "fields" },
    field("Key", { name: "key", required: true, class: "key" }),
    field(LABELS.ttl, { name: "ttl", type: "number", min: 0, placeholder: "Never" }),
  );
  const create = async (/** @type {Record<string, string>} */ { key, ttl }) => {
    const draft = { text: code.box.value, isJson: true, restore: String };
    const route = documentRoute(pane.bucket, { key, collection: pane.collection });
    const written = await withFieldsFixed(names, () =>
      writeDocument(route, null, draft, { ttl: ttl || 0 }),
    ).catch((error) => {
      throw hasStatus(error, 412) ? new Error("A document with this key already exists.") : error;
    });
    toast("Created the document.");
    if (pane.signal.aborted) return;
    // The text box moves to the stored document, with whatever has been typed meanwhile.
    const wasTyping = document.activeElement === code.box;
    const stored = documentEditor(
      pane,
      { key },
      { ...written, draft, flags: "0", expires: 0 },
      code,
    );
    element.replaceWith(stored.element);
    if (wasTyping) code.box.focus();
    stored.watch.refresh();
    pane.created({ key });
  };
  const body = form({ fields: [names, code.element], verb: "Create", submit: create });
  body.querySelector("button")?.setAttribute("aria-keyshortcuts", SAVE_KEYS);
  guardNew(body);
  const element = h(
    "div",
    { class: "document" },
    h("header", {}, h("h2", {}, "New document")),
    body,
  );
  return element;
}

/**
 * @param {Pane} pane
 * @param {Keyed} keyed
 */
export async function storedDocument(pane, keyed) {
  const route = documentRoute(pane.bucket, { ...keyed, collection: pane.collection });
  const version = await readDocument(route, null, pane.signal);
  const code = editor({ label: "Document", readOnly: !pane.mayWrite });
  code.load(version?.draft?.text ?? "", version?.draft?.isJson);
  return documentEditor(pane, keyed, version, code).element;
}

/**
 * A version that cannot be edited gets a NUL and its CAS, which equals no other version's text.
 * @param {Version | null} version
 */
const textOf = (version) => version && (version.draft?.text ?? `\0${version.cas}`);

/**
 * @param {Pane} pane
 * @param {Keyed} keyed
 * @param {Version | null} opened
 * @param {ReturnType<typeof editor>} code Holds the text already.
 */
function documentEditor({ bucket, collection, mayWrite, signal, deleted }, keyed, opened, code) {
  const route = documentRoute(bucket, { ...keyed, collection });
  const attributes = attributesPanel(bucket, { ...keyed, collection }, signal);
  /** @type {Versions<Version | null>} */
  const versions = new Versions(opened, {
    textOf,
    text: () => (versions.base?.draft ? code.box.value : textOf(versions.base)),
    load: (version) => code.load(version?.draft?.text ?? "", version?.draft?.isJson),
  });
  const element = h("div", { class: "document" });
  const problem = problemArea(element);
  const head = h("header");
  const conflict = h("div", { class: "problem conflict" });
  const theirs = h("div", { class: "theirs" });
  const comparison = h("div", { class: "comparison" }, code.element, theirs);
  const rest = h("div", { class: "document" });
  const watch = keepCurrent(signal, read);

  /** @param {AbortSignal} [signal] */
  async function read(signal) {
    const stored = await readDocument(route, versions.stored, signal);
    // The last failure was about another version, or about a lock that has ended.
    if (stored?.cas !== versions.stored?.cas) problem.clear();
    versions.observe(stored);
    draw();
  }

  function fault() {
    const draft = versions.base?.draft;
    return draft?.isJson && versions.isEdited ? jsonFault(draft.restore(code.box.value)) : null;
  }

  /** @param {boolean} overwrites */
  async function save(overwrites) {
    const { base } = versions;
    if (!base?.draft || !versions.isEdited) return;
    if (fault()) throw new Error("The text is not valid JSON, so nothing was saved.");
    const text = base.draft.restore(code.box.value);
    const draft = { ...base.draft, text: code.box.value, isJson: jsonFault(text) === null };
    const isAgreed = versions.consent(overwrites);
    await watch.during(async () => {
      // A lock or a touch changes the CAS and leaves the content.
      await read();
      if (!isAgreed()) return refuseSave(overwrites);
      const { stored } = versions;
      const expires = stored ? stored.expires : expiryAhead(base);
      const { flags } = versions.base ?? base;
      const query = { flags, ...(stored ? { keep_ttl: "true" } : { expires }) };
      try {
        const written = await writeDocument(route, stored, { ...draft, text }, query);
        versions.saved({ ...written, draft, flags, expires });
      } catch (error) {
        if (!hasStatus(error, 412)) throw error;
        await read();
        if (isAgreed()) throw new Error("Another write came first. Save again.", { cause: error });
        return refuseSave(overwrites);
      }
      draw();
      toast("Saved the document.");
    });
  }

  async function remove() {
    const isAgreed = versions.consent(false);
    const changed = new Error("The document has changed since you opened it, so it was kept.");
    const submit = async () => {
      await read();
      if (!versions.stored) throw new Error("The document has expired or been deleted already.");
      if (!isAgreed()) throw changed;
      await deleteDocument(route, versions.stored).catch((error) => {
        throw hasStatus(error, 412) ? changed : error;
      });
      toast("Deleted the document.");
      if (!signal.aborted) deleted();
    };
    await ask("Delete this document?", {
      fields: h(
        "p",
        {},
        h("code", {}, keyed.key),
        collectionTag(collection),
        " will be deleted. This cannot be undone.",
      ),
      verb: "Delete",
      destroys: true,
      submit: () => watch.during(submit),
    });
  }

  /** @param {string | null} found The fault in the text. */
  function actions(found) {
    const { base, stored, isEdited } = versions;
    return [
      stored &&
        button("Download", () => versions.stored && download(versions.stored, keyed.key), {
          "data-for": "download",
        }),
      stored && mayWrite && button("Delete", remove, { class: "danger", "data-for": "delete" }),
      base?.draft &&
        mayWrite &&
        saveButton(() => problem.attempt(() => save(false)), isEdited && !found),
    ];
  }

  function describeConflict() {
    const { base, stored } = versions;
    const losesExpiry = !stored && base?.expires && !expiryAhead(base);
    return conflictNotice({
      title: stored
        ? "This document has changed since you opened it."
        : "This document has expired or been deleted.",
      isGone: !stored,
      detail: [
        stored && !stored.draft && h("p", {}, "To see the current version, download it."),
        Boolean(losesExpiry) && h("p", {}, "If you create it again, it will not expire."),
      ],
      editor: { versions: [versions], problem, save, draw },
    });
  }

  function draw() {
    const { base, stored, isEdited, hasConflict } = versions;
    const found = fault();
    attributes.follow(stored);
    head.hidden = !base;
    comparison.hidden = !base?.draft;
    patch(
      head,
      h("div", {}, h("h2", { class: "key" }, keyed.key), stored && facts(stored)),
      h("div", { class: "actions" }, actions(found)),
    );
    patch(conflict, hasConflict && describeConflict());
    patch(
      theirs,
      hasConflict && stored?.draft && theirVersion(stored.draft.text, base?.draft?.text ?? ""),
    );
    if (!base) return patch(rest, noDocument(keyed, opened !== null));
    if (!base.draft) return patch(rest, dump(base.bytes));
    const state = isEdited ? "Unsaved edits" : mayWrite ? "No unsaved edits" : "Read only";
    const status = found ? `Not valid JSON: ${found}` : state;
    patch(rest, h("footer", { role: "status", class: found && "bad" }, status));
  }

  code.box.addEventListener("input", draw);
  guard(element, () => versions.isEdited);
  fill(element, head, conflict, problem.element, comparison, attributes.element, rest);
  draw();
  return { element, watch };
}

/**
 * Its expiry if that is still to come, or else 0.
 * @param {Version} version
 */
const expiryAhead = ({ expires }) => (expires > Date.now() / 1000 ? expires : 0);

/** @param {Version} version */
function facts({ bytes: content, cas, expires, draft }) {
  return h(
    "p",
    { class: "note facts" },
    h("span", {}, bytes(content.length)),
    cas ? h("span", {}, `CAS ${cas}`) : badge("locked", "warn"),
    expires > 0 && h("span", {}, `Expires ${fromNow(expires)}`),
    draft?.isJson === false && badge("not JSON"),
  );
}

/**
 * @param {Keyed} keyed
 * @param {boolean} wasShown
 */
function noDocument({ key }, wasShown) {
  const name = h("code", {}, key);
  return empty(
    "search",
    "No such document",
    wasShown ? [name, " has expired or been deleted."] : ["Nothing is stored under ", name, "."],
  );
}

/** @param {Uint8Array} content */
function dump(content) {
  const opening = content.subarray(0, DUMPED_BYTES_MAX);
  const lines = [];
  for (let offset = 0; offset < opening.length; offset += 16) {
    const row = [...opening.subarray(offset, offset + 16)];
    const text = row
      .map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "·"))
      .join("");
    lines.push(`${hex(offset).padStart(4, "0")}  ${row.map(hex).join(" ").padEnd(48)} ${text}\n`);
  }
  const size = content.length;
  const cause = size > EDITABLE_BYTES_MAX ? `is over ${bytes(EDITABLE_BYTES_MAX)}` : "is not text";
  const extent = size > opening.length ? ` These are its first ${bytes(opening.length)}.` : "";
  return [
    h("pre", { class: "dump", tabindex: 0 }, lines),
    h("footer", {}, `This document ${cause}, so it cannot be edited here.${extent}`),
  ];
}

/**
 * @param {Version} version
 * @param {string} key
 */
function download({ bytes, draft }, key) {
  // Typed as plain bytes, so that a browser never renders it as a page of this origin.
  const address = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href: address, download: key + (draft?.isJson ? ".json" : "") }).click();
  URL.revokeObjectURL(address);
}
