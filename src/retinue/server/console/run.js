// One run, live, with the means to steer it.

import { attempt, button, complaintLine, fill, html, redraw, submitting } from "../viewer/dom.js";
import { RunView } from "../viewer/run.js";
import { answering, call, fileReader, get, post, runPath } from "./api.js";
import { keepLoading } from "./live.js";

const OPEN = ["queued", "running", "needs_input"];
const RESUMABLE = ["partial", "failed", "stopped", "cancelled"];

/** The conversations of a run's tasks, each fetched when it is first needed and then only what is new. */
class Entries {
  #byTask = new Map();
  #readTo = new Map();
  #allReadTo = 0;
  #readingAll = Promise.resolve();

  constructor(id) {
    this.path = `${runPath(id)}/entries`;
  }

  of = async ({ id, last_event: last }) => {
    const after = Math.max(this.#readTo.get(id) ?? 0, this.#allReadTo);
    if (after < last) await this.#read(id, after).then(() => this.#readTo.set(id, last));
    return this.#byTask.get(id) ?? [];
  };

  all = ({ length }) => {
    const read = async () => {
      if (this.#allReadTo < length)
        await this.#read(null, this.#allReadTo).then(() => (this.#allReadTo = length));
      return this.#byTask;
    };
    return (this.#readingAll = this.#readingAll.then(read, read));
  };

  async #read(task, start) {
    for (let after = start; after != null;) {
      const page = await get(this.path, { task, after });
      for (const [id, entries] of Map.groupBy(page.entries, (entry) => entry.task)) {
        const known = this.#byTask.get(id) ?? [];
        this.#byTask.set(
          id,
          known.concat(entries.filter((entry) => entry.seq > (known.at(-1)?.seq ?? 0))),
        );
      }
      after = page.next;
    }
  }
}

function messageForm(id, afterwards) {
  const text = html("input", {
    required: true,
    dir: "auto",
    "aria-label": "A message for the run",
    placeholder: "Send the agents a message",
  });
  const send = html("button", {}, "Send");
  const complaint = complaintLine();
  const sent = html("small", { role: "status" });
  const deliver = async () => {
    sent.textContent = "";
    await post(`${runPath(id)}/messages`, { text: text.value });
    [text.value, sent.textContent] = ["", "Sent."];
    afterwards();
  };
  const onsubmit = submitting(send, complaint, deliver);
  return html(
    "form",
    { class: "steer", hidden: true, onsubmit },
    html("div", { class: "actions" }, text, send, sent),
    complaint,
  );
}

export function runScreen(id, { signal, recount }) {
  const [entries, path] = [new Entries(id), runPath(id)];
  const refresh = () => {
    reload();
    recount();
  };
  const controls = html("div", { class: "actions" });
  const complaint = complaintLine();
  const state = html("div");
  const page = html("div");
  const message = messageForm(id, refresh);
  const diff = async () => (await call(`${path}/diff`)).text();
  const source = {
    entriesOf: entries.of,
    allEntries: entries.all,
    read: fileReader(id),
    diff,
    answering: answering(id, refresh),
  };
  const view = new RunView(source, html("div", {}, controls, complaint), message);
  let version = "";

  const action = (label, verb, kind) => {
    const control = button(
      label,
      () => attempt(control, complaint, () => post(`${path}/${verb}`).finally(refresh)),
      { class: kind, "data-key": "action" },
    );
    return control;
  };

  function show(run) {
    if (!page.children.length) fill(page, view.node);
    view.update(run);
    const isOwn = run.tasks.length > 0 || (run.status === "queued" && run.request); // an approver sees no more than approvals
    redraw(controls, [run.status, Boolean(isOwn)], () => [
      isOwn &&
        html(
          "a",
          { class: "button", href: `#/chat/${encodeURIComponent(run.thread)}` },
          "Open the chat",
        ),
      isOwn && OPEN.includes(run.status) && action("Cancel", "cancel", "danger"),
      isOwn && RESUMABLE.includes(run.status) && action("Resume", "resume", "primary"),
    ]);
    const isBeingWritten = message.querySelector("input").value !== "";
    message.hidden = !(isBeingWritten || (run.tasks.length && OPEN.includes(run.status)));
  }

  async function load() {
    const response = await call(`${path}/overview`, { headers: { "if-none-match": version } });
    if (response.status !== 304) {
      show(await response.json());
      version = response.headers.get("etag");
    } else if (view.run.tasks.length) view.tasks.tick();
    return ["queued", "running"].includes(view.run.status) ? 0.5 : 2;
  }

  document.title = `Run ${id} · Retinue`;
  document.addEventListener("keydown", (event) => view.onKey(event), { signal });
  const onMissing = () => {
    version = "";
    fill(page);
  };
  const reload = keepLoading(load, { signal, state, onMissing });
  return html("div", { class: "page" }, state, page);
}
