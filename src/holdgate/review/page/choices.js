// Editors that pick one of a task's labels: a key for each of a few, and type-ahead for many.
// Like every editor, each gives {node, read}, and calls `done` when a person has finished with it.

import { fill, h, newId } from "./dom.js";
import { key } from "./parts.js";

const MOST_WITH_KEYS = 9;
const MOST_LISTED = 200;

/** `options` are pairs of a value and its name. */
export function choice(name, options, value, done) {
  return (options.length > MOST_WITH_KEYS ? typeAhead : buttons)(name, options, value, done);
}

function required(name, option) {
  if (!option) throw new Error(`Choose an answer for ${name}.`);
  return option[0];
}

function buttons(name, options, value, done) {
  let chosen = options.find(([each]) => each === value);
  const nodes = options.map((option, index) => {
    const onclick = () => {
      chosen = option;
      mark();
      done();
    };
    const attributes = { type: "button", "data-key": index + 1, "aria-keyshortcuts": index + 1, onclick };
    return h("button.choice", attributes, key(index + 1), h("span", { dir: "auto" }, option[1]));
  });
  const mark = () => nodes.forEach((node, index) => node.setAttribute("aria-pressed", options[index] === chosen));
  mark();
  // The group takes the focus, not its first button: Enter must not pick a label that nobody chose.
  const node = h("div.choices", { role: "group", "aria-label": name, tabindex: -1 }, nodes);
  return { node, read: () => required(name, chosen) };
}

const plain = (text) =>
  text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();

/** Those that hold every typed word: the very label first, then those that start so, then by starts of words. */
function matching(options, typed) {
  const query = plain(typed);
  const words = query.split(" ");
  const rank = (text) => [
    text === query,
    text.startsWith(query),
    words.every((word) => ` ${text}`.includes(` ${word}`)),
    true,
  ];
  return options
    .map((option) => ({ option, text: plain(option[1]) }))
    .filter(({ text }) => words.every((word) => text.includes(word)))
    .sort((a, b) => rank(a.text).indexOf(true) - rank(b.text).indexOf(true))
    .map(({ option }) => option);
}

function typeAhead(name, options, value, done) {
  let active = options.find(([each]) => each === value);
  let listed = [];
  const list = h("ul.options", { role: "listbox", id: newId(), "aria-label": name, tabindex: -1 });
  const input = h("input", {
    role: "combobox",
    "aria-label": name,
    "aria-controls": list.id,
    "aria-expanded": "true",
    "aria-autocomplete": "list",
    autocomplete: "off",
    spellcheck: "false",
    placeholder: `Type to search ${options.length} labels`,
    oninput() {
      const found = matching(options, input.value);
      active = input.value.trim() ? found[0] : undefined;
      show(found);
    },
    onkeydown(event) {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      active = listed[Math.max(0, Math.min(listed.length - 1, listed.indexOf(active) + step))];
      mark();
    },
  });

  function show(found) {
    listed = found.slice(0, MOST_LISTED);
    const item = (option, index) =>
      h("li", { role: "option", id: `${list.id}-${index}`, onclick: () => pick(option) }, option[1]);
    const rest = found.length - listed.length;
    const remark = (text) => h("li.nothing", { role: "presentation" }, text);
    fill(
      list,
      listed.map(item),
      rest > 0 && remark(`${rest} more: go on typing`),
      !found.length && remark("No label has these words."),
    );
    mark();
  }

  function mark() {
    listed.forEach((option, index) => list.children[index].setAttribute("aria-selected", option === active));
    const node = list.children[listed.indexOf(active)];
    input.setAttribute("aria-activedescendant", node?.id ?? "");
    node?.scrollIntoView({ block: "nearest" });
  }

  function pick(option) {
    active = option;
    mark();
    done();
  }

  show(active ? [active, ...options.filter((option) => option !== active)] : options);
  return { node: h("div.type-ahead", input, list), read: () => required(name, active) };
}
