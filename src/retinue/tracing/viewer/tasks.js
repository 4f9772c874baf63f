// The work of a run: which tasks are listed, which is selected, and the search through them.

import { Conversation } from "./conversation.js";
import { button, html, redraw } from "./dom.js";
import { count, number } from "./format.js";
import { mentions, patternFor } from "./search.js";
import { holdersOf, TaskTimeline } from "./timeline.js";

export class TaskBrowser {
  #found = null;
  #isShowing = null;
  #search = html("input", {
    id: "search",
    type: "search",
    placeholder: "Search",
    "aria-label": "Search the run",
  });
  #failures = button("Failures", () => this.toggleFailures(), {
    id: "failures",
    "aria-pressed": false,
  });
  #isolated = html("span");
  #count = html("span", { id: "shown", class: "faint", role: "status" });

  constructor(view) {
    Object.assign(this, {
      view,
      pattern: null,
      shown: [],
      timeline: new TaskTimeline(view),
      conversation: new Conversation(view),
    });
    const legend = html(
      "span",
      { id: "legend", "aria-hidden": true },
      ["working", "waiting", "critical path"].map((name) => [html("i", { class: name }), name]),
    );
    const tools = html(
      "header",
      {},
      html("h2", {}, "Tasks"),
      this.#search,
      this.#failures,
      this.#isolated,
      this.#count,
      legend,
    );
    this.node = html(
      "section",
      { id: "work", class: "card", "aria-label": "Tasks" },
      tools,
      this.timeline.node,
    );
    this.#search.addEventListener("input", () => this.#find());
    this.#search.addEventListener(
      "keydown",
      (event) => event.key === "Enter" && this.#goToNextHit(),
    );
  }

  focusSearch() {
    this.#search.select();
  }

  toggleFailures() {
    this.#failures.ariaPressed = this.#failures.ariaPressed !== "true";
    this.refresh();
  }

  clearFilters() {
    this.#search.value = "";
    this.#failures.ariaPressed = false;
    this.pattern = this.#found = this.view.agent = null;
  }

  /** List the tasks that pass the filters, and keep one of them selected. */
  refresh() {
    const { run, agent } = this.view;
    const onlyFailures = this.#failures.ariaPressed === "true";
    this.shown = run.tasks.filter(
      (task) =>
        (!onlyFailures || task.troubled) &&
        (agent == null || holdersOf(task).includes(agent)) &&
        (!this.#found || this.#found.has(task.id)),
    );
    const some = this.shown.length < run.tasks.length ? `${number(this.shown.length)} of ` : "";
    this.#count.textContent = some + count(run.tasks.length, "task");
    const release = () => {
      this.view.isolate(agent);
      this.#failures.focus();
    };
    redraw(
      this.#isolated,
      agent,
      () =>
        agent != null &&
        button([html("bdi", {}, agent), " ×"], release, {
          class: "chip",
          "data-key": "agent",
          "aria-label": `Stop showing only ${agent}`,
        }),
    );
    this.timeline.show(this.shown);
    if (this.shown.length && !this.shown.some((task) => task.id === this.view.selected))
      return this.view.select(this.shown[0].id);
    return this.showSelected();
  }

  async showSelected() {
    const task = this.view.run.tasks.find(({ id }) => id === this.view.selected);
    const slow = setTimeout(
      () => this.#isShowing !== task.id && this.conversation.say("Loading…"),
      150,
    );
    try {
      const entries = await this.view.source.entriesOf(task);
      if (task.id !== this.view.selected) return;
      this.#isShowing = task.id;
      if (this.conversation.show(task, entries, this.pattern) && this.pattern)
        this.#showHit(this.conversation.nextHit());
    } catch (error) {
      if (task.id !== this.view.selected) return;
      this.#isShowing = null;
      this.conversation.say(error.message, "complaint");
    } finally {
      clearTimeout(slow);
    }
  }

  /** Selects the earliest mention, which is where a wrong figure came from. */
  async #find({ again = false } = {}) {
    const pattern = (this.pattern = patternFor(this.#search.value));
    if (!pattern) {
      this.#found = null;
      return this.refresh();
    }
    if (!again) this.#count.textContent = "Searching…";
    let all;
    try {
      all = await this.view.source.allEntries(this.view.run);
    } catch (error) {
      this.#count.textContent = error.message;
      return;
    }
    if (pattern !== this.pattern) return;
    const firstMention = (task) =>
      all.get(task.id)?.find((entry) => mentions(entry, pattern))?.seq ??
      (pattern.test(task.id) ? Infinity : null);
    const found = this.view.run.tasks
      .map((task) => [task.id, firstMention(task)])
      .filter(([, seq]) => seq != null);
    this.#found = new Set(found.sort((a, b) => a[1] - b[1]).map(([id]) => id));
    if (!again && found.length) this.view.selected = found[0][0];
    this.refresh();
    if (!again) this.timeline.scrollToSelected();
  }

  /** Time has passed, and nothing has happened. */
  tick() {
    if (this.view.run.status === "running") this.timeline.draw();
    if (this.#isShowing !== this.view.selected) this.showSelected();
  }

  /** The run has moved on. */
  update() {
    return this.#found ? this.#find({ again: true }) : this.refresh();
  }

  async #goToNextHit() {
    const hit = this.conversation.nextHit();
    if (hit) return hit.scrollIntoView({ block: "nearest" });
    const listed = new Set(this.shown.map((task) => task.id));
    const ids = [...(this.#found ?? [])].filter((id) => listed.has(id));
    if (ids.length > 1)
      await this.view.select(ids[(ids.indexOf(this.view.selected) + 1) % ids.length]);
    else this.conversation.nextHit();
    this.conversation.node.querySelector("mark.current")?.scrollIntoView({ block: "nearest" });
  }

  /** In a narrow window the hit lies below the search box, which must stay in sight for typing. */
  #showHit(hit) {
    if (this.conversation.node.offsetLeft > this.node.offsetLeft)
      hit?.scrollIntoView({ block: "nearest" });
  }
}
