// The frame of the page, and which view the address names: #TASK/VIEW?options

import { connection, get, post } from "./api.js";
import { compareView } from "./compare.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { historyView } from "./history.js";
import { Outbox } from "./outbox.js";
import { empty, load, message, select } from "./parts.js";
import { queueView } from "./queue.js";
import { rowsView } from "./rows.js";

const VIEWS = {
  label: ["Label", queueView],
  rows: ["Failures", rowsView],
  compare: ["Compare", compareView],
  history: ["History", historyView],
};
const RETRY = 1500; // milliseconds
const part = (id) => document.getElementById(id);
let view = null;
let retrying;

/** What the views know of a task, and how they ask about it. */
function taskOf(project, overview) {
  const base = `tasks/${overview.name}`;
  const task = {
    ...overview,
    get: (path, query) => get(`${base}/${path}`, query),
    post: (path, body) => post(`${base}/${path}`, body),
    link: (name, options) => `#${task.name}/${name}${options ? `?${new URLSearchParams(options)}` : ""}`,
    /** Keeps a view's filters over a reload. */
    remember: (name, options) => history.replaceState(null, "", task.link(name, options)),
    showWaiting: (left) => fill(part("waiting"), left > 0 && number(left)),
    reopen: open,
  };
  task.outbox = Outbox.of(`${project.id}/${task.name}`, task);
  return task;
}

function showFrame(task, current) {
  const link = ([name, [title]]) =>
    h(
      "a",
      { href: task.link(name), "aria-current": name === current && "page" },
      title,
      name === "label" && h("span.count", { id: "waiting" }),
    );
  fill(part("views"), Object.entries(VIEWS).map(link));
  fill(part("served"), task.version ? ["Serving ", h("b", `version ${task.version}`)] : "Nothing is served yet");
  task.showWaiting(task.waiting);
  task.remember(current, new URLSearchParams(location.hash.split("?")[1]).toString() || undefined);
  document.title = `${VIEWS[current][0]} · ${task.name} · holdgate`;
}

function open() {
  const address = location.hash;
  const [path, query] = address.slice(1).split("?");
  const [wanted, wantedView] = path.split("/");
  view = null;
  return load(part("main"), async () => {
    const project = await get("project");
    if (!project.tasks.length)
      return empty("This project has no task yet", h("p", message("`holdgate add` makes one.")));
    const name = project.tasks.includes(wanted) ? wanted : project.first;
    fill(
      part("tasks"),
      select(
        "Task",
        project.tasks.map((each) => [each, each]),
        name,
        (other) => (location.hash = other),
      ),
    );
    const task = taskOf(project, await get(`tasks/${name}`));
    task.outbox.send().catch(() => {}); // what is left stays, and the Label view says why
    if (location.hash !== address) return null; // a later call has taken over
    const current = Object.hasOwn(VIEWS, wantedView) ? wantedView : task.first_view;
    showFrame(task, current);
    view = VIEWS[current][1](task, Object.fromEntries(new URLSearchParams(query)));
    return view.node;
  });
}

connection.addEventListener("lost", () => {
  const words =
    "holdgate has stopped. Your answers are safe. Start `holdgate review` again, and open the address that it prints.";
  fill(part("connection"), message(words));
  retrying = setInterval(() => get("project").catch(() => {}), RETRY);
});
connection.addEventListener("found", () => {
  clearInterval(retrying);
  fill(part("connection"));
  if (view) view.refresh?.();
  else open();
});
addEventListener("hashchange", open);
addEventListener("focus", () => view?.refresh?.());
addEventListener("keydown", (event) => document.querySelector("dialog") || view?.keydown?.(event));
open();
