// The tasks, each with a bar for when it worked and waited. Only the rows in sight are in the page.

import { fill, html, svg } from "./dom.js";
import { duration, statusName } from "./format.js";

const ROW = 30;
const SPARE_ROWS = 30;
const MOST_NEEDS_DRAWN = 400;
const MARKS = {
  done: "✓",
  failed: "✗",
  stopped: "■",
  cancelled: "■",
  skipped: "–",
  needs_input: "?",
  running: "●",
};

export const holdersOf = (task) =>
  task.stretches.map(([agent]) => agent).filter((agent, n, all) => agent !== all[n - 1]);

/** A moment of the run, less the pauses before it. A night's wait would hide a minute's work. */
export const activeTime = (run, time) =>
  run.pauses.reduce((left, [from, to]) => left - Math.max(0, Math.min(time, to) - from), time);

export class TaskTimeline {
  #shown = [];
  #axis = html("div", { id: "axis", "aria-hidden": true });
  #rows = html("div", { id: "rows" });
  #needs = svg("svg", { id: "needs", "aria-hidden": true, preserveAspectRatio: "none" });
  #list = html(
    "div",
    { id: "tasks", role: "listbox", tabindex: 0, "aria-label": "Tasks" },
    this.#rows,
    this.#needs,
  );
  #nothing = html("p", { class: "faint nothing", hidden: true }, "No task matches.");
  node = html("div", {}, this.#axis, this.#list, this.#nothing);

  constructor(view) {
    this.view = view;
    this.#list.addEventListener("scroll", () => this.draw());
    this.#list.addEventListener("keydown", (event) => {
      const step = {
        ArrowDown: 1,
        ArrowUp: -1,
        PageDown: 10,
        PageUp: -10,
        Home: -Infinity,
        End: Infinity,
      }[event.key];
      // At either end of the list the key is left to the page, which scrolls.
      if (step && this.move(step)) event.preventDefault();
    });
  }

  show(tasks) {
    this.#shown = tasks;
    this.#rows.style.height = `${tasks.length * ROW}px`;
    this.#list.hidden = !tasks.length;
    this.#nothing.hidden = tasks.length > 0;
    this.draw();
  }

  /** Select the task so many rows on. Returns whether that is another one. */
  move(rows) {
    const at = this.#shown.findIndex((task) => task.id === this.view.selected);
    const to = Math.max(0, Math.min(this.#shown.length - 1, at + rows));
    if (to === at || !this.#shown.length) return false;
    this.view.select(this.#shown[to].id);
    return true;
  }

  scrollToSelected() {
    const top = this.#shown.findIndex((task) => task.id === this.view.selected) * ROW;
    this.#list.scrollTop = Math.max(
      Math.min(this.#list.scrollTop, top),
      top + ROW - (this.#list.clientHeight || 10 * ROW),
    );
    this.draw();
  }

  draw() {
    const { run, now, selected } = this.view;
    const length = activeTime(run, now);
    const percent = (time) => (100 * activeTime(run, time ?? now)) / (length || 1);
    const first = Math.max(0, Math.floor(this.#list.scrollTop / ROW) - SPARE_ROWS);
    const inSight = this.#shown.slice(first, first + 3 * SPARE_ROWS);
    fill(
      this.#axis,
      [0, 1, 2, 3, 4].map((n) => html("span", {}, duration((length * n) / 4))),
    );
    fill(
      this.#rows,
      inSight.map((task, n) => this.#row(task, first + n, percent)),
    );
    const at = inSight.findIndex((task) => task.id === selected);
    if (at < 0) this.#list.removeAttribute("aria-activedescendant");
    else this.#list.setAttribute("aria-activedescendant", `task-${first + at}`);
    this.#drawNeeds(inSight, first, percent);
  }

  #row(task, place, percent) {
    const bars = task.stretches.map(([agent, status, start, end]) =>
      html("i", {
        class: { running: "work", needs_input: "asks" }[status],
        style: {
          ...this.view.colourOf(agent),
          left: `${Math.min(99.6, percent(start))}%`,
          width: `${percent(end) - percent(start)}%`,
        },
        title: `${agent}: ${statusName(status)}, ${duration((end ?? this.view.now) - start)}`,
      }),
    );
    const name = html(
      "span",
      { class: "name", style: { "padding-left": `${6 + 14 * task.depth}px` } },
      html(
        "span",
        { class: `mark ${task.status}`, role: "img", "aria-label": statusName(task.status) },
        MARKS[task.status] ?? "·",
      ),
      html("b", {}, html("bdi", {}, task.id)),
      html("small", {}, holdersOf(task).join(" → ")),
    );
    const about = {
      id: `task-${place}`,
      class: task.critical ? "task critical" : "task",
      role: "option",
      style: { top: `${place * ROW}px` },
      "aria-selected": task.id === this.view.selected,
      "aria-posinset": place + 1,
      "aria-setsize": this.#shown.length,
      onmousedown: () => this.view.select(task.id), // a live run may replace the row before a click ends
    };
    return html("div", about, name, html("span", { class: "lane" }, bars));
  }

  #drawNeeds(inSight, first, percent) {
    const rows = new Map(inSight.map((task, n) => [task.id, [task, (first + n + 0.5) * ROW]]));
    const pairs = inSight.flatMap((task) =>
      task.needs.filter((id) => rows.has(id)).map((id) => [rows.get(id), rows.get(task.id)]),
    );
    const paths = pairs.slice(0, MOST_NEEDS_DRAWN).map(([[need, from], [task, to]]) => {
      const ended = percent(need.stretches.at(-1)[3]);
      const began = percent(task.stretches.find(([, status]) => status === "running")?.[2] ?? 0);
      return svg("path", {
        d: `M${ended} ${from} V${to} H${Math.max(ended, began)}`,
        class: need.critical && task.critical && "critical",
      });
    });
    const height = this.#shown.length * ROW;
    this.#needs.setAttribute("viewBox", `0 0 100 ${height}`);
    this.#needs.setAttribute("height", height);
    fill(this.#needs, paths);
  }
}
