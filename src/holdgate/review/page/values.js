// Shows a row's inputs and answers: text, chats, pictures, lists, nested values and tool calls.

import { fill, h } from "./dom.js";

const STORED = /^image:([0-9a-f]{64}\.\w+)$/;
const INLINE = /^data:image\/(png|jpeg|gif|webp);base64,/;
export const MARKS = { "any-of": "any one of", "in-order": "in this order", "any-order": "in any order" };
const SPEAKERS = { user: "User", assistant: "Assistant", tool: "Tool result", system: "System", developer: "System" };

export const isRecord = (value) => value != null && Object.getPrototypeOf(value) === Object.prototype;
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const nothing = (words) => h("span.nothing", words);
const isChat = (value) => value.every((turn) => isRecord(turn) && Object.hasOwn(SPEAKERS, turn.role));
const isCall = (value) => typeof value.name === "string" && "arguments" in value && Object.keys(value).length === 2;

export function inputs(task, values) {
  return named(values, (value, name) => (task.pictures.includes(name) ? picture(task, value) : shown(task, value)));
}

export function answer(task, values) {
  if (values == null) return nothing("no usable answer");
  return named(values, (value, name) => {
    const type = task.outputs.find((output) => output.name === name)?.type;
    if (type === "calls" && value?.length === 0) return nothing("no tool call");
    return type === "enum" && typeof value === "string" ? h("span.chip", { dir: "auto" }, value) : shown(task, value);
  });
}

/** In one line. */
export function inWords(value) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value === "string") return INLINE.test(value) ? "(a picture)" : value;
  if (!isRecord(value) && !Array.isArray(value)) return value == null ? "none" : asText(value);
  const parts = isRecord(value) && "role" in value && value.content != null ? [value.content] : Object.values(value);
  return parts.map(inWords).join(", ") || "none";
}

function named(values, show) {
  const entries = Object.entries(values);
  return entries.length === 1 ? show(entries[0][1], entries[0][0]) : record(entries, show);
}

function record(entries, show) {
  return h(
    "dl.record",
    entries.map(([name, value]) => [h("dt", name), h("dd", show(value, name))]),
  );
}

function shown(task, value) {
  if (value == null || value === "") return nothing("empty");
  if (typeof value === "boolean") return h("span.chip", value ? "Yes" : "No");
  if (Array.isArray(value)) return list(task, value);
  if (!isRecord(value)) return h("div.text", { dir: "auto" }, asText(value));
  if (value.type === "image_url") return picture(task, value.image_url?.url ?? value.image_url);
  if (value.type === "text" && Object.keys(value).length === 2 && "text" in value) return shown(task, value.text);
  if (value.type === "function" && isRecord(value.function)) return shown(task, value.function);
  if (isCall(value)) return h("div.call", h("code", value.name), shown(task, value.arguments));
  const entries = Object.entries(value).map(([name, each]) => [Object.hasOwn(MARKS, name) ? MARKS[name] : name, each]);
  return entries.length ? record(entries, (each) => shown(task, each)) : nothing("empty");
}

function list(task, items) {
  if (!items.length) return nothing("none");
  if (isChat(items))
    return h(
      "div.chat",
      items.map((each) => turn(task, each)),
    );
  const isShort = (item) => typeof item === "number" || (typeof item === "string" && item.length < 40);
  if (items.every(isShort))
    return h(
      "div.chips",
      items.map((item) => h("span.chip", { dir: "auto" }, asText(item))),
    );
  return h(
    "div.items",
    items.map((item) => shown(task, item)),
  );
}

function turn(task, { role, content, tool_calls: calls }) {
  const parts = [content, calls].filter((part) => part != null).map((part) => shown(task, part));
  return h(`div.turn.${role}`, h("span.speaker", SPEAKERS[role]), parts);
}

function picture(task, name) {
  const image = (src) => h("img.picture", { src, alt: "The picture in this row" });
  if (typeof name !== "string") return shown(task, name);
  if (INLINE.test(name)) return image(name);
  if (/^https?:\/\//i.test(name)) {
    // Loading it would tell its host who reads the row, so that is left to a click.
    return h("div.text", "A picture on the web: ", h("a", { href: name, target: "_blank", rel: "noreferrer" }, name));
  }
  if (!STORED.test(name)) return shown(task, name);
  const place = h("div", nothing("loading a picture"));
  task.get("picture", { name }).then(
    ({ url }) => fill(place, image(url)),
    (error) => fill(place, nothing(`The picture cannot be shown. ${error.message}`)),
  );
  return place;
}
