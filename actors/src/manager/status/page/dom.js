// Builds and updates elements. Strings only ever become text nodes, never markup.

/** @typedef {Node | string | false | null} Child */
/** @typedef {Record<string, string | number>} Attributes */

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(element: Element, attributes: Attributes, children: Child[]) => Element} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
const present = (children) => children.filter((child) => child !== false && child !== null);

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Gives `parent` these children by changing only what differs, so that focus, selected text and
 * animations survive. Children pair up by `data-key`, or else by position.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  const wanted = present(children).map((child) =>
    child instanceof Node ? child : new Text(child),
  );
  const identities = new Set(wanted.map(identity));
  const existing = new Map([...parent.childNodes].map((node, at) => [identity(node, at), node]));
  for (const [id, node] of existing) if (!identities.has(id)) node.remove();

  let next = parent.firstChild;
  for (const [at, node] of wanted.entries()) {
    const id = identity(node, at);
    const old = existing.get(id);
    existing.delete(id);
    if (old) update(old, node);
    if (old && old === next) next = old.nextSibling;
    else parent.insertBefore(old ?? node, next);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @type {(node: Node, position: number) => string} */
const identity = (node, position) =>
  `${node.nodeName} ${(node instanceof Element && node.getAttribute("data-key")) || position}`;

/** @type {(old: Node, fresh: Node) => void} */
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  render(old, ...fresh.childNodes);
}
