// Building and updating the page. Strings only ever become text nodes or attribute values, so
// nothing that a user stored can become markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {string | number | boolean | null | undefined | ((event: any) => unknown)} Property */

/**
 * Makes an HTML element. A function among `properties` listens to the event it is named after.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, Property>} [properties]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = {}, ...children) {
  return furnish(document.createElement(tag), properties, children);
}

/**
 * As {@link h}, for SVG.
 * @param {string} tag
 * @param {Record<string, Property>} [properties]
 * @param {Child[]} children
 */
export function svg(tag, properties = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}

/**
 * Replaces the children of `parent`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...toNodes(children));
}

/**
 * Makes the children of `parent` look like `children`, reusing the nodes that are there, so that a
 * live page keeps its focus, selection and scroll position. A reused element keeps its listeners:
 * give one that has any a `data-for` attribute naming what they act on.
 * @param {Node} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const present = [...parent.childNodes];
  const wanted = toNodes(children);
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.appendChild(node);
    else if (identity(old) !== identity(node)) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) patchElement(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
  present.slice(wanted.length).forEach((node) => node.remove());
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element
    ? `${node.nodeName} ${node.getAttribute("data-for")}`
    : node.nodeName;
}

/**
 * @param {Element} old
 * @param {Element} wanted
 */
function patchElement(old, wanted) {
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  patch(old, [...wanted.childNodes]);
}

/**
 * @template {Element} Made
 * @param {Made} element
 * @param {Record<string, Property>} properties
 * @param {Child[]} children
 */
function furnish(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (isShown(value)) setAttribute(element, name, String(value));
  }
  for (const node of toNodes(children)) element.append(node);
  return element;
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
  // The content security policy forbids the style attribute, but not the style object.
  if (name === "style") /** @type {HTMLElement} */ (element).style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {unknown} value */
function isShown(value) {
  return value !== false && value !== null && value !== undefined;
}

/** @param {Child[]} children */
function toNodes(children) {
  return children
    .flat()
    .filter(isShown)
    .map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}
