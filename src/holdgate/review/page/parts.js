// Small pieces that several views share.

import { fill, h, newId } from "./dom.js";

export const key = (name) => h("kbd", { "aria-hidden": "true" }, name);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const loading = () => h("div.loading", { role: "status" }, h("span.spinner"), "Loading…");
export const button = (text, onclick, kind = "plain") => h(`button.${kind}`, { type: "button", onclick }, text);
export const heading = (title, about, ...tools) =>
  h("div.heading", h("div", h("h1", title), h("p.muted", about)), h("div.tools", tools));
export const empty = (title, ...rest) => h("section.card.empty", h("h2", title), rest);
export const figure = (name, value, detail) =>
  h("div.figure", h("dt", name), h("dd", h("b", value), h("span", detail)));

/** holdgate's messages put commands between backticks. */
export const message = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export const problem = (text, ...actions) => h("div.notice.bad", { role: "alert" }, h("p", message(text)), actions);

/** `options` are pairs of a value and its name. */
export function select(name, options, chosen, onchange) {
  const each = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  const node = h("select", { id: newId(), onchange: () => onchange(node.value) }, each);
  return h("div.select", h("label", { for: node.id }, name), node);
}

export function dialog(title, ...content) {
  const id = newId();
  const node = h("dialog", { "aria-labelledby": id, onclose: () => node.remove() }, h("h2", { id }, title), content);
  document.body.append(node);
  node.showModal();
  return node;
}

/** Fills a node with what `make` gives, or with why it could not. Of calls that overlap, the last one counts. */
export async function load(node, make) {
  const turn = (node.turn = Symbol());
  if (!node.firstChild) fill(node, loading());
  node.setAttribute("aria-busy", "true");
  const content = await make().catch((error) =>
    problem(
      error.message,
      button("Try again", () => load(node, make)),
    ),
  );
  if (turn !== node.turn) return;
  node.removeAttribute("aria-busy");
  fill(node, content);
}
