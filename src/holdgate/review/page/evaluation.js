// What Failures and Compare share: an evaluation that waits for a click, since it calls the model.

import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { jobPanel } from "./jobs.js";
import { button, empty, load, message, select } from "./parts.js";

const SETS = { dev: "dev", train: "training" };

export function versionName(task, which) {
  return (
    { candidate: "Latest candidate", prompt: "Prompt as edited" }[which] ??
    `Version ${which}${+which === task.version ? " (served)" : ""}`
  );
}

export function versions(task) {
  const published = Array.from({ length: task.versions }, (_, index) => String(task.versions - index));
  return [...(task.has_candidate ? ["candidate"] : []), "prompt", ...published];
}

export const known = (task, which, otherwise) =>
  versions(task).includes(which) ? which : String(otherwise ?? "prompt");

/** Choosing opens the view anew, with that option changed. */
export function choosers(task, view, chosen, names) {
  const go = (field) => (value) => (location.hash = task.link(view, { ...chosen, [field]: value }));
  const options = versions(task).map((which) => [which, versionName(task, which)]);
  return [
    Object.entries(names).map(([field, name]) => select(name, options, chosen[field], go(field))),
    select(
      "Rows",
      [
        ["dev", "Dev rows"],
        ["train", "Training rows"],
      ],
      chosen.on,
      go("on"),
    ),
  ];
}

/** `show` makes the content from the server's summary, and a function to call with each page of rows. */
export function evaluation(task, view, run, offer, show) {
  if (!task.has_rows) {
    return empty(
      "This task has no labelled rows yet",
      h("p", message(`\`holdgate add ${task.name} --data FILE\` gives it some.`)),
    );
  }
  const [body, stale] = [h("div.stack"), h("div")];
  const start = () => job.start("evaluate", run);
  const job = jobPanel(task, view, (running) => {
    body.hidden = Boolean(running);
    fill(body);
    if (!running) refresh();
  });

  function onPage({ fixed }) {
    const words = `${count(fixed, "label")} changed since these scores were taken.`;
    fill(stale, fixed > 0 && h("div.notice", h("p", words), button("Score again", start)));
  }

  const refresh = () =>
    load(body, async () => {
      const { summary, rows } = await task.get("evaluation", run);
      if (summary) return show(summary, stale, onPage);
      const cost =
        "This calls the model for each row, which may cost money. Answers that it gave lately are reused for free.";
      return empty(offer, h("p", cost), button(`Run on ${count(rows, `${SETS[run.on]} row`)}`, start, "primary"));
    });

  refresh();
  return h("div.stack", job.node, body);
}
