// Where a person writes a request and attaches files to it.

import { attempt, button, complaintLine, fill, html, submitting } from "../viewer/dom.js";
import { revealed, size } from "../viewer/format.js";
import { upload } from "./api.js";

export class Composer {
  #attached = new Map();
  #complaint = complaintLine();
  #chips = html("div", { class: "actions" });
  #onBehalf = html("small");
  #text = html("textarea", {
    rows: 1,
    dir: "auto",
    placeholder: "Ask the team…",
    "aria-label": "Your message",
  });
  #picker = html("input", { type: "file", multiple: true, hidden: true });
  #send = html("button", { class: "primary" }, "Send");

  /**
   * Its screen gives it `send(text, uploadIds)` and `stop()`, which throw if they fail.
   * What was written stays until it is sent.
   */
  constructor() {
    this.stopButton = button("Stop", () => attempt(this.stopButton, this.#complaint, this.stop), {
      class: "danger",
      hidden: true,
    });
    const attach = button("Attach", () => this.#picker.click(), { class: "quiet" });
    const take = (event, files) => {
      if (files.length) event.preventDefault();
      this.#attach(files);
    };
    const handlers = {
      onsubmit: submitting(this.#send, this.#complaint, () => this.#submit()),
      ondragover: (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
      ondrop: (event) => take(event, event.dataTransfer.files),
      // A spreadsheet puts a picture of its cells beside their text.
      onpaste: (event) =>
        event.clipboardData.getData("text") || take(event, event.clipboardData.files),
    };
    const actions = html(
      "div",
      { class: "actions" },
      attach,
      this.#onBehalf,
      html("span", { class: "gap" }),
      this.stopButton,
      this.#send,
    );
    this.node = html(
      "form",
      { class: "composer card", ...handlers },
      this.#chips,
      this.#text,
      this.#complaint,
      actions,
      this.#picker,
    );
    this.#picker.addEventListener("change", () => {
      this.#attach(this.#picker.files);
      this.#picker.value = "";
    });
    this.#text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.node.requestSubmit();
    });
  }

  offerStop(isAtWork) {
    if (!isAtWork && document.activeElement === this.stopButton) this.#text.focus();
    this.stopButton.hidden = !isAtWork;
  }

  speakFor(user) {
    this.#onBehalf.textContent = user ? `You write as ${user}` : "";
  }

  #attach(files) {
    for (const file of files) {
      let name = file.name; // each pasted picture is called image.png
      for (let copy = 2; this.#attached.has(name); copy++)
        name = file.name.replace(/(\.[^.]*)?$/, ` (${copy})$1`);
      this.#attached.set(name, new File([file], name));
    }
    this.#drawChips();
  }

  #drawChips() {
    const chip = ([name, file]) => {
      const remove = () => {
        this.#attached.delete(name);
        this.#drawChips();
        this.#text.focus();
      };
      return button([html("bdi", {}, revealed(name)), ` ${size(file.size)} ×`], remove, {
        class: "chip",
        "aria-label": `Remove ${name}`,
      });
    };
    fill(this.#chips, [...this.#attached].map(chip));
  }

  async #submit() {
    const written = this.#text.value;
    const files = [...this.#attached];
    const uploads = [];
    if (!written.trim() && !files.length) return;
    if (!written.trim()) throw new Error("Say what the team should do with the files.");
    for (const [name, file] of files) {
      const explain = (error) =>
        Promise.reject(new Error(`${name} was not sent. ${error.message}`));
      uploads.push((await upload(file).catch(explain)).id);
    }
    await this.send(written, uploads);
    if (this.#text.value.startsWith(written))
      this.#text.value = this.#text.value.slice(written.length);
    for (const [name] of files) this.#attached.delete(name);
    this.#drawChips();
  }
}
