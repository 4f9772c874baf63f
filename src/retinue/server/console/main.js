// The frame around the screens: who is signed in, the navigation, and which screen an address shows.

import { button, fill, html } from "../viewer/dom.js";
import { switchTheme, themeButton } from "../viewer/theme.js";
import { connection, get, saveToken } from "./api.js";
import { chatScreen } from "./chat.js";
import { inboxScreen } from "./inbox.js";
import { emptyState, keepLoading } from "./live.js";
import { runScreen } from "./run.js";
import { runsScreen } from "./runs.js";
import { signInScreen } from "./sign-in.js";

const THEME_KEY = "retinue theme";
const MOST_COUNTED = 20;
const SECTIONS = { chat: "Chat", inbox: "Inbox", runs: "Runs" };

const [bar, screen, offline] = ["bar", "screen", "offline"].map((id) =>
  document.getElementById(id),
);
const waiting = html("span", { class: "badge", hidden: true });
const links = Object.entries(SECTIONS).map(([name, label]) =>
  html("a", { href: `#/${name}`, "data-section": name }, label, name === "inbox" && waiting),
);
let session = new AbortController();
let visit = new AbortController();
let caller = null;
let recount = () => {};

function drawBar() {
  const signOut = () => {
    saveToken(null);
    location.reload(); // so that the next person finds no unsent message
  };
  const account = caller?.name && [
    html("span", { class: "faint who", title: "The name of your token" }, caller.name),
    button("Sign out", signOut, { class: "quiet" }),
  ];
  const theme = themeButton(() => localStorage.setItem(THEME_KEY, switchTheme()));
  const api = html("a", { class: "api", href: "docs" }, "API");
  fill(
    bar,
    html("b", { class: "brand" }, "Retinue"),
    caller && html("nav", { "aria-label": "Screens" }, links),
    html("div", { class: "account" }, api, account, theme),
  );
}

function screenFor([section, id], context) {
  if (section === "chat") return chatScreen(id, context);
  if (section === "inbox") return inboxScreen(context);
  if (section === "runs") return id ? runScreen(id, context) : runsScreen(context);
  return html(
    "div",
    { class: "page" },
    emptyState("Nothing is at this address", html("a", { href: "#/chat" }, "Go to the chat")),
  );
}

function route() {
  if (!caller) return;
  visit.abort();
  visit = new AbortController();
  const [path, query] = location.hash.slice(2).split("?");
  let parts;
  try {
    parts = (path || (caller.approves.some((owner) => owner !== caller.name) ? "inbox" : "chat"))
      .split("/")
      .map(decodeURIComponent);
  } catch {
    parts = [];
  }
  for (const link of links) link.ariaCurrent = link.dataset.section === parts[0] ? "page" : null;
  document.title = `${SECTIONS[parts[0]] ?? "Not found"} · Retinue`;
  fill(
    screen,
    screenFor(parts, {
      caller,
      query: new URLSearchParams(query),
      signal: visit.signal,
      recount: () => recount(),
    }),
  );
  (screen.querySelector(".composer textarea") ?? screen).focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function countWaiting() {
  const total = (await get("inbox", { last: MOST_COUNTED + 1 })).reduce(
    (sum, run) => sum + run.questions.length,
    0,
  );
  waiting.hidden = !total;
  waiting.textContent = total > MOST_COUNTED ? `${MOST_COUNTED}+` : total;
}

function leaveScreens() {
  for (const each of [session, visit]) each.abort();
  session = new AbortController();
  caller = null;
  waiting.hidden = true;
  drawBar();
}

function start() {
  leaveScreens();
  const finding = new AbortController();
  const state = html("div", { class: "page" });
  const enter = async () => {
    caller = await get("me");
    finding.abort();
    drawBar();
    route();
    recount = keepLoading(countWaiting, { seconds: 5, signal: session.signal });
  };
  fill(screen, state);
  keepLoading(enter, {
    seconds: 1,
    signal: AbortSignal.any([finding.signal, session.signal]),
    state,
  });
}

connection.addEventListener("unauthorised", () => {
  if (screen.querySelector(".sign-in")) return;
  leaveScreens();
  fill(screen, signInScreen(start)).querySelector("[type=password]").focus();
});
connection.addEventListener(
  "unreachable",
  () =>
    (offline.textContent = "The server is not answering. This page will carry on when it is back."),
);
connection.addEventListener("reachable", () => (offline.textContent = ""));
addEventListener("hashchange", route);
if (localStorage.getItem(THEME_KEY))
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY);
start();
