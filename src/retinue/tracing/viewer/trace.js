// The trace page: the view of a run, over data that lies in the page itself.

import { RunView } from "./run.js";
import { switchTheme, themeButton } from "./theme.js";

const embedded = JSON.parse(document.getElementById("data").textContent);
const entriesByTask = Map.groupBy(embedded.entries, (entry) => entry.task);

function unlessLeftOut(value, command) {
  if (value == null)
    throw new Error(
      `This is not in the page, since it is too large or is gone. Try: retinue ${command} ${embedded.run.id}`,
    );
  return value;
}

const traceView = new RunView(
  {
    entriesOf: async (task) => entriesByTask.get(task.id) ?? [],
    allEntries: async () => entriesByTask,
    read: async (file) =>
      new Blob([
        Uint8Array.from(atob(unlessLeftOut(embedded.contents[file.digest], "files")), (c) =>
          c.charCodeAt(0),
        ),
      ]),
    diff: async () => unlessLeftOut(embedded.diff, "diff"),
  },
  themeButton(switchTheme),
);
document.title = `Run ${embedded.run.id}`;
document.querySelector("main").append(traceView.node);
document.addEventListener("keydown", (event) => traceView.onKey(event, { t: switchTheme }));
traceView.update(embedded.run);
