// The form in which a person gives a row's right answer: one editor for each of the task's outputs.

import { choice } from "./choices.js";
import { fill, h } from "./dom.js";
import { calls, FIELDS, json, nested, shapeOf } from "./nested.js";
import { button, key, problem } from "./parts.js";
import { isRecord } from "./values.js";

const MOST_OFFERED = 12;
const FOCUSABLE = `.choices, ${FIELDS}, button`;

/** Held with a shortcut while typing. On a Mac, Alt types letters. */
export const MODIFIER = /Mac|iP/.test(navigator.platform)
  ? { name: "Control", flag: "ctrlKey" }
  : { name: "Alt", flag: "altKey" };

const isTyping = (event) => event.target.matches(FIELDS);

/** The letter or digit of a key press that is meant for the page. A key that is held down gives one answer, not many. */
export function shortcut(event) {
  const isForOthers = ["ctrlKey", "altKey", "metaKey"].some((flag) => flag !== MODIFIER.flag && event[flag]);
  if (event.repeat || isForOthers || (isTyping(event) && !event[MODIFIER.flag])) return null;
  if (/^[a-z0-9]$/i.test(event.key)) return event.key.toLowerCase();
  return /^(?:Key|Digit)(.)$/.exec(event.code)?.[1].toLowerCase() ?? null; // on a keyboard with another alphabet
}

/** Whether any of a task's outputs takes more than a key press. */
export const isTyped = (task) => task.outputs.some((output) => !editor(task, output).node.matches(".choices"));

function editor(task, output, value, done) {
  const { name, type, optional } = output;
  if (type === "enum" || type === "boolean") {
    const options =
      type === "enum"
        ? output.values.map((each) => [each, each])
        : [
            [true, "Yes"],
            [false, "No"],
          ];
    return choice(name, optional ? [...options, [null, "None of these"]] : options, value, done);
  }
  if (type === "any-of")
    return nested(name, { type: "array" }, value == null ? undefined : (value["any-of"] ?? [value].flat()));
  if (type === "calls")
    return orAsJson(name, value, (each) => (hasForm(task, each) ? calls(name, task.tools, each) : json(name, each)));
  if (type === "object")
    return orAsJson(name, value, (each) => nested(name, output.json_schema ?? shapeOf(output.examples), each));
  if (type === "list" || type === "set") return nested(name, shapeOf([[], ...output.examples]), value);
  return nested(name, { type: type === "number" ? type : "string" }, value);
}

/** Calls have a form if the tools are known, and the label offers no choice of calls. */
function hasForm(task, value) {
  const isPlain = value == null || (Array.isArray(value) && value.every((call) => isRecord(call) && "name" in call));
  return isPlain && Object.keys(task.tools).length > 0;
}

/** The form cannot add a key that neither the schema nor the value has. */
function orAsJson(name, value, formOf) {
  let current = formOf(value);
  const node = h("div");
  function asJson() {
    try {
      value = current.read();
    } catch {} // a form that is half filled in: start from what it started from
    current = json(name, value);
    fill(node, current.node);
    current.node.focus();
  }
  fill(node, current.node, !current.node.matches(".json") && button("Edit as JSON", asJson, "link.aside"));
  return { node, read: () => current.read() };
}

/** Texts that were given before, a click away, so that one answer is not spelt in two ways. */
function withEarlier({ node, read }, texts, done) {
  const offered = h("div.chips.earlier");
  const usable = [...new Set(texts)].filter((text) => typeof text === "string" && text.length < 60).sort();
  function take(text) {
    node.value = text;
    done();
  }
  function show() {
    const fitting = usable.filter((text) => text.toLowerCase().includes(node.value.trim().toLowerCase()));
    fill(
      offered,
      fitting.slice(0, MOST_OFFERED).map((text) => button(text, () => take(text), "chip")),
    );
  }
  node.addEventListener("input", show);
  show();
  return { node: h("div", node, offered), read };
}

/**
 * It starts from `draft`, and offers texts from the `earlier` labels. `actions` stand beside the Save button.
 * `save` takes the outputs' values, and may throw to have its message shown.
 */
export function answerForm(task, { draft, earlier = [], save, actions }) {
  const trouble = h("div");
  const editors = task.outputs.map((output, index) => {
    const done = () => next(index);
    const made = editor(task, output, draft?.[output.name], done);
    return output.type === "text"
      ? withEarlier(
          made,
          earlier.map((label) => label[output.name]),
          done,
        )
      : made;
  });
  const blocks = editors.map((each, index) =>
    h(
      "div.output",
      editors.length > 1 && h("h3", task.outputs[index].name, task.outputs[index].optional && " (may be empty)"),
      each.node,
    ),
  );
  const focus = (index = 0) => blocks[index].querySelector(FOCUSABLE).focus({ preventScroll: index === 0 });
  const next = (index) => (index + 1 < blocks.length ? focus(index + 1) : submit());
  let isSaving = false;

  function read({ name, optional }, index) {
    const value = editors[index].read();
    if (value === undefined && !optional) throw new Error(`Fill in ${name}.`);
    return [name, value ?? null];
  }

  async function submit() {
    if (isSaving) return;
    isSaving = true;
    try {
      await save(Object.fromEntries(task.outputs.map(read)));
    } catch (error) {
      fill(trouble, problem(error.message));
    }
    isSaving = false;
  }

  function onkeydown(event) {
    const index = blocks.findIndex((block) => block.contains(event.target));
    if (event.isComposing || event.altKey || event.shiftKey || event.key !== "Enter" || index < 0) return;
    const isForAll = event.ctrlKey || event.metaKey;
    if (event.target.matches("button, .json") && !isForAll) return;
    event.preventDefault();
    if (event.repeat) return;
    const fields = [...blocks[index].querySelectorAll(FIELDS)];
    const following = fields[fields.indexOf(event.target) + 1];
    if (isForAll) submit();
    else if (following) following.focus();
    else next(index);
  }

  /** A digit, for the choice that has the focus, or else the first. */
  function press(event) {
    const block = blocks.find((each) => each.contains(document.activeElement)) ?? blocks[0];
    const chosen = block.querySelector(`[data-key="${shortcut(event)}"]`);
    if (!chosen) return;
    event.preventDefault(); // or the digit would be typed into the field that takes the focus next
    chosen.click();
  }

  const savesItself = editors.length === 1 && editors[0].node.matches(".choices");
  const saving = !savesItself && button(["Save", key("Enter")], submit, "primary");
  const node = h("div.answer-form", { onkeydown }, blocks, trouble, h("div.actions", saving, actions));
  return { node, focus, press };
}
