// Building the page. Text enters it only as text nodes, but for Markdown that Python has sanitised.

const SVG = "http://www.w3.org/2000/svg";
const sanitised = globalThis.trustedTypes?.createPolicy("markdown", { createHTML: (text) => text });

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.entries(value).forEach((rule) => node.style.setProperty(...rule));
    else if (name.startsWith("aria-") ? value != null : value != null && value !== false) {
      node.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
    }
  }
  for (const child of present(children)) node.append(child);
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS(SVG, tag), attributes, children);
export const button = (label, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, ...attributes }, label);

/** Replace a node's children. If one had the focus, its successor with the same `data-key` gets it. */
export function fill(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren();
  build(node, {}, children);
  if (focused)
    node.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  return node;
}

const drawnFrom = new WeakMap();

// A click is lost if its button is replaced between the press and the release.
const afterClick = new Map();
let pressed = null;
addEventListener("pointerdown", (event) => {
  pressed = event.button === 0 ? event.target.closest("a, button") : null;
});
for (const release of ["pointerup", "pointercancel"])
  addEventListener(release, () => {
    pressed = null;
    setTimeout(() => [...afterClick.values()].forEach((draw) => draw()));
  });

/** Fill a node only if `data` has changed, so that a live page keeps the reader's selection. */
export function redraw(node, data, children) {
  if (node.contains(pressed)) return afterClick.set(node, () => redraw(node, data, children));
  afterClick.delete(node);
  const version = JSON.stringify(data);
  if (drawnFrom.get(node) === version) return;
  drawnFrom.set(node, version);
  fill(node, children());
}

/** A text from a person or a model: its rendered Markdown if it has any, or else the text itself. */
export function prose(text, markup) {
  const node = html("div", { class: markup ? "prose" : "prose plain", dir: "auto" });
  if (markup) node.innerHTML = sanitised?.createHTML(markup) ?? markup;
  else node.textContent = text;
  return node;
}

export const card = (attributes, title, ...children) =>
  html(
    "section",
    { ...attributes, class: `card ${attributes.class ?? ""}`, "aria-label": title },
    html("h2", {}, title),
    children,
  );

/** Turns a button that starts something into one that waits for it, and shows why it failed. */
export async function attempt(control, complaint, work) {
  if (control.ariaDisabled === "true") return;
  control.ariaDisabled = "true"; // unlike `disabled`, this keeps the focus
  complaint.textContent = "";
  try {
    await work();
  } catch (error) {
    complaint.textContent = error.message;
  } finally {
    control.ariaDisabled = null;
  }
}

export const complaintLine = () => html("p", { class: "complaint", role: "alert" });

/** A form's handler, which keeps the browser from loading another page. */
export const submitting = (control, complaint, work) => (event) => {
  event.preventDefault();
  attempt(control, complaint, work);
};
