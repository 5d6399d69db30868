// Starts and follows work that calls a model. A task has one such job at a time, which outlasts a reload.

import { Unreachable } from "./api.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { button, message, problem } from "./parts.js";

const PAUSE = 250; // milliseconds

/** `changed` is called with the view of a job that is found running, and with null once it has ended. */
export function jobPanel(task, view, changed) {
  const node = h("div.job");
  const [words, note, bar] = [h("b"), h("p.muted"), h("progress", { "aria-label": "Progress" })];
  const stop = button("Stop", () => task.post("job/stop").catch(fail));
  const running = h("div.card.running", h("div.spread", h("span", h("span.spinner"), words), stop), bar, note);
  const fail = (error) => fill(node, problem(error.message));

  function start(path, body) {
    changed(view);
    task.post(path, { ...body, view }).then(follow, (error) => {
      fail(error);
      changed(null);
    });
  }

  async function follow(job) {
    changed(job.view);
    fill(node, running);
    while (job?.state === "running") {
      fill(words, job.step, job.total > 0 && `: ${number(job.done)} of at most ${number(job.total)} answers`);
      fill(note, message(job.note));
      if (job.total > 0) Object.assign(bar, { max: job.total, value: job.done });
      else bar.removeAttribute("value");
      await new Promise((resolve) => setTimeout(resolve, PAUSE));
      if (!node.isConnected) return;
      job = await task.get("job").catch((error) => (error instanceof Unreachable ? job : { error: error.message }));
    }
    ended(job);
    changed(null);
  }

  function ended(job) {
    const stopped = h(
      "div.notice",
      h("p", "Stopped. The answers so far are kept, so going on will not pay for them again."),
    );
    fill(node, job?.error ? problem(job.error) : job?.state === "stopped" && stopped);
  }

  task.get("job").then(
    (job) => (job?.state === "running" ? follow(job) : job?.view === view && ended(job)),
    () => {},
  );
  return { node, start };
}
