// Builds the page from nodes. No string is ever parsed as HTML, so a key can only be text.

export const byId = (id) => document.getElementById(id);

const isShown = (child) => child !== null && child !== undefined && child !== false;

function fill(node, attributes, children) {
  const named = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (isShown(value) && value !== "") node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(isShown));
  return node;
}

/** `attributes` is an object, or else a class. */
export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Changes only what differs, so that focus, selection and a click in progress outlast a refresh. */
export function show(id, ...children) {
  patchChildren(byId(id), html("div", "", ...children));
}

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((next, at) => {
    const node = parent.childNodes[at];
    if (!node) parent.append(next);
    else if (node.nodeName !== next.nodeName) node.replaceWith(next);
    else if (!node.isEqualNode(next)) patch(node, next);
  });
}

function patch(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) node.setAttribute(name, value);
  patchChildren(node, model);
}

export const empty = (text) => html("p", "empty", text);

export function keyLink({ text, id }, db) {
  const href = id === null ? null : `#${new URLSearchParams({ db, id })}`;
  return html("a", { class: "key", href, title: text }, text || html("i", "", "the empty key"));
}
