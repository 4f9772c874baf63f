// A conversation with the team on one thread.

import { button, fill, html, redraw } from "../viewer/dom.js";
import { clipped, moment } from "../viewer/format.js";
import { get, post, randomId } from "./api.js";
import { Composer } from "./composer.js";
import { emptyState, keepLoading } from "./live.js";
import { Turn } from "./turn.js";

const TURNS_AT_ONCE = 20;
const MOST_TURNS = 1_000;
const RUNS_FOR_THREADS = 100;

// Someone who looks at another screen comes back to their conversation, and to what they had written.
const composers = new Map();
let latestThread = null;

const chatAddress = (thread) => `#/chat/${encodeURIComponent(thread)}`;

/** The latest conversations that are no end user's. */
function threadList(current, signal) {
  const [list, state] = [html("ul"), html("div")];
  const load = async () => {
    const threads = [
      ...Map.groupBy(await get("runs", { user: "", last: RUNS_FOR_THREADS }), (run) => run.thread),
    ];
    const latest = threads
      .map(([thread, runs]) => [thread, clipped(runs[0].request, 80), runs.at(-1).started])
      .sort((a, b) => b[2] - a[2]);
    const link = ([thread, title, time]) =>
      html(
        "li",
        {},
        html(
          "a",
          {
            href: chatAddress(thread),
            "data-key": thread,
            "aria-current": thread === current || null,
          },
          html("span", { dir: "auto" }, title),
          html("small", {}, moment(time)),
        ),
      );
    redraw(list, latest, () =>
      latest.length ? latest.map(link) : html("li", { class: "faint" }, "There are none yet."),
    );
  };
  const reload = keepLoading(load, { seconds: 10, signal, state });
  const earlier = html(
    "details",
    { open: matchMedia("(min-width: 901px)").matches },
    html("summary", {}, "Conversations"),
    state,
    list,
  );
  // A new address each time, so that the link also leaves a conversation that has just begun.
  const fresh = html("a", { class: "button", href: chatAddress(randomId()) }, "New chat");
  return [
    html("aside", { class: "threads", "aria-label": "Conversations" }, fresh, earlier),
    reload,
  ];
}

function welcome() {
  const agents = html("ul", { class: "team" });
  const item = ({ name, description }) =>
    html(
      "li",
      { class: "card" },
      html("b", { dir: "auto" }, name),
      html("small", { dir: "auto" }, clipped(description, 160)),
    );
  get("agents").then(
    (all) => fill(agents, all.slice(0, 12).map(item)),
    () => {},
  ); // it is only a hint
  return html(
    "div",
    { class: "welcome", hidden: true },
    emptyState("Ask the team", "Your request goes to the right specialist."),
    agents,
  );
}

export function chatScreen(given, { signal, recount }) {
  const thread = (latestThread = given || latestThread || randomId());
  if (!composers.has(thread)) composers.set(thread, new Composer());
  const composer = composers.get(thread);
  const [threads, reloadThreads] = threadList(thread, signal);
  const turns = new Map();
  const log = html("div", { class: "stack", role: "log", "aria-label": "Messages" });
  const state = html("div");
  const greeting = welcome();
  const earlier = button(
    "Show earlier messages",
    () => {
      last = Math.min(MOST_TURNS, last + TURNS_AT_ONCE);
      reload();
    },
    { hidden: true, class: "quiet" },
  );
  const content = html(
    "div",
    { class: "transcript stack" },
    html("h1", { class: "unseen" }, "Chat"),
    state,
    earlier,
    greeting,
    log,
  );
  const scroller = html(
    "div",
    { class: "messages", tabindex: 0, role: "group", "aria-label": "The conversation" },
    content,
  );
  let [last, user, follows] = [TURNS_AT_ONCE, null, true];

  const atWork = () => [...turns.values()].filter((turn) => turn.isAtWork);
  const changed = () => signal.aborted || composer.offerStop(atWork().length > 0);
  const onGone = (id) => {
    turns.delete(id);
    changed();
  };
  const turnOf = (id) =>
    turns.get(id) ??
    turns.set(id, new Turn(id, { signal, onChange: changed, onRest: recount, onGone })).get(id);

  async function send(request, files) {
    const run = await post("runs", { request, files, thread, user, tokens: true });
    if (signal.aborted) return;
    history.replaceState(null, "", chatAddress(thread));
    if (!turnOf(run.id).node.isConnected) log.append(turnOf(run.id).node);
    turnOf(run.id).refresh();
    [greeting.hidden, follows] = [true, true];
    reloadThreads();
  }

  async function load() {
    const runs = await get("runs", { thread, last });
    runs.reduceRight((next, { id }) => {
      const turn = turnOf(id);
      if (!turn.node.isConnected) log.insertBefore(turn.node, next);
      return turn.node;
    }, null);
    const versions = new Map(runs.map(({ id, status, updated }) => [id, `${status} ${updated}`]));
    turns.forEach((turn, id) => turn.listedAs(versions.get(id) ?? "unlisted"));
    user = runs.at(-1)?.user ?? null;
    composer.speakFor(user);
    greeting.hidden = turns.size > 0;
    earlier.hidden = runs.length < last || last === MOST_TURNS;
  }

  // The latest first, so that no queued run starts while an earlier one is being stopped.
  const stop = () =>
    atWork().reduceRight((stopped, turn) => stopped.then(() => turn.stop()), Promise.resolve());
  Object.assign(composer, { send, stop });
  changed();
  const reload = keepLoading(load, { seconds: 2, signal, state });
  let lastTop = 0;
  scroller.addEventListener("scroll", () => {
    const isAtTheEnd = scroller.scrollTop + scroller.clientHeight >= scroller.scrollHeight - 40;
    follows = isAtTheEnd || (follows && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
  });
  new ResizeObserver(
    () => follows && turns.size && scroller.scrollTo(0, scroller.scrollHeight),
  ).observe(content);
  return html(
    "div",
    { class: "chat" },
    threads,
    html("div", { class: "talk" }, scroller, composer.node),
  );
}
