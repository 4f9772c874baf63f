// Questions that come and go while a person reads them. None moves under the pointer: a new one is
// added at the end, and one that is closed stays in its place and says why.

import { button, html } from "./dom.js";
import { count } from "./format.js";

const QUESTIONS_AT_ONCE = 50;

export class QuestionList {
  #cards = new Map();
  #latest = [];
  #most = QUESTIONS_AT_ONCE;
  #list = html("div", { class: "stack" });
  #more = button("", () => this.#showMore(), { hidden: true });
  node = html("div", { class: "stack questions", hidden: true }, this.#list, this.#more);

  /** With `keepsClosed` false, a closed question goes, since the page tells of it in another way. */
  constructor({ keepsClosed = true } = {}) {
    this.keepsClosed = keepsClosed;
  }

  /**
   * `open` has a key and a function that makes the card, for each open question.
   * `isLeftOut(key)` is true of those about which it says nothing.
   */
  update(open, isLeftOut = () => false) {
    this.#latest = [open, isLeftOut];
    const keys = new Set(open.map(([key]) => key));
    for (const [key, shown] of this.#cards) {
      if (isLeftOut(key)) continue;
      if (!keys.has(key) && this.keepsClosed) shown.closed();
      else if (!keys.has(key)) this.#drop(key);
      else if (shown.wasClosed) this.#drop(key); // it is open again, as after a resume
      shown.wasClosed = !keys.has(key);
    }
    for (const [key, make] of open.slice(0, this.#most)) {
      if (this.#cards.has(key)) continue;
      this.#cards.set(key, make());
      this.#list.append(this.#cards.get(key).node);
    }
    this.#more.hidden = open.length <= this.#most;
    this.#more.textContent = `Show more (${count(open.length - this.#most, "other question")})`;
    this.node.hidden = !this.#cards.size;
  }

  #showMore() {
    this.#most += QUESTIONS_AT_ONCE;
    this.update(...this.#latest);
  }

  #drop(key) {
    this.#cards.get(key).node.remove();
    this.#cards.delete(key);
  }
}
