// The one view of a run, for the trace page and for the console.

import { agentTable } from "./agents.js";
import { button, card, html, redraw } from "./dom.js";
import { diffSection, FileList } from "./files.js";
import { clipped, revealed, tint } from "./format.js";
import { agentGraph, planGraph } from "./plan.js";
import { QuestionList } from "./question-list.js";
import { QuestionCard } from "./question.js";
import { causes, failedTasks, heading, headingFacts, outcome } from "./summary.js";
import { TaskBrowser } from "./tasks.js";

const GRAPHS = { Plan: planGraph, Handoffs: agentGraph };

export class RunView {
  selected = null;
  agent = null;
  #graphName = null;
  #parts = Object.fromEntries(
    ["title", "figures", "outcome", "agents", "graph", "switch", "changes"].map((name) => [
      name,
      html("div", { class: name }),
    ]),
  );
  #causes = html("section", { id: "causes", class: "card", "aria-label": "What went wrong" });
  #questions = new QuestionList();

  /**
   * `source` has `entriesOf(task)`, `allEntries(run)`, `read(file)`, `diff()` and maybe `answering`.
   * `controls` stand beside the heading, and `steering` above the answer.
   */
  constructor(source, controls, steering) {
    Object.assign(this, { source, files: new FileList(source.read), tasks: new TaskBrowser(this) });
    const parts = this.#parts;
    this.filesCard = card({ id: "files" }, "Files", this.files.node, parts.changes);
    const graphHead = html("header", {}, html("h2", {}, "Graph"), parts.switch);
    parts.graph.className = "scroller";
    const graph = html(
      "section",
      { id: "graph", class: "card", "aria-label": "Graph" },
      graphHead,
      parts.graph,
    );
    this.workArea = html(
      "div",
      { class: "columns" },
      html("div", { class: "stack" }, graph, this.tasks.node),
      this.tasks.conversation.node,
    );
    this.agentsCard = card({ id: "agents" }, "Agents", parts.agents);
    this.node = html(
      "div",
      { class: "run stack" },
      html("header", { class: "top" }, html("div", {}, parts.title, parts.figures), controls),
      this.#questions.node,
      this.#causes,
      steering,
      html(
        "div",
        { class: "columns" },
        card({ id: "outcome" }, "Answer", parts.outcome),
        this.agentsCard,
      ),
      this.filesCard,
      this.workArea,
    );
  }

  colourOf = (agent) => tint(this.places.get(agent) ?? 0);

  /** The run's own clock, which goes on between updates while it is at work. */
  get now() {
    return (
      this.run.seconds +
      (this.source.answering && this.run.status === "running"
        ? (performance.now() - this.updatedAt) / 1000
        : 0)
    );
  }

  update(run) {
    Object.assign(this, {
      run,
      updatedAt: performance.now(),
      places: new Map(run.agents.map(({ name }, place) => [name, place])),
    });
    const parts = this.#parts;
    redraw(parts.title, run.request, () => heading(run));
    redraw(parts.figures, [run.status, run.usage, run.seconds], () => headingFacts(run));
    this.#questions.update(
      run.questions.map((each) => [each.id, () => new QuestionCard(each, this.source.answering)]),
    );
    const failed = failedTasks(run);
    redraw(this.#causes, [run.status, run.reason, failed.length], () =>
      causes(run, (id) => this.reveal(id)),
    );
    this.#causes.hidden = !this.#causes.children.length;
    redraw(parts.outcome, [run.status, run.answer, run.reason, run.findings], () => outcome(run));
    this.#updateFiles(run);
    this.workArea.hidden = this.agentsCard.hidden = !run.tasks.length;
    if (!run.tasks.length) return;
    const isFirst = this.selected == null;
    this.selected ??= run.questions[0]?.task ?? failed[0]?.id ?? run.tasks[0].id;
    this.#drawAgentsAndGraph();
    this.tasks.update();
    if (isFirst) this.tasks.timeline.scrollToSelected();
  }

  select(id) {
    this.selected = id;
    this.tasks.timeline.scrollToSelected();
    this.#drawAgentsAndGraph();
    return this.tasks.showSelected();
  }

  /** Select a task, even if a filter hides it, and bring its conversation into sight. */
  async reveal(id) {
    if (!this.tasks.shown.some((task) => task.id === id)) this.tasks.clearFilters();
    this.selected = id;
    this.tasks.refresh();
    await this.select(id);
    this.tasks.conversation.node.scrollIntoView({ block: "nearest" });
  }

  /** List only this agent's tasks or, the second time, all again. */
  isolate(agent) {
    this.agent = this.agent === agent ? null : agent;
    this.#drawAgentsAndGraph();
    this.tasks.refresh();
    if (this.agent != null) this.tasks.node.scrollIntoView({ block: "nearest" });
  }

  /** Acts on a shortcut, unless the person is typing. `more` has further shortcuts by key. */
  onKey(event, more = {}) {
    if (!this.run?.tasks.length || event.ctrlKey || event.metaKey || event.altKey) return;
    const { tasks } = this;
    const clear = () => {
      tasks.clearFilters();
      this.#drawAgentsAndGraph();
      tasks.refresh();
      event.target.blur();
    };
    const keys = {
      j: () => tasks.timeline.move(1),
      k: () => tasks.timeline.move(-1),
      "/": () => tasks.focusSearch(),
      f: () => tasks.toggleFailures(),
      ...more,
    };
    const isTyping = event.target.matches("input, textarea, select");
    const action =
      event.key === "Escape"
        ? (!isTyping || event.target.id === "search") && clear
        : !isTyping && keys[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  #updateFiles({ files, attached, deleted }) {
    const written = new Set(files.map((file) => file.path));
    this.files.update([...files, ...attached.filter((file) => !written.has(file.path))]);
    redraw(this.#parts.changes, [files, deleted], () => [
      deleted.length > 0 &&
        html("p", { class: "faint" }, `Deleted: ${clipped(revealed(deleted.join(", ")), 2_000)}`),
      files.length + deleted.length > 0 && diffSection(this.source.diff),
    ]);
    this.filesCard.hidden = !(files.length + attached.length + deleted.length);
  }

  #drawAgentsAndGraph() {
    const { run, agent: picked, colourOf } = this;
    redraw(this.#parts.agents, [run.agents, picked], () =>
      agentTable(run.agents, { colourOf, picked, onPick: (name) => this.isolate(name) }),
    );
    const shown = this.#graphName ?? (run.tasks.length > 1 ? "Plan" : "Handoffs");
    const choose = (name) => () => {
      this.#graphName = name;
      this.#drawAgentsAndGraph();
    };
    redraw(this.#parts.switch, shown, () =>
      Object.keys(GRAPHS).map((name) =>
        button(name, choose(name), { "data-key": name, "aria-pressed": name === shown }),
      ),
    );
    redraw(this.#parts.graph, [shown, run.length, picked, this.selected], () =>
      GRAPHS[shown](this),
    );
  }
}
