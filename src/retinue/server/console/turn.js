// One run in a chat: what was said, the reply as it is written, and who is working on it.

import { fill, html, prose, redraw } from "../viewer/dom.js";
import { FileList } from "../viewer/files.js";
import { clipped, number, revealed } from "../viewer/format.js";
import { QuestionList } from "../viewer/question-list.js";
import { QuestionCard } from "../viewer/question.js";
import { answering, events, fileReader, get, post, runPath } from "./api.js";
import { keepLoading } from "./live.js";

const ROOT = "root";
const NEWS_MS = 200;
const RESTING_SECONDS = 3_600;
const ENDS_A_DRAFT = new Set(["model_failed", "handed_off", "told", "tool_started", "run_resumed"]);

// A browser gives all its tabs six connections to a server, and a stream keeps one. So only a page
// in sight streams, and a run that waits its turn does so only if no other does.
const streams = new Map();
document.addEventListener("visibilitychange", () => streams.forEach((stream) => stream.abort()));

function bubble({ role, agent, text, html: markup, files }) {
  if (role === "note")
    return html("p", { class: "note plain", dir: "auto" }, clipped(revealed(text), 2_000));
  const attached =
    files.length > 0 &&
    html(
      "ul",
      { class: "attached" },
      files.slice(0, 20).map((path) => html("li", {}, html("bdi", {}, revealed(path)))),
    );
  return html(
    "div",
    { class: `message from-${role}` },
    agent && html("b", { class: "speaker" }, agent),
    prose(text, markup),
    attached,
  );
}

function activity({ status, working }) {
  const doing = ({ agent, tool, tasks }) =>
    `${agent} is ${tool ? `using ${tool}` : "working"}${tasks > 1 ? ` on ${number(tasks)} tasks` : ""}`;
  const words =
    working.slice(0, 6).map(doing).join(", ") ||
    (status === "queued" ? "Waiting to start" : "Working");
  return [html("i", { class: "spinner" }), html("span", {}, `${words}…`)];
}

export class Turn {
  isAtWork = false;
  #gone = new AbortController();
  #listed = null;
  #messages = html("div", { class: "stack" });
  #speaker = html("b", { class: "speaker" });
  #draftText = prose("");
  #draft = html(
    "div",
    { class: "message from-agent draft", hidden: true, "aria-hidden": true },
    this.#speaker,
    this.#draftText,
  );
  #activity = html("p", { class: "activity" });
  #questions = new QuestionList({ keepsClosed: false });

  constructor(id, { signal, onChange, onRest, onGone }) {
    Object.assign(this, {
      id,
      signal: AbortSignal.any([signal, this.#gone.signal]),
      onChange,
      onRest,
      files: new FileList(fileReader(id), { opensTexts: false }),
    });
    const state = html("div");
    const link = html("a", { class: "details", href: `#/${runPath(id)}` }, "See the run");
    this.files.node.className = "card";
    this.node = html(
      "article",
      { class: "turn stack" },
      state,
      this.#messages,
      this.#draft,
      this.files.node,
      this.#questions.node,
      html("footer", {}, this.#activity, link),
    );
    const onMissing = () => {
      this.#gone.abort();
      this.node.remove();
      onGone(id);
    };
    this.refresh = keepLoading(() => this.#load(), { signal: this.signal, state, onMissing });
  }

  /** The thread's list shows when someone else has answered, resumed or deleted a run that was at rest. */
  listedAs(version) {
    if (this.#listed != null && this.#listed !== version) this.refresh();
    this.#listed = version;
  }

  stop = () => post(`${runPath(this.id)}/cancel`).finally(this.refresh);

  async #load() {
    const chat = await get(`${runPath(this.id)}/messages`);
    const wasAtWork = this.isAtWork;
    this.isAtWork = ["queued", "running"].includes(chat.status);
    redraw(this.#messages, chat.messages, () => chat.messages.map(bubble));
    const answers = answering(this.id, this.refresh, { tokens: true });
    this.#questions.update(
      chat.questions.map((each) => [each.id, () => new QuestionCard(each, answers)]),
    );
    this.files.update(chat.files);
    redraw(this.#activity, [chat.status, chat.working], () => this.isAtWork && activity(chat));
    if (!this.isAtWork) this.#write("");
    else if (chat.status === "running" || !streams.size) this.#stream(chat.length);
    if (wasAtWork && !this.isAtWork) this.onRest();
    this.onChange();
    return this.isAtWork ? 1.5 : chat.questions.length ? 3 : RESTING_SECONDS;
  }

  /** If the stream breaks, the next look at the run opens another. */
  async #stream(after) {
    if (streams.has(this) || document.hidden) return;
    streams.set(this, new AbortController());
    const signal = AbortSignal.any([this.signal, streams.get(this).signal]);
    let news = null;
    const refreshSoon = () =>
      (news ??= setTimeout(() => {
        news = null;
        this.refresh();
      }, NEWS_MS));
    try {
      for await (const event of events(this.id, after, signal)) {
        if (event.task === ROOT) this.#follow(event);
        if (event.seq) refreshSoon();
      }
      refreshSoon();
    } catch {
      this.#write("");
    } finally {
      streams.delete(this);
    }
  }

  /** Only the root task speaks to the user. */
  #follow(event) {
    const isTurn = event.purpose === "turn";
    if (event.type === "token")
      this.#write(
        (event.offset ? this.#draftText.textContent || "…" : "") + event.text,
        event.agent,
      );
    else if (event.type === "model_replied" && isTurn && !this.#draft.hidden)
      this.#write(event.calls.length ? "" : event.text, event.agent);
    else if (ENDS_A_DRAFT.has(event.type)) this.#write("");
  }

  #write(text, agent) {
    [this.#draft.hidden, this.#draftText.textContent] = [!text, text];
    fill(this.#speaker, agent);
  }
}
