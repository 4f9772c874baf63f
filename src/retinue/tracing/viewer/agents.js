// Time, tokens, cost and failures for each agent, with the highest of each marked.

import { button, html } from "./dom.js";
import { duration, number, price, tokensOf } from "./format.js";

function measured(rows, of, words, mark) {
  const most = Math.max(...rows.map(of));
  const standsOut = rows.length > 1 && rows.filter((row) => of(row) === most).length === 1;
  return (row) => {
    const isMost = standsOut && of(row) === most;
    const figure = html("span", {}, words(of(row)), isMost && html("em", {}, mark));
    const bar = html("i", { style: { width: `${(100 * of(row)) / (most || 1)}%` } });
    return html("td", { class: isMost ? "measure most" : "measure" }, figure, bar);
  };
}

/** The agent that worked longest comes first. A click on a name calls `onPick` with it. */
export function agentTable(agents, { colourOf, picked, onPick, longest = "slowest" }) {
  const rows = agents.toSorted((a, b) => b.working_seconds - a.working_seconds);
  const time = measured(rows, (row) => row.working_seconds, duration, longest);
  const tokens = measured(rows, tokensOf, number, "most");
  const name = ({ name }) =>
    button(html("bdi", {}, name), () => onPick(name), {
      class: "agent",
      title: name,
      "data-key": name,
      "aria-pressed": name === picked,
    });
  const line = (row) =>
    html(
      "tr",
      { style: colourOf(row.name) },
      html("th", { scope: "row" }, name(row)),
      time(row),
      tokens(row),
      html(
        "td",
        { class: "figure", title: row.cost == null && "The price of its model is not known." },
        price(row) ?? "–",
      ),
      html(
        "td",
        { class: "figure" },
        html("span", { class: row.failures ? "failed" : "faint" }, number(row.failures)),
        html("small", {}, ` of ${number(row.tasks)}`),
      ),
    );
  const heads = ["Agent", "Time", "Tokens", "Cost", "Failed"].map((head, place) =>
    html("th", { scope: "col", class: place > 2 && "figure" }, head),
  );
  return html(
    "table",
    { class: "agents" },
    html("thead", {}, html("tr", {}, heads)),
    html("tbody", {}, rows.map(line)),
  );
}
