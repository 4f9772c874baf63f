// Everything that waits for this person.

import { button, html } from "../viewer/dom.js";
import { clipped, count, facts } from "../viewer/format.js";
import { QuestionList } from "../viewer/question-list.js";
import { QuestionCard } from "../viewer/question.js";
import { answering, get, runPath } from "./api.js";
import { emptyState, keepLoading } from "./live.js";

const RUNS_AT_ONCE = 50;
const MOST_RUNS = 1_000;

function origin(run, caller) {
  const isOwn = run.owner === caller.name;
  return html(
    "div",
    { class: "origin" },
    html("p", { class: "plain", dir: "auto" }, clipped(run.request, 600)),
    facts(
      run.user && `Asked by ${run.user}`,
      !isOwn && `Through ${run.owner}`,
      isOwn && html("a", { href: `#/${runPath(run.id)}` }, "Open the run"),
    ),
  );
}

export function inboxScreen({ caller, signal, recount }) {
  let last = RUNS_AT_ONCE;
  const list = new QuestionList();
  const state = html("div");
  const total = html("p", { class: "faint", role: "status" });
  const nothing = emptyState(
    "Nothing waits for you",
    "When an agent needs your approval or has a question, it shows up here.",
  );
  const earlier = button("Show earlier ones", () => {
    last = Math.min(MOST_RUNS, 2 * last);
    reload();
  });
  nothing.hidden = earlier.hidden = true;

  async function load() {
    const runs = await get("inbox", { last });
    const afterwards = () => {
      reload();
      recount();
    };
    const open = runs
      .toReversed()
      .flatMap((run) =>
        run.questions.map((each) => [
          JSON.stringify([run.started, run.id, each.id]),
          () => new QuestionCard(each, answering(run.id, afterwards), origin(run, caller)),
        ]),
      );
    // A run that newer ones have pushed off a full page may well still wait.
    list.update(open, (key) => runs.length === last && JSON.parse(key)[0] < runs.at(-1).started);
    total.textContent = open.length
      ? `${runs.length === last ? "At least " : ""}${count(open.length, "thing")} to answer`
      : "";
    nothing.hidden = open.length > 0;
    earlier.hidden = runs.length < last || last === MOST_RUNS;
  }

  const reload = keepLoading(load, { seconds: 2, signal, state });
  return html(
    "div",
    { class: "page narrow stack" },
    html("header", { class: "top" }, html("h1", {}, "Inbox"), total),
    state,
    list.node,
    nothing,
    earlier,
  );
}
