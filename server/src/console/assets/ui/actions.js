// Running what the user asks for. Its failure is shown, never lost, until they act on it.

import { fill, h } from "../lib/dom.js";
import { outcome } from "../lib/errors.js";
import { notice } from "./widgets.js";

/** @import { Child, Property } from "../lib/dom.js" */

const TOAST_MS = 5000;

export const toasts = h("div", { class: "toasts", "aria-live": "polite" });

/**
 * @param {string} message
 * @param {import("./widgets.js").Tone} [tone]
 */
export function toast(message, tone = "good") {
  const shown = notice(tone, message);
  fill(toasts, shown);
  setTimeout(() => shown.remove(), tone === "bad" ? 3 * TOAST_MS : TOAST_MS);
}

/** @param {unknown} error */
const toastFailure = (error) => toast(outcome(error), "bad");

/**
 * Runs `action` unless `element` is still busy with the last one. Disabling it would drop the focus.
 * @param {HTMLElement} element
 * @param {() => unknown} action
 */
export async function whileBusy(element, action) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  // The last action's toast would be mistaken for this one's.
  fill(toasts);
  try {
    await action();
  } catch (error) {
    toastFailure(error);
  } finally {
    element.ariaBusy = null;
  }
}

/**
 * @param {Child} label
 * @param {() => unknown} action
 * @param {Record<string, Property>} [properties]
 */
export function button(label, action, properties = {}) {
  const element = h("button", { type: "button", ...properties }, label);
  element.onclick = () => whileBusy(element, action);
  return element;
}

/**
 * A place for the failure of an action on what `scope` holds. The next edit or attempt clears it.
 * @param {HTMLElement} scope
 */
export function problemArea(scope) {
  const element = h("div", { class: "problem" });
  const clear = () => fill(element);
  scope.addEventListener("input", clear);
  return {
    element,
    clear,
    /** @param {() => unknown} action */
    async attempt(action) {
      clear();
      try {
        await action();
      } catch (error) {
        if (element.isConnected) fill(element, notice("bad", outcome(error)));
        else toastFailure(error);
      }
    },
  };
}

/**
 * Keeps the fields in `scope` as they are during `action`, after which a change would count for nothing.
 * @template Result
 * @param {HTMLElement} scope
 * @param {() => Result} action
 */
export async function withFieldsFixed(scope, action) {
  const fix = (/** @type {boolean} */ isFixed) => {
    for (const input of scope.querySelectorAll("input")) input.readOnly = isFixed;
    for (const select of scope.querySelectorAll("select")) select.disabled = isFixed;
  };
  fix(true);
  try {
    return await action();
  } finally {
    fix(false);
  }
}

/**
 * An action may put another control under the pointer or in focus: the next row's button, or a
 * dialog's. This keeps the rest of a double click, or a held Enter, from acting on that one too.
 */
export function ignoreStrayRepeats() {
  /** @type {Element | null} */
  let clicked = null;
  const onClick = (/** @type {MouseEvent} */ event) => {
    const control = /** @type {Element} */ (event.target).closest("a, button");
    if (event.detail === 1) clicked = control;
    else if (event.detail > 1 && control && control !== clicked) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  const onKey = (/** @type {KeyboardEvent} */ event) => {
    if (event.repeat && event.key === "Enter" && !(event.target instanceof HTMLTextAreaElement))
      event.preventDefault();
  };
  addEventListener("click", onClick, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}
