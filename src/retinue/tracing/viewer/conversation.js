// The selected task's conversation: what it was told, said and called.

import { button, fill, html, prose, redraw } from "./dom.js";
import { count, duration, number, statusPill } from "./format.js";
import { marked, mentions } from "./search.js";
import { activeTime } from "./timeline.js";

const SHOWN_AT_ONCE = 20_000;
const AS_CODE = new Set(["call", "result", "prompt"]);

/** Of a long text, the part around its first hit or else its start, with buttons for the rest. */
function excerpt(text, pattern, attributes) {
  const node = html("div", attributes);
  const show = (from, to) => {
    const more = (label, left, wider) =>
      left > 0 &&
      button(`${label} (${count(left, "character")})`, wider, {
        class: "quiet",
        "data-key": label,
      });
    const earlier = more("Show earlier", from, () =>
      show(Math.max(0, from - 5 * SHOWN_AT_ONCE), to),
    );
    const later = more("Show more", text.length - to, () => show(from, to + 5 * SHOWN_AT_ONCE));
    fill(node, earlier, marked(text.slice(from, to), pattern), later);
  };
  const hit = pattern ? text.search(pattern) : 0;
  const from = hit > SHOWN_AT_ONCE / 2 ? hit - 1_000 : 0;
  show(from, from + SHOWN_AT_ONCE);
  return node;
}

export class Conversation {
  #head = html("header");
  #entries = html("div", {
    id: "entries",
    tabindex: 0,
    role: "group",
    "aria-label": "Its conversation",
  });
  #drawn = {};
  #hit = -1;
  node = html(
    "section",
    { id: "detail", class: "card", "aria-label": "The selected task" },
    this.#head,
    this.#entries,
  );

  constructor(view) {
    this.view = view;
  }

  /** Returns whether it shows another task or search than before. */
  show(task, entries, pattern) {
    const needs =
      task.needs.slice(0, 8).join(", ") +
      (task.needs.length > 8 ? ` and ${number(task.needs.length - 8)} more` : "");
    redraw(this.#head, [task.id, task.status, needs], () => [
      html("h2", {}, "Task"),
      html("h3", {}, html("bdi", {}, task.id), statusPill(task.status)),
      needs && html("small", {}, `After ${needs}`),
    ]);
    const isNew = this.#drawn.id !== task.id || this.#drawn.source !== pattern?.source;
    const pane = this.#entries;
    const follows =
      !isNew && pane.scrollTop > 0 && pane.scrollTop + pane.clientHeight >= pane.scrollHeight - 4;
    if (isNew) fill(pane);
    for (const entry of entries.slice(isNew ? 0 : this.#drawn.length))
      pane.append(this.#entry(entry, pattern));
    this.#drawn = { id: task.id, source: pattern?.source, length: entries.length };
    if (isNew) [pane.scrollTop, this.#hit] = [0, -1];
    if (isNew && task.cause) this.#centre([...pane.querySelectorAll(".bad")].at(-1));
    if (follows) pane.scrollTop = pane.scrollHeight;
    return isNew;
  }

  say(text, kind = "faint") {
    this.#drawn = {};
    fill(this.#entries, html("p", { class: kind }, text));
  }

  /** Go to the next hit, and return it. There is none after the last. */
  nextHit() {
    const all = [...this.#entries.querySelectorAll("mark")];
    // A prompt only repeats what was said, so it counts if nothing else has the text.
    const outsidePrompts = all.filter((mark) => !mark.closest(".prompt"));
    const hit = (outsidePrompts.length ? outsidePrompts : all)[++this.#hit];
    if (!hit) {
      this.#hit = -1;
      return null;
    }
    all.forEach((mark) => mark.classList.toggle("current", mark === hit));
    hit.closest("details").open = true;
    this.#centre(hit);
    return hit;
  }

  #centre(node) {
    for (const pane of node ? [node.closest(".text"), this.#entries] : []) {
      if (pane)
        pane.scrollTop +=
          node.getBoundingClientRect().top -
          pane.getBoundingClientRect().top -
          pane.clientHeight / 2;
    }
  }

  #entry(entry, pattern) {
    const hits = pattern && mentions(entry, pattern) ? pattern : null;
    const isCode = AS_CODE.has(entry.kind);
    const isLong = entry.text.length > 300 || entry.text.split("\n", 12).length > 10;
    const about = {
      class: `text ${isCode ? "code" : "prose plain"}${isLong ? " long" : ""}`,
      dir: isCode ? null : "auto",
      tabindex: isLong && 0,
    };
    const text =
      entry.html && !hits
        ? prose(entry.text, entry.html)
        : entry.text && excerpt(entry.text, hits, about);
    const at = duration(activeTime(this.view.run, Math.max(0, entry.time - this.view.run.started)));
    const title = html(
      "summary",
      {},
      html("span", {}, marked(entry.title, hits)),
      html("small", {}, at),
    );
    const style = this.view.colourOf(entry.agent);
    return html(
      "details",
      {
        class: `entry ${entry.kind}${entry.bad ? " bad" : ""}`,
        style,
        open: entry.kind !== "prompt",
      },
      title,
      text,
    );
  }
}
