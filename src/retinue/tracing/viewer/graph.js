// Boxes in columns, and the arrows between them.

import { button, html, svg } from "./dom.js";

const BOX = { width: 132, height: 40, across: 172, down: 48 };
const DASHES = { delegates: "5 3", talks: "1 3" };

function arrowPath(from, to) {
  const right = from.x + BOX.width;
  const middle = from.y + BOX.height / 2;
  const level = to.y + BOX.height / 2;
  if (to.x > from.x) {
    const turn = to.x - (BOX.across - BOX.width);
    return `M${right} ${middle} H${turn} C${turn + 24} ${middle} ${to.x - 24} ${level} ${to.x} ${level}`;
  }
  const [end, reach] = [to.x + BOX.width, right + 28];
  if (to.x === from.x || to.y !== from.y)
    return `M${right} ${middle + 8} C${reach} ${middle + 8} ${reach} ${level + 8} ${end} ${level + 8}`;
  return `M${from.x} ${middle + 10} H${end}`;
}

/**
 * Each box has a `key`, `column`, `label`, `about`, `style`, `isPicked`, `onPick` and maybe a `status`.
 * Each arrow has `from` and `to`, which are keys, and a `kind` and a `title`.
 */
export function drawGraph(boxes, arrows) {
  const columns = [...Map.groupBy(boxes, (box) => box.column)]
    .sort(([a], [b]) => a - b)
    .map(([, column]) => column);
  const rows = Math.max(...columns.map((column) => column.length));
  const places = new Map(
    columns.flatMap((column, x) =>
      column.map((box, y) => [
        box.key,
        { x: x * BOX.across + 2, y: (y + (rows - column.length) / 2) * BOX.down + 2 },
      ]),
    ),
  );
  const width = columns.length * BOX.across - 12;
  const height = rows * BOX.down - 4;
  const head = {
    id: "arrow",
    viewBox: "0 0 8 8",
    refX: 8,
    refY: 4,
    markerWidth: 6,
    markerHeight: 6,
    orient: "auto",
  };
  const lines = arrows
    .filter(({ from, to }) => places.has(from) && places.has(to))
    .map(({ from, to, kind, title }) => {
      const d = arrowPath(places.get(from), places.get(to));
      return svg(
        "path",
        { d, "stroke-dasharray": DASHES[kind], "marker-end": "url(#arrow)" },
        svg("title", {}, title),
      );
    });
  const drawBox = ({ key, label, about, status, style, isPicked, onPick }) => {
    const { x, y } = places.get(key);
    const place = {
      left: `${x}px`,
      top: `${y}px`,
      width: `${BOX.width}px`,
      height: `${BOX.height}px`,
    };
    const text = [html("b", { dir: "auto" }, label), html("small", { class: status }, about)];
    return button(text, onPick, {
      class: "box",
      title: `${label}: ${about}`,
      style: { ...style, ...place },
      "data-key": key,
      "aria-pressed": isPicked,
    });
  };
  const drawing = svg(
    "svg",
    { width, height, "aria-hidden": true },
    svg("marker", head, svg("path", { d: "M0 0 8 4 0 8z" })),
    lines,
  );
  return html(
    "div",
    { class: "graph", style: { width: `${width}px`, height: `${height}px` } },
    drawing,
    columns.flat().map(drawBox),
  );
}
