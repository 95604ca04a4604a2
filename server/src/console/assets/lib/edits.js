// Unsaved edits: where they are, and what happens to them when the stored version changes.

/** @type {WeakMap<Element, () => boolean>} */
const editors = new WeakMap();

/**
 * Sees that the user is asked before `element` is removed with unsaved edits.
 * @param {Element} element
 * @param {() => boolean} isEdited
 */
export function guard(element, isEdited) {
  element.setAttribute("data-guarded", "");
  editors.set(element, isEdited);
}

/**
 * Guards a form for something new, which is edited once any field differs from what it is now.
 * @param {HTMLFormElement} form
 */
export function guardNew(form) {
  const controls = /** @type {HTMLInputElement[]} */ ([...form.elements]);
  const values = () => JSON.stringify(controls.map(({ value, checked }) => [value, checked]));
  const untouched = values();
  guard(form, () => values() !== untouched);
}

/** What is inert does not count: it is being replaced, with the user's consent. */
export function hasUnsavedEdits() {
  return [...document.querySelectorAll("[data-guarded]")].some(
    (element) => !element.closest("[inert]") && editors.get(element)?.(),
  );
}

/**
 * The versions of one thing in an editor. The editor follows the server while it is unedited.
 * Otherwise a change on the server is a conflict, which only the user can settle.
 * @template Version
 */
export class Versions {
  #editor;

  /**
   * @param {Version} stored
   * @param {object} editor
   * @param {(version: Version) => string | null} editor.textOf Versions with equal text are alike.
   * @param {() => string | null} editor.text The same, for what the editor holds.
   * @param {(version: Version) => void} editor.load Replaces what the editor holds.
   */
  constructor(stored, editor) {
    this.#editor = editor;
    /** The version from which the edits were made. */
    this.base = stored;
    /** The latest that the server is known to have. */
    this.stored = stored;
  }

  get isEdited() {
    return this.#editor.text() !== this.#editor.textOf(this.base);
  }

  get hasConflict() {
    return this.stored !== this.base;
  }

  /** @param {Version} stored What the server has now. */
  observe(stored) {
    const { textOf, text } = this.#editor;
    this.stored = stored;
    if ([textOf(this.base), text()].includes(textOf(stored))) this.base = stored;
    else if (!this.isEdited) this.discardEdits();
  }

  /** @param {Version} stored What was written. Anything typed since then is still an edit. */
  saved(stored) {
    this.base = this.stored = stored;
  }

  discardEdits() {
    this.base = this.stored;
    this.#editor.load(this.stored);
  }

  /**
   * Notes which version the user has just agreed to replace.
   * @param {boolean} overwrites Whether that is the conflicting one.
   * @returns {() => boolean} Whether the server still has that one, or has the edits already.
   */
  consent(overwrites) {
    const { textOf, text } = this.#editor;
    const agreed = [textOf(overwrites ? this.stored : this.base), text()];
    return () => agreed.includes(textOf(this.stored));
  }
}
