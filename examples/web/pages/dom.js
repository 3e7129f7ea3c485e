// Making elements, and updating a page in place. Text never passes through a parser of HTML.

const SVG_TAGS = new Set(["svg", "path", "line", "circle"]);
const HANDLERS = /** @type {const} */ ([
  "onclick",
  "onsubmit",
  "oninput",
  "onchange",
  "onkeydown",
  "onpointermove",
  "onpointerleave",
  "onblur",
  "ontoggle",
]);

/** @typedef {{[name: string]: string | number | boolean | null | undefined | ((event: any) => unknown)}} Props */

/**
 * Makes an element, as in h("a.button", {href}, "Open").
 * @param {string} selector a tag, and any classes
 * @param {Props | null} [props] attributes, and handlers such as `onclick`
 * @param {Child[]} children
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = /** @type {HTMLElement} */ (
    SVG_TAGS.has(tag)
      ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag)
  );
  if (classes.length > 0) element.classList.add(...classes);
  for (const [name, value] of Object.entries(props ?? {})) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === false || child == null) return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/** @param {Node} node */
function identityOf(node) {
  return node instanceof Element
    ? `${node.tagName} ${node.getAttribute("data-key") ?? node.classList[0]}`
    : "text";
}

/**
 * Makes `old` like `fresh`. An element with `data-fixed` is left as it is.
 * @param {Node} old @param {Node} fresh
 */
export function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-fixed")) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) Object.assign(old, { [name]: /** @type {HTMLElement} */ (fresh)[name] });
  fill(old, [...fresh.childNodes]);
}

/**
 * Gives an element new children. It keeps each old one that has a counterpart, by `data-key` or else by tag,
 * class and order. So focus, selections, scrolling and typed text all outlast a refresh.
 * @param {Element} parent @param {Child} children
 */
export function fill(parent, children) {
  /** @type {Map<string, Node[]>} */
  const unused = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const identity = identityOf(node);
    if (!unused.has(identity)) unused.set(identity, []);
    unused.get(identity)?.push(node);
  }
  const wanted = nodesOf(children).map((fresh) => {
    const old = unused.get(identityOf(fresh))?.pop();
    if (old) update(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...unused.values()].flat()) parent.removeChild(node);

  // Moving an element takes its focus away.
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
