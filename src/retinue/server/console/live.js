// Keeping a part of a screen up to date. It asks again and again, so it needs no connection of its
// own, of which a browser allows few, and carries on by itself when the server comes back.

import { button, fill, html } from "../viewer/dom.js";

const HIDDEN_SECONDS = 20;
const RETRY_SECONDS = 1.5;

export const emptyState = (title, ...advice) =>
  html("div", { class: "state" }, html("h3", {}, title), html("p", {}, advice));

/**
 * Calls `load` now, and again each `seconds`, until `signal` aborts. `load` may return another pause.
 * `state` is where to say that it is loading or has failed. `onMissing` takes away what was shown of
 * something that has been deleted. Returns a function that asks again at once.
 */
export function keepLoading(load, { seconds, signal, state = html("div"), onMissing }) {
  let [wake, isWanted, hasLoaded] = [() => {}, false, false];
  const again = () => {
    isWanted = true;
    wake();
  };
  document.addEventListener("visibilitychange", () => document.hidden || again(), { signal });
  signal.addEventListener("abort", again);
  fill(
    state,
    html(
      "div",
      { class: "state loading", role: "status" },
      html("i", { class: "spinner" }),
      "Loading…",
    ),
  );

  function showFailure(error) {
    if (hasLoaded && (error.status === 0 || error.status >= 502)) return; // the banner says so
    if (state.dataset.failure === error.message) return;
    state.dataset.failure = error.message;
    const title = error.status === 404 ? "Nothing is here" : "This could not be loaded";
    fill(
      state,
      html(
        "div",
        { class: "state error", role: "alert" },
        html("h3", {}, title),
        html("p", {}, error.message),
        button("Try again", again),
      ),
    );
  }

  (async () => {
    while (!signal.aborted) {
      const began = performance.now();
      let pause = RETRY_SECONDS;
      isWanted = false;
      try {
        pause = (await load()) ?? seconds;
        hasLoaded = true;
        delete fill(state).dataset.failure;
        // What is slow to answer is asked for less often, so that a page never ties the server up.
        pause = Math.max(pause, Math.min(30, (4 * (performance.now() - began)) / 1000));
      } catch (error) {
        if (error.status === 404) onMissing?.();
        if (!signal.aborted) showFailure(error);
      }
      if (isWanted) continue;
      await new Promise((resolve) =>
        setTimeout((wake = resolve), 1000 * Math.max(pause, document.hidden ? HIDDEN_SECONDS : 0)),
      );
    }
  })();
  return again;
}
