// Modal dialogs, and the question that comes before edits are lost.

import { fill, h } from "../lib/dom.js";
import { guardNew, hasUnsavedEdits } from "../lib/edits.js";
import { button, withFieldsFixed } from "./actions.js";
import { field, form } from "./forms.js";

/**
 * Shows a modal dialog, which is removed when it closes.
 * @param {string} title
 * @param {(close: () => void) => import("../lib/dom.js").Child} content
 */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title });
  const close = () => {
    element.close();
    element.remove();
  };
  element.onclose = close;
  fill(element, h("h2", {}, title), content(close));
  document.body.append(element);
  element.showModal();
  return element;
}

/** Closes those that wait for the user. One whose request is on its way stays to show the result. */
export function closeDialogs() {
  for (const element of document.querySelectorAll("dialog")) {
    if (!element.querySelector("[aria-busy]")) element.close();
  }
}

/**
 * Shows a form in a dialog, which stays open until `submit` succeeds or the user gives up. A request
 * cannot be called back, so while one is on its way the dialog cannot be cancelled.
 * @param {string} title
 * @param {import("./forms.js").FormPlan} plan
 * @returns {Promise<import("./forms.js").Values | null>} What was submitted, if it succeeded.
 */
export function ask(title, plan) {
  return new Promise((resolve) => {
    const progress = h("span", { class: "note", role: "status" });
    const element = dialog(title, (close) => {
      const cancel = button("Cancel", close);
      const setSent = (/** @type {boolean} */ isSent) => {
        cancel.disabled = isSent;
        element.setAttribute("closedby", isSent ? "none" : "closerequest");
        fill(progress, isSent && "Working. It is too late to cancel.");
      };
      const submit = async (/** @type {import("./forms.js").Values} */ values) => {
        setSent(true);
        await withFieldsFixed(element, () => plan.submit(values)).finally(() => setSent(false));
        resolve(values);
        close();
      };
      const content = form({ ...plan, submit }, [progress, cancel]);
      if (!plan.destroys) guardNew(content);
      return content;
    });
    // For browsers that do not know `closedby`.
    element.oncancel = (event) => progress.firstChild && event.preventDefault();
    element.addEventListener("close", () => resolve(null));
  });
}

/**
 * Asks the user to type the name of what is about to be lost.
 * @param {string} verb
 * @param {{noun: string, name: string, loss: string, destroy: () => Promise<unknown>}} plan
 */
export function askToDestroy(verb, { noun, name, loss, destroy }) {
  return ask(`${verb} ${name}?`, {
    verb,
    destroys: true,
    fields: [
      h("p", {}, loss),
      field(`Type the ${noun}'s name to confirm`, { name: "name", required: true }),
    ],
    submit(typed) {
      if (typed.name !== name) throw new Error(`That is not this ${noun}'s name.`);
      return destroy();
    },
  });
}

export async function askToDiscard() {
  const fields = h("p", {}, "Your edits have not been saved.");
  const plan = { fields, verb: "Discard", destroys: true, submit() {} };
  return Boolean(await ask("Discard your edits?", plan));
}

/** @type {Promise<boolean> | null} */
let leaving = null;

/** Whether the editors on the page may be replaced. Callers that overlap share one question. */
export async function mayLeave() {
  if (!hasUnsavedEdits()) return true;
  return (leaving ??= askToDiscard().finally(() => (leaving = null)));
}
