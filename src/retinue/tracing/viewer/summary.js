// What a run came to: its heading, the causes of what went wrong, and its answer.

import { button, html, prose } from "./dom.js";
import {
  clipped,
  count,
  duration,
  facts,
  moment,
  number,
  price,
  statusPill,
  tokensOf,
} from "./format.js";
import { activeTime } from "./timeline.js";

const MOST_CAUSES = 5;
const MOST_TASKS_NAMED = 6;
const NO_ANSWER = {
  queued: "The run is queued.",
  running: "The team is working.",
  needs_input: "The run waits for an answer.",
};

export const heading = (run) =>
  html(
    "h1",
    { id: "request", dir: "auto", title: clipped(run.request, 2_000) },
    clipped(run.request, 400) || `Run ${run.id}`,
  );

export function headingFacts(run) {
  const { usage } = run;
  const used = run.tasks.length
    ? [
        duration(activeTime(run, run.seconds)),
        count(usage.model_calls, "model call"),
        `${usage.estimated ? "about " : ""}${count(tokensOf(usage), "token")}`,
        price(usage) ?? (usage.model_calls > 0 && "cost unknown"),
      ]
    : [];
  return facts(
    statusPill(run.status, { id: "status" }),
    run.started && moment(run.started),
    run.user && `for ${run.user}`,
    ...used,
    run.id,
  );
}

/** The tasks that failed for a reason of their own, the earliest first. */
export const failedTasks = (run) =>
  run.status === "done"
    ? []
    : run.tasks
        .filter((task) => task.cause)
        .sort((a, b) => a.stretches.at(-1)[3] - b.stretches.at(-1)[3]);

export function causes(run, onPick) {
  const groups = [...Map.groupBy(failedTasks(run), (task) => task.cause)];
  const cause = ([text, tasks]) => {
    const named = tasks
      .slice(0, MOST_TASKS_NAMED)
      .map(({ id }) =>
        button(html("bdi", {}, id), () => onPick(id), { class: "chip", "data-key": id }),
      );
    const others =
      tasks.length > named.length &&
      html("small", {}, `and ${number(tasks.length - named.length)} more`);
    return html(
      "li",
      {},
      prose(text),
      html(
        "div",
        { class: "actions" },
        html("small", {}, `In ${count(tasks.length, "task")}:`),
        named,
        others,
      ),
    );
  };
  const skipped = run.tasks.filter((task) => task.status === "skipped").length;
  const notes = [
    groups.length > MOST_CAUSES &&
      `There are ${count(groups.length - MOST_CAUSES, "other cause")}.`,
    groups.length > 0 && skipped > 0 && `As a result, ${count(skipped, "task")} could not start.`,
  ];
  const hasOwnReason = ["failed", "stopped"].includes(run.status)
    ? !run.tasks[0]?.cause
    : run.status === "partial" && !groups.length;
  const items = [
    hasOwnReason && run.reason && html("li", {}, prose(run.reason)),
    ...groups.slice(0, MOST_CAUSES).map(cause),
  ].filter(Boolean);
  const after = notes.filter(Boolean).join(" ");
  return items.length
    ? [
        html("h2", {}, "What went wrong"),
        html("ul", {}, items),
        after && html("p", { class: "faint" }, after),
      ]
    : [];
}

export function outcome(run) {
  const answer = run.answer
    ? prose(run.answer, run.answer_html)
    : html(
        "p",
        { class: "faint" },
        (run.status !== "failed" && run.status !== "stopped" && run.reason) ||
          NO_ANSWER[run.status] ||
          "There is no answer.",
      );
  const findings = (run.status === "running" ? [] : run.findings).map((text) =>
    html("li", {}, text),
  );
  return [
    html("div", { id: "answer", tabindex: run.answer && 0 }, answer),
    findings.length > 0 && html("ul", { id: "findings" }, findings),
  ];
}
