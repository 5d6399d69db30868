// One row of the queue: its inputs, and a form for its label or two answers to choose between.

import { h } from "./dom.js";
import { answerForm, shortcut } from "./form.js";
import { key } from "./parts.js";
import { answer, inputs } from "./values.js";

export const VOTES = { a: "A is better", b: "B is better", tie: "About the same" };
const VOTE_KEYS = { a: "a", 1: "a", b: "b", 2: "b", t: "tie", 3: "tie" };

const aboutSkips = () => h("p.muted.small", "Skip only if you cannot tell: it counts against the new prompt.");

/** Gives {node, focus, press}. `form` is as `answerForm` takes it. */
export function question(task, row, form) {
  const asked = h(
    "section.card",
    h("h2.caption", "The request"),
    h("div.asked", { tabindex: 0 }, inputs(task, row.inputs)),
  );
  return row.answers ? vote(task, row, asked, form) : label(task, asked, answerForm(task, form));
}

function asking({ name, type }) {
  if (type === "calls") return "Which tools should be called?";
  return type === "enum" ? `What is the right ${name}?` : `What should “${name}” be?`;
}

function label(task, asked, form) {
  const title = task.outputs.length > 1 ? "What is the right answer?" : asking(task.outputs[0]);
  return { ...form, node: h("div.desk", asked, h("section.card", h("h2", title), form.node, aboutSkips())) };
}

function vote(task, row, asked, { save: give, actions }) {
  const option = (name, kind, letter) =>
    h(
      `button.${kind}`,
      { type: "button", "aria-keyshortcuts": letter, onclick: () => give(name) },
      VOTES[name],
      key(letter),
    );
  const side = (name, letter, values) =>
    h("div", h("div", h("h3", `Answer ${letter}`), answer(task, values)), option(name, "choice", letter));
  const card = h(
    "section.card",
    { tabindex: -1 },
    h("h2", "Which answer is better?"),
    h("div.answers", side("a", "A", row.answers[0]), side("b", "B", row.answers[1])),
    h("div.actions", option("tie", "plain", "T"), actions),
    aboutSkips(),
  );
  function press(event) {
    const chosen = VOTE_KEYS[shortcut(event)];
    if (chosen) give(chosen);
  }
  return { node: h("div.desk.vote", asked, card), focus: () => card.focus({ preventScroll: true }), press };
}
