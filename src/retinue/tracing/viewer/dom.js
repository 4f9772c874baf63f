"use strict";
// Everything from the run enters the page as a text node, so none of it can become markup.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("agents").namespaceURI, tag), attributes, children);

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);

const HUES = [258, 165, 65, 310, 205, 125, 350, 95]; // red is kept for failures
const agentOrder = new Map(Object.keys(run.agents).map((name, place) => [name, place]));
const tint = (agent) => `--agent: oklch(0.68 0.14 ${HUES[(agentOrder.get(agent) ?? 0) % HUES.length]})`;
