// The label queue: one row at a time, from the keyboard, and then on with the gate.

import { Unreachable } from "./api.js";
import { fill, h, say } from "./dom.js";
import { isTyped, MODIFIER, shortcut } from "./form.js";
import { count, number } from "./format.js";
import { jobPanel } from "./jobs.js";
import { outcome } from "./outcome.js";
import { button, empty, heading, key, loading, message, problem } from "./parts.js";
import { question, VOTES } from "./question.js";
import { inWords, isRecord } from "./values.js";

const SKIP = "skip";
const NOTHING = { rows: [], final: [] };
const LATEST = 5;
const ABOUT = "The old and the new prompt disagree on these requests. Your answers decide which is better.";

const givenInWords = (given) => (isRecord(given) ? inWords(given) : given === SKIP ? "Skipped" : VOTES[given]);

export function queueView(task) {
  const { outbox } = task;
  const [top, notices, stage, latest] = [h("div"), h("div.stack"), h("div.stack", loading()), h("div")];
  const drafts = new Map(); // what an undone or refused row's form starts from
  const order = []; // the ids that were answered here, the latest last
  let queue = NOTHING; // only this round's: earlier ones are final
  let shown = null; // {id, focus, press}
  let [failure, isRunning, showsAll] = [null, false, false];

  const job = jobPanel(task, "label", (running) => {
    isRunning = stage.hidden = latest.hidden = running === "label";
    if (isRunning) {
      [queue, shown] = [NOTHING, null];
      fill(stage, loading());
      fill(latest);
    }
    if (!running) refresh();
  });
  const rowOf = (id) => queue.rows.find((row) => row.id === id);
  const waiting = () => queue.rows.filter((row) => row.given == null);
  const answered = () =>
    queue.rows.filter((row) => row.given != null).sort((a, b) => order.indexOf(a.id) - order.indexOf(b.id));
  // Where answers are typed, a bare letter must do nothing: it may be meant for a row that has just gone.
  const takesTyping = isTyped(task);
  const needsModifier = () => takesTyping && !queue.rows[0]?.answers;

  function action(words, letter, onclick, kind = "plain") {
    const keys = needsModifier() ? `${MODIFIER.name}+${letter}` : letter;
    return h(
      `button.${kind}`,
      { type: "button", "aria-keyshortcuts": keys, "data-letter": letter.toLowerCase(), onclick },
      words,
      key(keys),
    );
  }

  async function send(after) {
    try {
      await outbox.send(after);
      failure = null;
    } catch (error) {
      failure = error;
    }
    showStatus();
  }

  const refresh = () =>
    send(async () => {
      const found = await task.get("queue");
      if (!node.isConnected || isRunning) return;
      const before = JSON.stringify(queue);
      queue = found;
      for (const { id, given } of outbox.unsent) if (rowOf(id)) rowOf(id).given = given;
      if (JSON.stringify(queue) !== before) show(shown?.id);
    });

  async function give(id, given) {
    const [row, refused] = [rowOf(id), outbox.refused.length];
    outbox.add({ id, given, was: row.given });
    if (isRecord(given ?? row.given)) drafts.set(id, given ?? row.given);
    row.given = given;
    if (order.includes(id)) order.splice(order.indexOf(id), 1);
    order.push(id);
    say(`${given == null ? "Undone" : givenInWords(given)}. ${number(waiting().length)} left.`);
    show(given == null ? id : shown?.id);
    await send();
    if (outbox.refused.length > refused) refresh();
  }

  function undo() {
    const row = answered().at(-1);
    if (row) give(row.id, null);
  }

  /** Only once every answer is saved, since the gate makes them final. */
  function goOn() {
    const refused = outbox.refused.length;
    send(() => outbox.refused.length === refused && !waiting().length && job.start("gate"));
  }

  /** The row that a person is reading stays, with what they have typed, for as long as it waits. */
  function show(wanted) {
    const row = waiting().find((each) => each.id === wanted) ?? waiting()[0];
    if (!row || row.id !== shown?.id) {
      const actions = [action("Skip", "S", () => give(row.id, SKIP)), action("Undo", "U", undo)];
      const earlier = [...queue.final, ...answered().map((each) => each.given)].filter(isRecord);
      const form = row && { draft: drafts.get(row.id), earlier, actions, save: (given) => give(row.id, given) };
      shown = row ? { id: row.id, ...question(task, row, form) } : null;
      fill(stage, shown?.node ?? rest());
      stage.querySelector(".asked:has(.chat)")?.scrollTo(0, 1e6); // a chat's last turn is the one to answer
      if (shown) shown.focus();
      else stage.parentNode.focus({ preventScroll: true });
      if (stage.getBoundingClientRect().top < 0) stage.scrollIntoView();
    }
    stage.querySelector('[data-letter="u"]')?.toggleAttribute("disabled", !answered().length);
    showStatus();
    showLatest();
  }

  function rest() {
    if (queue.state === "empty") return outcome(task, queue.last);
    if (queue.state === "stale") return empty("This comparison is out of date", h("p", message(queue.reason)));
    const skipped = queue.rows.filter((row) => row.given === SKIP).length;
    return empty(
      "This round is done",
      h(
        "p",
        "Next, the gate reads your answers, which makes them final. It then decides, or asks the model about more requests and brings you a few more. That may cost money.",
      ),
      skipped > 0 && h("p", `${count(skipped, "skipped row")} will count against the new prompt.`),
      h("div.actions", action("Continue", "C", goOn, "primary"), action("Undo", "U", undo)),
    );
  }

  function showStatus() {
    if (!node.isConnected || isRunning) return;
    const [total, left, unsent] = [queue.rows.length, waiting().length, outbox.unsent.length];
    const saved = !unsent ? "All saved" : failure ? `${number(unsent)} kept in this browser` : "Saving…";
    const round = h(
      "div.round",
      h(
        "div.spread",
        h("span", h("b", `${number(total - left)} of ${number(total)}`), " in this round"),
        h("span.muted", total > left || unsent ? saved : ""),
      ),
      h("progress", { max: total, value: total - left, "aria-label": "Rows answered in this round" }),
      queue.final.length > 0 && h("span.muted.small", `${number(queue.final.length)} more in earlier rounds`),
    );
    fill(
      top,
      heading(
        "Label",
        total ? ABOUT : "Requests that wait for a person's answer, and the gate's verdict.",
        total > 0 && round,
      ),
    );
    if (queue.state) task.showWaiting(left);
    else if (failure) fill(stage);
    const isTold = failure instanceof Unreachable; // by the banner
    fill(
      notices,
      failure && !isTold && problem(failure.message, button("Try again", refresh)),
      outbox.refused.map(refusal),
    );
  }

  function refusal(refused) {
    const row = rowOf(refused.id);
    function dismiss() {
      outbox.refused.splice(outbox.refused.indexOf(refused), 1);
      showStatus();
    }
    const insist = () => (dismiss(), give(refused.id, refused.given));
    const what = refused.given == null ? "Your undo" : `Your answer “${givenInWords(refused.given)}”`;
    const words = `${what}${row ? ` for “${inWords(row.inputs).slice(0, 80)}”` : ""} was not saved. ${refused.error}`;
    return problem(words, row?.given != null && button("Use mine instead", insist), button("Dismiss", dismiss));
  }

  function showLatest() {
    const rows = answered().reverse();
    const line = (row) =>
      h(
        "li",
        h("span", { dir: "auto" }, inWords(row.inputs).slice(0, 300)),
        h("span.chip", givenInWords(row.given)),
        button("Change", () => give(row.id, null), "link"),
      );
    const more =
      !showsAll &&
      rows.length > LATEST &&
      button(`Show all ${number(rows.length)}`, () => ((showsAll = true), showLatest()), "link");
    fill(
      latest,
      rows.length > 0 &&
        h(
          "section.card",
          h("h2.caption", "Your answers in this round"),
          h("ol.given", (showsAll ? rows : rows.slice(0, LATEST)).map(line)),
          more,
        ),
    );
  }

  function keydown(event) {
    if (isRunning) return;
    const letter = (event[MODIFIER.flag] || !needsModifier()) && shortcut(event);
    const control = letter && stage.querySelector(`[data-letter="${letter}"]`);
    if (!control) return shown?.press(event);
    event.preventDefault();
    control.click();
  }

  const node = h("div", top, h("div.stack", { tabindex: -1 }, notices, job.node, stage, latest));
  refresh();
  return { node, keydown, refresh };
}
