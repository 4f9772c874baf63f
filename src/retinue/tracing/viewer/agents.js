// Who passed work to whom, in columns by distance from the supervisor.

const BOX = { width: 112, height: 38, across: 156, down: 52 };
const MOST_IN_A_COLUMN = 6;
const DASHES = { "hands off": "", delegates: "5 3", talks: "1 3" };

function agentColumns() {
  const columns = [["supervisor"]];
  const placed = new Set(columns[0]);
  for (const column of columns) {
    const from = new Set(column);
    const next = new Set(run.links.filter(([a, b]) => from.has(a) && !placed.has(b)).map(([, b]) => b));
    next.forEach((name) => placed.add(name));
    if (next.size) columns.push([...next]);
  }
  return columns;
}

function linkPath(from, to) {
  if (to.x > from.x) {
    const [start, end] = [from.x + BOX.width / 2, to.x - BOX.width / 2];
    return `M${start} ${from.y} C${start + 26} ${from.y} ${end - 26} ${to.y} ${end} ${to.y}`;
  }
  const [start, end] = [from.x + BOX.width / 2, to.x + BOX.width / 2];
  if (to.x < from.x) {
    const edge = from.y + (to.y < from.y ? -0.5 : 0.5) * BOX.height;
    const bend = to.y === from.y ? edge + BOX.down / 2 : to.y;
    return `M${from.x} ${edge} C${from.x} ${bend} ${end + 30} ${bend} ${end} ${to.y + (to.y === from.y ? 10 : 0)}`;
  }
  return `M${start} ${from.y - 8} C${start + 34} ${from.y - 24} ${end + 34} ${to.y + 24} ${end} ${to.y + 8}`;
}

function agentBox(name, { x, y }, onPick) {
  const row = Object.hasOwn(run.agents, name) ? run.agents[name] : null;
  const about = row ? `${count(row.tasks, "task")}, ${count(row.model_calls, "call")}` : "pool";
  const box = svg(
    "g",
    { transform: `translate(${x} ${y})`, style: tint(name), tabindex: 0, role: "button" },
    svg("title", {}, name),
    svg("rect", { x: -BOX.width / 2, y: -BOX.height / 2, width: BOX.width, height: BOX.height, rx: 8 }),
    svg("text", { y: -2 }, name.length > 15 ? `${name.slice(0, 14)}…` : name),
    svg("text", { y: 12, class: "small" }, about),
  );
  box.onclick = () => onPick(name);
  box.onkeydown = (event) => event.key === "Enter" && onPick(name);
  return box;
}

function drawAgents(onPick) {
  const [columns, places, graph] = [agentColumns(), new Map(), byId("agents")];
  const rows = Math.max(3, ...columns.map((names) => Math.min(names.length, MOST_IN_A_COLUMN + 1)));
  columns.forEach((names, column) => {
    const top = ((rows - Math.min(names.length, MOST_IN_A_COLUMN + 1) + 1) * BOX.down) / 2;
    const at = (row) => ({ x: (column + 0.5) * BOX.across, y: top + row * BOX.down });
    names.slice(0, MOST_IN_A_COLUMN).forEach((name, row) => places.set(name, at(row)));
    const more = names.length - MOST_IN_A_COLUMN;
    if (more > 0) graph.append(svg("text", { ...at(MOST_IN_A_COLUMN), class: "small" }, `and ${more} more`));
  });
  graph.setAttribute("viewBox", `0 0 ${Math.max(2.5, columns.length) * BOX.across + 10} ${rows * BOX.down}`);
  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
  graph.append(svg("marker", arrow, svg("path", { d: "M0 0 8 4 0 8z" })));
  for (const [from, to, kind, times] of run.links) {
    if (!places.has(from) || !places.has(to)) continue;
    const d = linkPath(places.get(from), places.get(to));
    const title = svg("title", {}, `${from} ${kind} to ${to}, ${count(times, "time")}`);
    graph.append(svg("path", { d, "stroke-dasharray": DASHES[kind], "marker-end": "url(#arrow)" }, title));
  }
  places.forEach((place, name) => graph.append(agentBox(name, place, onPick)));
}
