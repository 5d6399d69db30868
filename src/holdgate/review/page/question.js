// One row of the queue: its inputs, and a form for its label or two answers to choose between.

import { h } from "./dom.js";
import { answerForm, shortcut } from "./form.js";
import { key } from "./parts.js";
import { answer, inputs } from "./values.js";

export const VOTES = { a: "A is better", b: "B is better", tie: "About the same" };
const VOTE_KEYS = { a: "a", 1: "a", b: "b", 2: "b", t: "tie", 3: "tie" };

/** Gives {node, focus, press}. `draft` is what the form starts from. */
export function question(task, row, draft, give, actions) {
  const asked = h("section.card", h("h2.caption", "The request"), h("div.asked", { tabindex: 0 }, inputs(task, row.inputs)));
  return row.answers ? vote(task, row, asked, give, actions) : label(task, asked, draft, give, actions);
}

function label(task, asked, draft, give, actions) {
  const form = answerForm(task, draft, give, actions);
  const title = task.outputs.length === 1 ? `What is the right ${task.outputs[0].name}?` : "What is the right answer?";
  return { ...form, node: h("div.desk", asked, h("section.card", h("h2", title), form.node)) };
}

function vote(task, row, asked, give, actions) {
  const option = (name, kind, letter) =>
    h(`button.${kind}`, { type: "button", "aria-keyshortcuts": letter, onclick: () => give(name) }, VOTES[name], key(letter));
  const side = (name, letter, values) =>
    h("div", h("div", h("h3", `Answer ${letter}`), answer(task, values)), option(name, "choice", letter));
  const card = h(
    "section.card",
    { tabindex: -1 },
    h("h2", "Which answer is better?"),
    h("div.answers", side("a", "A", row.answers[0]), side("b", "B", row.answers[1])),
    h("div.actions", option("tie", "plain", "T"), actions),
  );
  function press(event) {
    const chosen = VOTE_KEYS[shortcut(event)];
    if (chosen) give(chosen);
  }
  return { node: h("div.desk.vote", asked, card), focus: () => card.focus({ preventScroll: true }), press };
}
