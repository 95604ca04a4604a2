// A stored document as text to edit, and the way back.
//
// Nothing is parsed into values, so numbers, escapes, member order and repeated members stay as they
// were written. A text box also needs two changes of layout: one-line JSON is indented, and carriage
// returns, which browsers drop, are hidden. Each is made only if undoing it gives the stored bytes.

/**
 * @typedef {object} Draft
 * @property {string} text What to show in the editor.
 * @property {boolean} isJson
 * @property {(edited: string) => string} restore What to store for the edited text.
 */

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^ \t\r\n{}[\],:"]+/g;
const VISIBLE_RETURN = "\u240d";
/** Deeper levels are indented no further, so that the text stays in proportion to the document. */
const INDENT_LEVELS_MAX = 16;

/**
 * @param {Uint8Array} stored
 * @returns {Draft | null} Null if the bytes cannot be edited as text without harm.
 */
export function draftOf(stored) {
  const original = decode(stored);
  if (original === null) return null;
  const isJson = jsonFault(original) === null;
  /** @type {Omit<Draft, "isJson">[]} */
  const layouts = [
    ...(isJson ? ["", " "].map((space) => indented(original, space)) : []),
    ...["\n", "\r\n"].map((end) => ({
      text: original.replace(/\r\n?/g, "\n"),
      restore: (/** @type {string} */ edited) => edited.replaceAll("\n", end),
    })),
    {
      text: original.replaceAll("\r", VISIBLE_RETURN),
      restore: (edited) => edited.replaceAll(VISIBLE_RETURN, "\r"),
    },
  ];
  const faithful = layouts.find(({ text, restore }) => restore(text) === original);
  return faithful ? { ...faithful, isJson } : null;
}

/**
 * Why `text` is not JSON, or null if it is.
 * @param {string} text
 */
export function jsonFault(text) {
  try {
    JSON.parse(text);
    return null;
  } catch (error) {
    return /** @type {SyntaxError} */ (error).message;
  }
}

/** @param {Uint8Array} stored */
function decode(stored) {
  if (stored.includes(0)) return null;
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(stored);
  } catch {
    return null;
  }
}

/**
 * The layout of JSON on one line, with `space` after each comma and colon.
 * @param {string} original
 * @param {string} space
 */
function indented(original, space) {
  const ending = original.slice(original.trimEnd().length);
  const spaced = (/** @type {string} */ token) =>
    token === "," || token === ":" ? token + space : token;
  return {
    text: indent(tokens(original)),
    restore: (/** @type {string} */ edited) =>
      jsonFault(edited) === null ? tokens(edited).map(spaced).join("") + ending : edited,
  };
}

/**
 * @param {string} json
 * @returns {string[]}
 */
function tokens(json) {
  return json.match(TOKEN) ?? [];
}

/** @param {string[]} tokens */
function indent(tokens) {
  let depth = 0;
  let previous = "";
  let text = "";
  for (const token of tokens) {
    const follows = previous === "{" || previous === "[";
    const closes = token === "}" || token === "]";
    depth += Number(follows) - Number(closes);
    if (follows !== closes || previous === ",")
      text += `\n${"  ".repeat(Math.min(depth, INDENT_LEVELS_MAX))}`;
    text += token === ":" ? ": " : token;
    previous = token;
  }
  return text;
}
