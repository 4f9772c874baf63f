// Finding a text, however its numbers are grouped.

import { html } from "./dom.js";

const GROUP_MARK = "[,.'’_ \\u00a0\\u202f]";
const LONG_NUMBER = /(\d{1,3}(?:[,'’_ \u00a0\u202f]\d{3})+(?!\d)|\d{4,})/;
const MOST_MARKED = 2_000;

/** Null for an empty search. "81,250" finds 81250, and "81250" finds 81,250 and 81 250. */
export function patternFor(query) {
  const literal = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");
  const figure = (text) => text.replace(/\D/g, "").replace(/\B(?=(?:\d{3})+$)/g, `${GROUP_MARK}?`);
  const parts = query.trim().split(LONG_NUMBER);
  const source = parts.map((part, n) => (n % 2 ? figure(part) : literal(part))).join("");
  return source ? new RegExp(source, "i") : null;
}

/** The text, with each hit in a `mark`. */
export function marked(text, pattern) {
  const parts = pattern ? text.split(new RegExp(`(${pattern.source})`, "i")) : [text];
  const rest = parts.splice(2 * MOST_MARKED).join("");
  return [...parts.map((part, n) => (n % 2 ? html("mark", {}, part) : part)), rest];
}

export const mentions = (entry, pattern) => pattern.test(entry.text) || pattern.test(entry.title);
