// A form for a list, a nested answer or tool calls, so that nobody has to write JSON.
// It follows a JSON Schema where there is one, and otherwise the shape of the value. `read` gives undefined for a blank.

import { parse } from "./api.js";
import { fill, h } from "./dom.js";
import { button } from "./parts.js";
import { asText, isRecord, MARKS } from "./values.js";

export const FIELDS = "input, textarea, select";
const DEEPEST = 8; // a schema may refer to itself

function typeOf(value) {
  if (Array.isArray(value)) return "array";
  if (JSON.isRawJSON?.(value)) return "number";
  return value == null ? undefined : typeof value;
}

/** A schema that fits these values, for an output that has none. */
export function shapeOf(values) {
  const type = values.map(typeOf).find(Boolean);
  const alike = values.filter((value) => typeOf(value) === type);
  if (type === "array") return { type, items: alike.flat().length ? shapeOf(alike.flat()) : undefined };
  if (type !== "object") return { type };
  const names = [...new Set(alike.flatMap(Object.keys))];
  return {
    type,
    properties: Object.fromEntries(names.map((name) => [name, shapeOf(alike.map((value) => value[name]))])),
  };
}

/** With references followed, and "this or null" read as this. */
function resolved(schema, root) {
  const target = schema?.$ref
    ?.split("/")
    .slice(1)
    .reduce((part, name) => part?.[name], root);
  const given = target ?? schema ?? {};
  const forms = given.anyOf ?? given.oneOf ?? [given.type].flat().map((type) => ({ ...given, type }));
  const real = forms.filter((form) => form.type !== "null");
  const only = real.length !== 1 ? {} : real[0].$ref && !target ? resolved(real[0], root) : real[0];
  return { ...only, type: only.type === "integer" ? "number" : only.type, nullable: real.length < forms.length };
}

export function nested(name, given, value, root = given, depth = 0) {
  let schema = resolved(given, root);
  if (value != null && typeOf(value) !== schema.type) schema = { type: typeOf(value), enum: schema.enum };
  if (isRecord(value) && Object.keys(MARKS).some((mark) => mark in value)) return json(name, value);
  const inner = (part, partSchema, partValue) => nested(part, partSchema, partValue, root, depth + 1);
  if (schema.enum) return oneOf(name, schema.enum, value);
  if (schema.type === "boolean") return oneOf(name, [true, false], value);
  if (schema.type === "string") return text(name, value);
  if (schema.type === "number") return numeric(name, value);
  if (depth < DEEPEST && schema.type === "array") {
    const items = schema.items ?? { type: typeOf(value?.[0]) ?? "string" };
    return several(name, value, (each) => inner(name, items, each), depth === 0);
  }
  if (depth < DEEPEST && (schema.properties || (isRecord(value) && Object.keys(value).length))) {
    return fields(schema, value, inner, root, depth === 0);
  }
  return json(name, value);
}

function text(name, value) {
  const node = h("textarea", { "aria-label": name, rows: 1, dir: "auto" }, value);
  return { node, read: () => (node.value === (value ?? "") ? value : node.value.trim() || undefined) };
}

function numeric(name, value) {
  const node = h("input", { "aria-label": name, inputmode: "decimal", value: value == null ? "" : asText(value) });
  function read() {
    const typed = node.value.trim();
    if (/^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(typed)) return parse(typed);
    if (typed) throw new Error(`${name} must be a number such as 1250 or 12.5, not “${typed}”.`);
    return value === null ? null : undefined;
  }
  return { node, read };
}

function oneOf(name, values, value) {
  const all = value === undefined || values.includes(value) ? values : [value, ...values];
  const words = (each) => (typeof each === "boolean" ? (each ? "Yes" : "No") : each === null ? "none" : asText(each));
  const options = all.map((each) => h("option", { selected: each === value }, words(each)));
  const node = h("select", { "aria-label": name }, h("option"), options);
  return { node, read: () => all[node.selectedIndex - 1] };
}

export function json(name, value) {
  const written = value === undefined ? "" : JSON.stringify(value, null, 2);
  const node = h(
    "textarea.json",
    { "aria-label": `${name}, as JSON`, placeholder: "JSON", spellcheck: "false" },
    written,
  );
  function read() {
    try {
      return node.value.trim() ? parse(node.value) : undefined;
    } catch (error) {
      throw new Error(`${name} is not valid JSON: ${error.message}`);
    }
  }
  return { node, read };
}

function fields(schema, value, inner, root, isWanted) {
  const own = (holder, name) => (holder && Object.hasOwn(holder, name) ? holder[name] : undefined);
  const names = [...new Set([...Object.keys(schema.properties ?? {}), ...Object.keys(value ?? {})])];
  const editors = names.map((name) => inner(name, own(schema.properties, name), own(value, name)));
  function blank(name) {
    if (!schema.required?.includes(name)) return undefined;
    const { nullable, type } = resolved(own(schema.properties, name), root);
    if (nullable || type === "array") return nullable ? null : [];
    throw new Error(`Fill in ${name}.`);
  }
  function read() {
    const found = editors.map((editor) => editor.read());
    if (!isWanted && !isRecord(value) && found.every((each) => each === undefined)) return value;
    const entries = names.map((name, index) => [name, found[index] === undefined ? blank(name) : found[index]]);
    return Object.fromEntries(entries.filter(([, each]) => each !== undefined));
  }
  return {
    node: h(
      "div.fields",
      names.map((name, index) => [h("span", name), editors[index].node]),
    ),
    read,
  };
}

function several(name, values, editorOf, isWanted, words = "Add an item") {
  const editors = new Set();
  const items = h("div.several");
  function add(value) {
    const editor = editorOf(value);
    const onclick = () => {
      editors.delete(editor);
      item.remove();
      more.focus();
    };
    const item = h(
      "div.item",
      editor.node,
      h("button.remove", { type: "button", "aria-label": `Remove from ${name}`, onclick }, "×"),
    );
    editors.add(editor);
    items.append(item);
    return item;
  }
  const more = button(`+ ${words}`, () => add().querySelector(FIELDS)?.focus(), "link");
  (values ?? (isWanted ? [undefined] : [])).forEach(add);
  function read() {
    const found = [...editors].map((editor) => editor.read()).filter((each) => each !== undefined);
    return found.length || isWanted || Array.isArray(values) ? found : values;
  }
  /** Enter in the last of a list of texts begins another, and in an empty one goes on. */
  function onkeydown(event) {
    const { key, target, shiftKey, ctrlKey, metaKey, isComposing } = event;
    if (key !== "Enter" || shiftKey || ctrlKey || metaKey || isComposing) return;
    if (target !== items.lastChild?.firstChild || !target.value || target.matches(".json")) return;
    event.preventDefault();
    event.stopPropagation();
    more.click();
  }
  return { node: h("div", { onkeydown }, items, more), read };
}

/** `tools` gives the schema of each tool's arguments, by its name. */
export function calls(name, tools, values) {
  function call(value) {
    const tool = oneOf("Tool", Object.keys(tools), value?.name);
    const place = h("div");
    let given;
    function show() {
      const chosen = tool.read();
      const schema = { type: "object", properties: {}, ...tools[chosen] };
      given = chosen && nested("arguments", schema, chosen === value?.name ? value.arguments : undefined);
      fill(place, given?.node);
    }
    tool.node.options[0].textContent = "No tool";
    tool.node.addEventListener("change", show);
    show();
    return {
      node: h("div.call-form", tool.node, place),
      read: () => given && { name: tool.read(), arguments: given.read() },
    };
  }
  return several(name, values, call, true, "Add a tool call");
}
