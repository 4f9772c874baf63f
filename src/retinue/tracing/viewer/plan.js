// A run's two graphs: its tasks with what each needs, and its agents with who passed work to whom.

import { html } from "./dom.js";
import { count, number, statusName } from "./format.js";
import { drawGraph } from "./graph.js";

const MOST_SINGLE_TASKS = 12;
const MOST_BOXES = 300;

/** Each task's column, which is one past those of its parent and of all that it needs. */
function taskColumns(tasks) {
  const columns = new Map();
  const awaited = new Map();
  const followers = new Map(tasks.map((task) => [task.id, []]));
  for (const task of tasks) {
    const before = task.parent == null ? [] : [task.parent, ...task.needs];
    before.forEach((id) => followers.get(id).push(task.id));
    awaited.set(task.id, before.length);
    columns.set(task.id, 0);
  }
  const ready = [tasks[0].id];
  for (const id of ready) {
    for (const next of followers.get(id)) {
      columns.set(next, Math.max(columns.get(next), columns.get(id) + 1));
      if (awaited.set(next, awaited.get(next) - 1).get(next) === 0) ready.push(next);
    }
  }
  return columns;
}

/** In a crowded column, the tasks that one agent has in one state share a box. */
export function planGraph(view) {
  const tasks = view.run.tasks;
  const columns = taskColumns(view.run.tasks);
  const crowds = Map.groupBy(tasks, (task) => columns.get(task.id));
  const keyOf = (task) => {
    const column = columns.get(task.id);
    return JSON.stringify(
      crowds.get(column).length > MOST_SINGLE_TASKS ? [column, task.agent, task.status] : task.id,
    );
  };
  const keys = new Map(tasks.map((task) => [task.id, keyOf(task)]));
  const groups = [...Map.groupBy(tasks, (task) => keys.get(task.id))];
  const box = ([key, group]) => {
    const [{ id, agent, status }] = group;
    return {
      key,
      status,
      column: columns.get(id),
      label: group.length > 1 ? count(group.length, "task") : id,
      about: status === "done" ? agent : `${statusName(status)} · ${agent}`,
      style: view.colourOf(agent),
      isPicked: keys.get(view.selected) === key,
      onPick: () => view.reveal(id),
    };
  };
  const arrows = new Map();
  for (const task of tasks.slice(1)) {
    const to = keys.get(task.id);
    const kind = task.needs.length ? "is needed by" : "delegates";
    for (const id of task.needs.length ? task.needs : [task.parent]) {
      arrows.set(keys.get(id) + to, {
        from: keys.get(id),
        to,
        kind,
        title: `${id} ${kind} ${task.id}`,
      });
    }
  }
  const boxes = groups.slice(0, MOST_BOXES).map(box);
  const cut =
    groups.length > MOST_BOXES &&
    `These are the first ${MOST_BOXES} of ${number(groups.length)} steps. The list of tasks has them all.`;
  return [cut && html("p", { class: "faint" }, cut), drawGraph(boxes, [...arrows.values()])];
}

export function agentGraph(view) {
  const { agents, links, tasks } = view.run;
  const columns = new Map([[tasks[0].stretches[0][0], 0]]);
  const onward = Map.groupBy(links, ([from]) => from);
  for (const [name, column] of columns) {
    for (const [, to] of onward.get(name) ?? []) if (!columns.has(to)) columns.set(to, column + 1);
  }
  const rows = new Map(agents.map((row) => [row.name, row]));
  const boxes = [...new Set([...columns.keys(), ...rows.keys()])].map((name) => ({
    key: name,
    column: columns.get(name) ?? 1,
    label: name,
    about: rows.has(name)
      ? `${count(rows.get(name).tasks, "task")}, ${count(rows.get(name).model_calls, "call")}`
      : "pool",
    style: view.colourOf(name),
    isPicked: view.agent === name,
    onPick: () => view.isolate(name),
  }));
  const arrow = ([from, to, kind, times]) => ({
    from,
    to,
    kind,
    title: `${from} ${kind} to ${to}, ${count(times, "time")}`,
  });
  return drawGraph(boxes, links.map(arrow));
}
