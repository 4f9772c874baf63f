// One open question or approval, with the means to answer it.

import { attempt, button, complaintLine, fill, html, prose } from "./dom.js";
import { clipped, facts, moment, revealed } from "./format.js";

const DECIDED = { yes: "approved", no: "refused", withdraw: "set aside" };

const argumentList = (question, valueOf) =>
  html(
    "dl",
    { class: "arguments" },
    question.arguments.map((each) => [
      html("dt", {}, revealed(each.name)),
      html("dd", {}, valueOf(each)),
    ]),
  );
const shownValue = ({ text, outline }) =>
  html("bdi", {}, text ? revealed(outline ?? text) : html("i", {}, "empty"));

function checkedJson(name, text, example) {
  try {
    JSON.parse(text);
  } catch {
    throw new Error(`${name} must be written as JSON, such as ${clipped(example, 60)}`);
  }
  return text; // as it was typed, since parsing rounds a long number
}

export class QuestionCard {
  /** `answering` has `send(id, answerAsJson)` and `answerTo(id)`. A page that cannot answer has none. */
  constructor(question, answering, context) {
    Object.assign(this, { question, answering, isSettled: false, isSending: false });
    const isApproval = question.kind === "approval";
    const title = isApproval
      ? [
          html("bdi", {}, question.agent),
          " wants to run ",
          html("code", {}, revealed(question.tool ?? "a tool")),
        ]
      : [html("bdi", {}, question.agent), " asks"];
    this.body = html("div");
    this.controls = html("div");
    this.complaint = complaintLine();
    this.outcome = html("p", { class: "outcome", role: "status", tabindex: -1 });
    const head = html(
      "header",
      {},
      html("h3", {}, title),
      facts(
        `${isApproval ? "Approval" : "Question"} ${question.id}`,
        question.task !== "root" && `Task ${question.task}`,
        moment(question.asked),
      ),
    );
    this.node = html(
      "article",
      { class: `card question ${question.kind}` },
      head,
      context,
      this.body,
      this.controls,
      this.complaint,
      this.outcome,
    );
    this.#offer();
  }

  /** It is no longer open. Unless this person answered it, say who did. */
  async closed() {
    if (this.isSettled || this.isSending) return;
    this.#settle("This no longer waits for an answer.");
    const answer = await this.answering?.answerTo(this.question.id).catch(() => null);
    if (answer)
      this.#settle(
        `${answer.by ?? "Someone else"} has already ${DECIDED[answer.decision] ?? "answered"} this.`,
      );
  }

  #offer() {
    const { question } = this;
    if (question.kind === "approval")
      fill(
        this.body,
        question.tool ? argumentList(question, shownValue) : prose(revealed(question.text)),
      );
    else
      fill(
        this.body,
        prose(question.text, question.html),
        question.value && question.value !== question.text && this.#value(),
      );
    if (!this.answering) return;
    if (!question.can_answer)
      fill(
        this.controls,
        html("p", { class: "faint" }, "This waits for someone who may approve it."),
      );
    else if (question.kind === "approval") this.#offerDecisions();
    else this.#offerAnswer();
  }

  #value() {
    const { value, text } = this.question;
    return (
      value !== JSON.stringify(text) && html("pre", { class: "code", tabindex: 0 }, revealed(value))
    );
  }

  #offerDecisions() {
    const allows = (decision) => this.question.options.includes(decision);
    const approve = button(
      "Approve",
      () => this.#send(approve, () => '"yes"', "You approved this."),
      { class: "primary" },
    );
    const edit = this.question.arguments.length > 0 && button("Edit", () => this.#offerEdit());
    const refuse = button("Refuse", () => this.#offerRefusal(), { class: "danger" });
    fill(
      this.controls,
      html(
        "div",
        { class: "actions" },
        allows("approve") && approve,
        allows("edit") && edit,
        allows("reject") && refuse,
      ),
    );
  }

  #offerEdit() {
    const editors = new Map();
    const editor = (each) => {
      const rows = Math.min(12, each.text.split("\n").length + Math.floor(each.text.length / 80));
      const field = html(
        "textarea",
        { rows, dir: "auto", spellcheck: "false", "aria-label": each.name },
        each.text,
      );
      editors.set(each, [field, field.value]); // a text area has its own line ends
      return field;
    };
    const edits = () =>
      [...editors]
        .filter(([, [field, before]]) => field.value !== before)
        .map(([each, [{ value }]]) => [
          each,
          value,
          each.is_json ? checkedJson(each.name, value, each.text) : JSON.stringify(value),
        ]);
    const answer = () => {
      const pairs = edits().map(([{ name }, , json]) => `${JSON.stringify(name)}: ${json}`);
      return `{"decision": "yes", "arguments": {${pairs.join(", ")}}}`;
    };
    const showEdited = () => {
      for (const [each, value] of edits()) Object.assign(each, { text: value, outline: null });
    };
    fill(this.body, argumentList(this.question, editor));
    this.#form(
      [],
      ["Approve with changes", "primary"],
      answer,
      "You approved this, with changes.",
      showEdited,
    );
    this.body.querySelector("textarea").focus();
  }

  #offerRefusal() {
    const reason = html("textarea", { rows: 2, dir: "auto" });
    const answer = () => JSON.stringify({ decision: "no", reason: reason.value });
    this.#form(
      html("label", {}, "Why not? The agent will read this.", reason),
      ["Refuse", "danger"],
      answer,
      "You refused this.",
    );
    reason.focus();
  }

  #offerAnswer() {
    const text = html("textarea", { rows: 2, dir: "auto", required: this.question.value == null });
    const asJson = html("input", { type: "checkbox" });
    const choices = this.question.options.map((option, place) => {
      const choice = button(`${place + 1}. ${clipped(option, 80)}`, () =>
        this.#send(choice, () => `"${place + 1}"`, "You answered this."),
      );
      return choice;
    });
    const fields = [
      choices.length > 0 && html("div", { class: "actions" }, choices),
      html("label", {}, "Your answer", text),
      this.question.value != null &&
        html("label", { class: "inline" }, asJson, "It is JSON, not text"),
    ];
    const answer = () =>
      asJson.checked
        ? checkedJson("The answer", text.value, '{"amount": 5}')
        : JSON.stringify(text.value);
    this.#form(fields, ["Answer", "primary"], answer, "You answered this.");
  }

  #form(fields, [label, kind], answer, done, afterwards) {
    const submit = html("button", { class: kind }, label);
    const goBack = () => {
      this.complaint.textContent = "";
      this.#offer();
      this.controls.querySelector("button").focus();
    };
    const onsubmit = (event) => {
      event.preventDefault();
      this.#send(submit, answer, done, afterwards);
    };
    const back = this.question.kind === "approval" && button("Back", goBack);
    fill(
      this.controls,
      html("form", { onsubmit }, fields, html("div", { class: "actions" }, submit, back)),
    );
  }

  #send(control, answer, done, afterwards) {
    if (this.isSending) return;
    attempt(control, this.complaint, async () => {
      this.isSending = true;
      try {
        await this.answering.send(this.question.id, answer());
        afterwards?.();
        this.#settle(done);
      } catch (error) {
        if (error.status !== 409) throw error;
        this.#settle(`Your answer was not used. ${error.message}`);
        const first = await this.answering.answerTo(this.question.id).catch(() => null);
        if (first)
          this.#settle(
            `${first.by ?? "Someone else"} ${DECIDED[first.decision] ?? "answered"} this first, so your answer was not used.`,
          );
      } finally {
        this.isSending = false;
      }
    });
  }

  #settle(outcome) {
    const hadFocus = this.node.contains(document.activeElement);
    [this.isSettled, this.outcome.textContent] = [true, outcome];
    this.node.classList.add("settled");
    if (this.body.querySelector("textarea"))
      fill(this.body, argumentList(this.question, shownValue));
    fill(this.controls);
    if (hadFocus) this.outcome.focus({ preventScroll: true });
  }
}
