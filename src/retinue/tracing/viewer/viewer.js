// The task tree with its timeline, and the selected task's conversation.

const ROW = 28;
const MOST_NEEDS_DRAWN = 400;
const MARKS = { done: "✓", partial: "◐", failed: "✗", stopped: "■", cancelled: "■", skipped: "–", needs_input: "?" };

const tasks = new Map(run.tasks.map((task) => [task.id, task]));
const percent = (seconds) => (100 * seconds) / (run.seconds || 1);
const query = () => byId("search").value.trim().toLowerCase();
const holders = (task) => task.stretches.map(([agent]) => agent).filter((a, n, all) => a !== all[n - 1]);
const troubled = (task) => ["failed", "stopped", "skipped"].includes(task.status) || task.entries.some((e) => e.bad);
let shown = run.tasks;
let selected = null;

function drawSummary() {
  const { model_calls: calls, input_tokens: read, output_tokens: written, cost, estimated } = run.usage;
  const tokens = `${estimated ? "about " : ""}${count(read + written, "token")}`;
  const price = cost == null ? calls && "cost unknown" : cost && (cost < 0.0001 ? "<$0.0001" : `$${cost.toFixed(4)}`);
  const facts = [run.id, duration(run.seconds), count(calls, "model call"), tokens, price];
  document.title = `Run ${run.id}`;
  fill(byId("status"), { class: `pill ${run.status}` }, [run.status]);
  fill(byId("request"), { title: run.request }, [run.request]);
  byId("facts").append(facts.filter(Boolean).join(" · "));
  byId("answer").append(run.answer || "No answer yet.");
  byId("findings").append(...[run.reason, ...run.findings].filter(Boolean).map((text) => html("li", {}, text)));
  byId("axis").append(...[0, 1, 2, 3, 4].map((n) => html("span", {}, duration((run.seconds * n) / 4))));
}

function taskRow(task, number) {
  const bars = task.stretches.map(([agent, status, start, end]) =>
    html("i", {
      class: { running: "work", needs_input: "asks" }[status] ?? "",
      style: `${tint(agent)}; left: ${Math.min(99.6, percent(start))}%; width: ${percent(end - start)}%`,
      title: `${agent}: ${status}, ${duration(end - start)}`,
    }),
  );
  const name = html(
    "span",
    { class: "name", style: `padding-left: ${8 + 16 * task.depth}px` },
    html("span", { class: task.status, title: task.status }, MARKS[task.status] ?? "·"),
    html("b", {}, task.id),
    html("small", {}, holders(task).join(" → ")),
  );
  const about = { id: `task-${number}`, class: `task${task.critical ? " critical" : ""}`, role: "treeitem" };
  task.row = html("div", { ...about, "aria-level": task.depth + 1 }, name, html("span", { class: "lane" }, ...bars));
  task.row.onclick = () => select(task);
  return task.row;
}

function drawNeeds() {
  const rows = new Map(shown.map((task, row) => [task, (row + 0.5) * ROW]));
  let pairs = shown.flatMap((task) => task.needs.map((id) => [tasks.get(id), task]));
  const critical = ([need, task]) => need.critical && task.critical;
  if (pairs.length > MOST_NEEDS_DRAWN) pairs = pairs.filter((pair) => critical(pair) || pair.includes(selected));
  const paths = pairs.filter(([need]) => rows.has(need)).map(([need, task]) => {
    const ended = percent(need.stretches.at(-1)[3]);
    const began = percent(task.stretches.find(([, status]) => status === "running")?.[2] ?? 0);
    const d = `M${ended} ${rows.get(need)} V${rows.get(task)} H${Math.max(ended, began)}`;
    return svg("path", { d, class: critical([need, task]) ? "critical" : "" });
  });
  const height = shown.length * ROW;
  fill(byId("needs"), { viewBox: `0 0 100 ${height}`, height }, []).replaceChildren(...paths);
}

function marked(text) {
  if (!query()) return [text];
  const literal = query().replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const parts = text.split(new RegExp(`(${literal})`, "i"));
  return parts.map((part, n) => (n % 2 ? html("mark", {}, part) : part));
}

function select(task) {
  selected?.row.setAttribute("aria-selected", false);
  selected = task;
  task.row.setAttribute("aria-selected", true);
  byId("tasks").setAttribute("aria-activedescendant", task.row.id);
  const entries = task.entries.map((entry) => {
    const about = { class: `entry ${entry.kind}${entry.bad ? " bad" : ""}`, style: tint(entry.agent) };
    const title = html("summary", {}, html("span", {}, ...marked(entry.title)), html("time", {}, duration(entry.at)));
    const node = html("details", about, title, entry.text && html("pre", {}, ...marked(entry.text)));
    node.open = entry.kind !== "prompt";
    return node;
  });
  const needs = task.needs.length ? ` · after ${task.needs.slice(0, 12).join(", ")}` : "";
  const status = html("span", { class: `pill ${task.status}` }, task.status);
  byId("detail").replaceChildren(html("h2", {}, `Task${needs}`), html("h3", {}, `${task.id} `, status));
  for (const entry of entries) byId("detail").append(entry);
  // The first match is where the text came from; a later prompt only repeats it.
  const first = byId("detail").querySelector("[open] mark") ?? byId("detail").querySelector("mark");
  if (first) first.closest("details").open = true;
  byId("detail").scrollTop = first ? first.offsetTop - byId("detail").offsetTop - 120 : 0;
  drawNeeds();
}

function firstMention(task) {
  const has = (entry) => (entry.lower ??= `${entry.title} ${entry.text}`.toLowerCase()).includes(query());
  return task.entries.find(has)?.at ?? (`${task.id} ${task.agent}`.toLowerCase().includes(query()) ? 0 : null);
}

function filter() {
  const failures = byId("failures").ariaPressed === "true";
  const mentions = new Map(run.tasks.map((task) => [task, failures && !troubled(task) ? null : firstMention(task)]));
  shown = run.tasks.filter((task) => mentions.get(task) !== null);
  for (const task of run.tasks) task.row.hidden = mentions.get(task) === null;
  const some = shown.length < run.tasks.length ? `${shown.length} of ` : "";
  byId("shown").textContent = some + count(run.tasks.length, "task");
  const earliest = shown.reduce((a, b) => (mentions.get(b) < mentions.get(a) ? b : a), shown[0]);
  if (earliest) select(query() || !shown.includes(selected) ? earliest : selected);
  else drawNeeds();
}

function move(to) {
  const task = shown[Math.max(0, Math.min(shown.length - 1, to))];
  if (!task) return;
  select(task);
  byId("tasks").focus({ preventScroll: true });
  task.row.scrollIntoView({ block: "nearest" });
}

function search(text) {
  byId("search").value = text;
  filter();
}

byId("search").oninput = filter;
byId("failures").onclick = () => {
  byId("failures").ariaPressed = byId("failures").ariaPressed !== "true";
  filter();
};
byId("theme").onclick = () => {
  const { dataset } = document.documentElement;
  const now = dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  dataset.theme = now === "dark" ? "light" : "dark";
};
document.onkeydown = (event) => {
  const at = shown.indexOf(selected);
  const [down, up] = [() => move(at + 1), () => move(at - 1)];
  const anywhere = { Escape: () => (search(""), move(shown.indexOf(selected))) };
  const arrows = byId("detail").contains(event.target) ? {} : { ArrowDown: down, ArrowUp: up };
  const letters = { j: down, k: up, "/": () => byId("search").select(), f: byId("failures").onclick, t: byId("theme").onclick };
  const action = { ...anywhere, ...arrows, ...(event.target === byId("search") ? {} : letters) }[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};

drawSummary();
drawAgents(search);
run.tasks.forEach((task, number) => byId("tasks").append(taskRow(task, number)));
filter();
