// A run's files and its diff. An image is shown from a data URL, where even an SVG can run nothing,
// and any other file only as text. A download never has a type that a browser would open.

import { attempt, button, complaintLine, fill, html } from "./dom.js";
import { count, number, revealed, size } from "./format.js";

const IMAGE_TYPES = new Map(
  Object.entries({
    png: "png",
    jpg: "jpeg",
    jpeg: "jpeg",
    gif: "gif",
    webp: "webp",
    svg: "svg+xml",
  }),
);
const FILES_AT_ONCE = 30;
const OPEN_AT_FIRST = { images: 12, texts: 3, imageBytes: 5e6, textBytes: 20_000 };
const PREVIEW = { imageBytes: 20e6, textBytes: 5e6, characters: 100_000, diffLines: 5_000 };

const imageType = (file) => IMAGE_TYPES.get(file.path.split(".").at(-1).toLowerCase());
const faint = (text) => html("p", { class: "faint" }, text);

function dataUrl(blob, type) {
  const reader = new FileReader();
  reader.readAsDataURL(new Blob([blob], { type }));
  return new Promise((resolve) => (reader.onload = () => resolve(reader.result)));
}

function save(blob, path) {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  html("a", { href, download: path.split("/").at(-1) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function preview(file, read) {
  const type = imageType(file);
  if (file.size > (type ? PREVIEW.imageBytes : PREVIEW.textBytes))
    return faint("It is too large to show here.");
  if (type)
    return html("img", {
      src: await dataUrl(await read(file), `image/${type}`),
      alt: `The image ${file.path}`,
    });
  const text = await (await read(file)).text();
  if (text.includes("\0") || text.startsWith("%PDF"))
    return faint("It is not text. Download it to open it.");
  const cut = text.length > PREVIEW.characters && faint("Download it to read the rest.");
  return [html("pre", { class: "code", tabindex: 0 }, text.slice(0, PREVIEW.characters)), cut];
}

/** A section that gets its content when it is opened. */
function onDemand(summary, content, open) {
  const body = html("div", { class: "preview" });
  const ontoggle = async ({ target }) => {
    if (!target.open) return;
    fill(body, faint("Loading…"));
    fill(body, await content().catch((error) => html("p", { class: "complaint" }, error.message)));
  };
  return html("details", { ontoggle, open }, html("summary", {}, summary), body);
}

function fileRow(file, read, open) {
  const complaint = complaintLine();
  const download = button(
    "Download",
    () => attempt(download, complaint, async () => save(await read(file), file.path)),
    {
      class: "quiet",
      "aria-label": `Download ${file.path}`,
    },
  );
  const about = [size(file.size), file.author ? `by ${file.author}` : "attached"].join(", ");
  const summary = [html("bdi", { class: "path" }, revealed(file.path)), html("small", {}, about)];
  return html(
    "li",
    {},
    onDemand(summary, () => preview(file, read), open),
    download,
    complaint,
  );
}

export class FileList {
  #rows = new Map();
  #most = FILES_AT_ONCE;
  #list = html("ul", { class: "files" });
  #more = button(
    "",
    () => {
      this.#most *= 10;
      this.update(this.files);
    },
    { hidden: true, class: "quiet" },
  );
  node = html("div", { hidden: true }, this.#list, this.#more);

  /** `read(file)` gives a file's content as a blob. */
  constructor(read, { opensTexts = true } = {}) {
    Object.assign(this, { read, opensTexts });
  }

  update(files) {
    const room = { images: OPEN_AT_FIRST.images, texts: this.opensTexts ? OPEN_AT_FIRST.texts : 0 };
    const opens = (file) =>
      imageType(file)
        ? file.size <= OPEN_AT_FIRST.imageBytes && room.images-- > 0
        : file.size <= OPEN_AT_FIRST.textBytes && file.author != null && room.texts-- > 0;
    this.files = files;
    const rows = files.slice(0, this.#most).map((file) => {
      const key = `${file.version} ${file.path}`;
      const open = opens(file);
      return [key, this.#rows.get(key) ?? fileRow(file, this.read, open)];
    });
    const isSame = rows.length === this.#rows.size && rows.every(([key]) => this.#rows.has(key));
    this.#rows = new Map(rows);
    if (!isSame) fill(this.#list, [...this.#rows.values()]);
    this.#more.hidden = files.length <= this.#most;
    this.#more.textContent = `Show more (${count(files.length - this.#most, "other file")})`;
    this.node.hidden = !files.length;
  }
}

/** `read()` gives the patch. */
export const diffSection = (read) =>
  onDemand("Changes, as a diff", async () => diffLines(await read()), false);

function diffLines(patch) {
  const lines = patch
    .replace(/^GIT binary patch\n[^]*?(?=^diff --git |(?![^]))/gm, "(A binary file.)\n")
    .split("\n");
  const kind = (line) =>
    /^(diff --git|@@)/.test(line) ? "place" : { "+": "added", "-": "removed" }[line[0]];
  const shown = lines
    .slice(0, PREVIEW.diffLines)
    .map((line) => html("span", { class: kind(line) }, `${revealed(line.replace(/\r$/, ""))}\n`));
  const cut =
    lines.length > shown.length &&
    faint(`${number(lines.length - shown.length)} more lines are in the download.`);
  const download = button("Download the patch", () => save(patch, "changes.patch"), {
    class: "quiet",
  });
  return patch
    ? [html("pre", { class: "code diff", tabindex: 0 }, shown), cut, download]
    : faint("No file has changed.");
}
