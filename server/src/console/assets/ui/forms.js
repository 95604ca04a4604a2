// Buttons, fields, forms and dialogs. Whatever they start, its failure is shown, never lost.

import { fill, h } from "../lib/dom.js";
import { reason } from "../lib/format.js";
import { failure, notice } from "./widgets.js";

/** @import { Child, Property } from "../lib/dom.js" */
/** @typedef {Record<string, string>} Values A form's fields by name. An unticked box is absent. */

const TOAST_MS = 5000;

export const toasts = h("div", { class: "toasts", "aria-live": "polite" });

/**
 * @param {string} message
 * @param {import("./widgets.js").Tone} [tone]
 */
export function toast(message, tone = "good") {
  const shown = notice(tone, message);
  fill(toasts, shown);
  setTimeout(() => shown.remove(), tone === "good" ? TOAST_MS : 3 * TOAST_MS);
}

/**
 * Runs `action` unless `element` is still busy with the last one. Disabling it would drop the focus.
 * @param {HTMLElement} element
 * @param {() => unknown} action
 * @param {(error: unknown) => void} fail
 */
async function whileBusy(element, action, fail) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    fail(error);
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
  element.onclick = () => whileBusy(element, action, (error) => toast(reason(error), "bad"));
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function labelled(label, control, hint) {
  return h(
    "label",
    { class: "field" },
    h("span", {}, label),
    control,
    hint && h("small", {}, hint),
  );
}

/** @param {Record<string, Property>} properties */
export function input(properties) {
  return h("input", {
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    ...properties,
  });
}

/**
 * @param {string} label
 * @param {Record<string, Property>} properties
 * @param {string} [hint]
 */
export function field(label, properties, hint) {
  return labelled(label, input(properties), hint);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {boolean} checked
 */
export function checkbox(label, name, checked) {
  return h(
    "label",
    { class: "checkbox" },
    h("input", { type: "checkbox", name, checked, value: "true" }),
    label,
  );
}

/**
 * @param {string} name
 * @param {[value: string, label: string][]} choices
 * @param {string} [chosen]
 */
export function select(name, choices, chosen) {
  const options = choices.map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label),
  );
  return h("select", { name }, options);
}

/**
 * @typedef {object} FormPlan
 * @property {Child} fields
 * @property {string} verb The label of the button that submits.
 * @property {(values: Values) => unknown} submit
 * @property {boolean} [destroys]
 */

/**
 * @param {FormPlan} plan
 * @param {Child} [otherButtons]
 */
export function form({ fields, verb, submit, destroys }, otherButtons) {
  const problem = h("div");
  const submitter = h("button", { class: destroys ? "danger solid" : "primary" }, verb);
  const element = h(
    "form",
    {},
    fields,
    problem,
    h("div", { class: "actions" }, otherButtons, submitter),
  );
  element.onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    const values = /** @type {Values} */ (Object.fromEntries(new FormData(element)));
    whileBusy(
      submitter,
      () => submit(values),
      (error) => fill(problem, failure(error)),
    );
  };
  return element;
}

/**
 * Shows a modal dialog, which is removed when it closes.
 * @param {string} title
 * @param {(close: () => void) => Child} content
 */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title });
  element.onclose = () => element.remove();
  fill(
    element,
    h("h2", {}, title),
    content(() => element.close()),
  );
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * Shows a form in a dialog, which stays open until `submit` succeeds or the user gives up.
 * @param {string} title
 * @param {FormPlan} plan
 * @returns {Promise<boolean>} Whether it succeeded.
 */
export function ask(title, plan) {
  return new Promise((resolve) => {
    const element = dialog(title, (close) => {
      const submit = async (/** @type {Values} */ values) => {
        await plan.submit(values);
        resolve(true);
        close();
      };
      return form({ ...plan, submit }, button("Cancel", close));
    });
    element.addEventListener("close", () => resolve(false));
  });
}

export function askToDiscard() {
  const fields = h("p", {}, "Your edits have not been saved.");
  return ask("Discard your edits?", { fields, verb: "Discard", destroys: true, submit() {} });
}
