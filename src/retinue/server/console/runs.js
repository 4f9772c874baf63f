// The list of runs, with figures for each agent above it. Its filters and page are in its address.

import { agentTable } from "../viewer/agents.js";
import { button, card, html, redraw } from "../viewer/dom.js";
import {
  clipped,
  count,
  duration,
  facts,
  moment,
  number,
  price,
  statusName,
  statusPill,
  tint,
  tokensOf,
} from "../viewer/format.js";
import { get, runPath } from "./api.js";
import { emptyState, keepLoading } from "./live.js";

const PAGE = 25;
const MEASURED = 1_000;
const STATUSES = [
  "queued",
  "running",
  "needs_input",
  "done",
  "partial",
  "failed",
  "stopped",
  "cancelled",
];
const TYPING_MS = 250;

function runRow(run) {
  const rests = !["queued", "running"].includes(run.status);
  const cell = (name, ...content) => html("td", { class: name }, content);
  const request = html(
    "a",
    { href: `#/${runPath(run.id)}`, dir: "auto", "data-key": run.id },
    clipped(run.request, 200) || run.id,
  );
  const agents = run.agents
    .filter((name) => name !== "supervisor" || run.agents.length === 1)
    .join(", ");
  return html(
    "tr",
    {},
    cell("status", statusPill(run.status)),
    cell("request", request),
    cell("who", html("bdi", { title: agents }, agents)),
    cell("who", html("bdi", {}, run.user)),
    cell("figure", rests && duration(run.seconds)),
    cell("figure", rests && number(tokensOf(run.usage))),
    cell("figure", rests && (price(run.usage) ?? "–")),
    cell("figure when", moment(run.started)),
  );
}

function runTable(runs) {
  const heads = {
    Status: "status",
    Request: "request",
    Agents: "who",
    User: "who",
    Time: "figure",
    Tokens: "figure",
    Cost: "figure",
    Started: "figure when",
  };
  const head = html(
    "tr",
    {},
    Object.entries(heads).map(([name, kind]) => html("th", { scope: "col", class: kind }, name)),
  );
  return html(
    "table",
    { class: "runs", "aria-label": "Runs, newest first" },
    html("thead", {}, head),
    html("tbody", {}, runs.map(runRow)),
  );
}

function totals({ team }) {
  const failed = ["failed", "stopped", "partial"].reduce(
    (sum, status) => sum + (team.statuses[status] ?? 0),
    0,
  );
  const runs =
    team.runs === MEASURED ? `The latest ${count(MEASURED, "run")}` : count(team.runs, "run");
  return facts(
    runs,
    `${number(failed)} failed, stopped or partial`,
    `${duration(team.p50_seconds)} median`,
    count(tokensOf(team), "token"),
    price(team),
  );
}

export function runsScreen({ query, signal }) {
  const option = (value, label) => html("option", { value }, label);
  const fields = {
    text: html("input", {
      type: "search",
      maxlength: 200,
      placeholder: "Words in a request or answer",
    }),
    status: html(
      "select",
      {},
      option("", "Any"),
      STATUSES.map((status) => option(status, statusName(status))),
    ),
    agent: html("select", {}, option("", "Any")),
    user: html("input", { type: "search", maxlength: 200, placeholder: "Anyone" }),
  };
  const offerAgents = (names) => {
    const offered = new Set([...fields.agent.options].map(({ value }) => value));
    fields.agent.append(
      ...names.filter((name) => !offered.has(name)).map((name) => option(name, name)),
    );
  };
  offerAgents(query.getAll("agent"));
  for (const [name, field] of Object.entries(fields)) field.value = query.get(name) ?? "";
  let [pages, oldest, typing] = [query.getAll("before"), null, null];
  const filters = () =>
    Object.fromEntries(
      Object.entries(fields)
        .map(([name, { value }]) => [name, value.trim()])
        .filter(([, value]) => value),
    );
  const address = () =>
    `#/runs?${new URLSearchParams([...Object.entries(filters()), ...pages.map((before) => ["before", before])])}`.replace(
      /\?$/,
      "",
    );

  function turnTo(earlierPages) {
    if (signal.aborted) return;
    pages = earlierPages;
    history.replaceState(null, "", address());
    reloadRuns();
  }
  const refilter = () => {
    turnTo([]);
    reloadFigures();
  };
  const pickAgent = (name) => {
    fields.agent.value = fields.agent.value === name ? "" : name;
    refilter();
  };
  const newer = button("Newer", () => turnTo(pages.slice(0, -1)));
  const older = button("Older", () => turnTo([...pages, oldest]));
  const list = html("div");
  const listState = html("div");
  const figures = html("div", { class: "stack" });
  const figuresState = html("div");
  const paging = html(
    "nav",
    { class: "actions paging", "aria-label": "Pages", hidden: true },
    newer,
    older,
  );

  async function loadRuns() {
    const asked = address();
    const found = (
      await get("runs", { ...filters(), before: pages.at(-1), last: PAGE + 1 })
    ).reverse();
    if (asked !== address()) return 0;
    const runs = found.slice(0, PAGE);
    const nothing =
      asked === "#/runs"
        ? emptyState(
            "No runs yet",
            "Ask the team something in ",
            html("a", { href: "#/chat" }, "the chat"),
            ", or through the API.",
          )
        : emptyState("No run matches", "Try fewer filters.");
    redraw(list, [runs, asked], () => (runs.length ? runTable(runs) : nothing));
    oldest = runs.at(-1)?.started;
    newer.disabled = !pages.length;
    older.disabled = found.length <= PAGE;
    paging.hidden = newer.disabled && older.disabled;
  }

  async function loadFigures() {
    const stats = await get("stats", { ...filters(), last: MEASURED });
    const rows = Object.entries(stats.agents).map(([name, row]) => ({ name, ...row }));
    offerAgents(rows.map(({ name }) => name).sort());
    const colourOf = (name) =>
      tint([...fields.agent.options].findIndex(({ value }) => value === name) - 1);
    const table = () =>
      html(
        "div",
        { class: "scroller" },
        agentTable(rows, {
          colourOf,
          picked: fields.agent.value,
          onPick: pickAgent,
          longest: "most",
        }),
      );
    redraw(figures, [stats, fields.agent.value], () =>
      rows.length
        ? [totals(stats), table()]
        : html("p", { class: "faint" }, "There are no figures yet."),
    );
  }

  const reloadRuns = keepLoading(loadRuns, { seconds: 1.5, signal, state: listState });
  const reloadFigures = keepLoading(loadFigures, { seconds: 4, signal, state: figuresState });
  get("agents").then(
    (agents) => offerAgents(agents.map(({ name }) => name)),
    () => {},
  ); // else, those with figures will do
  const oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(refilter, TYPING_MS);
  };
  const labelled = Object.entries({
    Search: fields.text,
    Status: fields.status,
    Agent: fields.agent,
    User: fields.user,
  }).map((parts) => html("label", {}, parts));
  return html(
    "div",
    { class: "page stack" },
    html("h1", {}, "Runs"),
    html(
      "form",
      { class: "filters", role: "search", oninput, onsubmit: (event) => event.preventDefault() },
      labelled,
    ),
    card({ id: "figures" }, "By agent", figuresState, figures),
    html("section", { class: "card", id: "list", "aria-label": "Runs" }, listState, list, paging),
  );
}
