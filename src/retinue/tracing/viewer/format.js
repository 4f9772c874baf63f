// Figures, times and statuses in words.

import { html } from "./dom.js";

const STATUS_NAMES = { needs_input: "needs input" };
const HUES = [258, 165, 70, 310, 205, 125, 345, 95, 285, 185]; // red is kept for failures
// Persian, Indic scripts and emoji need the joiners and the first variation selectors.
const INVISIBLE = /(?![\t\n\u200c\u200d\ufe0e\ufe0f])[\p{Cc}\p{Zl}\p{Zp}\p{DI}\ufff9-\ufffb]/gu;

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;
export const clipped = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);
export const statusName = (status) => STATUS_NAMES[status] ?? status;
export const statusPill = (status, attributes) =>
  html("span", { class: `pill ${status}`, ...attributes }, statusName(status));
export const tint = (place) => ({
  "--agent": `oklch(0.68 0.14 ${HUES[Math.max(0, place) % HUES.length]})`,
});

/** Spells out the characters that could hide or reorder what a person is about to approve or open. */
export const revealed = (text) =>
  text.replace(INVISIBLE, (character) => {
    const code = character.codePointAt(0).toString(16).padStart(4, "0");
    return code.length > 4 ? `\\u{${code}}` : `\\u${code}`;
  });

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800
    ? `${(seconds / 3600).toFixed(1)} h`
    : `${Math.round(seconds / 86_400)} days`;
}

/** Null if the price of some call is not known. */
export function price({ cost, model_calls: calls }) {
  if (cost == null || !calls) return null;
  return cost > 0 && cost < 0.0001 ? "<$0.0001" : `$${cost.toFixed(cost < 1 ? 4 : 2)}`;
}

export function size(bytes) {
  if (bytes < 1000) return count(bytes, "byte");
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

const MOMENT = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  return html(
    "time",
    { datetime: date.toISOString(), title: date.toString() },
    MOMENT.format(date),
  );
}

/** Short facts in a row. Each is isolated, so that one in Arabic does not reorder the others. */
export const facts = (...items) =>
  html(
    "p",
    { class: "facts" },
    items.filter(Boolean).map((item) => html("bdi", {}, item)),
  );
