// Two versions side by side. Long stretches that both have are folded away.

import { h } from "./dom.js";
import { count } from "./format.js";
import { button } from "./parts.js";

const CONTEXT = 3;

export function diffTable(pairs, oldName, newName) {
  const isNearAChange = (index) => pairs.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some((pair) => pair.changed);
  const stretches = [];
  pairs.forEach((pair, index) => {
    const isShown = isNearAChange(index);
    if (stretches.at(-1)?.isShown !== isShown) stretches.push({ isShown, pairs: [] });
    stretches.at(-1).pairs.push(pair);
  });
  const rows = stretches.map((each) => (each.isShown || each.pairs.length <= CONTEXT ? each.pairs.map(line) : folded(each.pairs)));
  return h("div.diff", h("div.pair.names", h("div", oldName), h("div", newName)), rows);
}

function folded(pairs) {
  const node = button(`Show ${count(pairs.length, "unchanged line")}`, () => node.replaceWith(...pairs.map(line)), "fold");
  return node;
}

function line(pair) {
  function side(pieces, tag) {
    if (!pieces) return h("div.absent");
    const words = pieces.map(([text, isMarked]) => (isMarked ? h("mark", text) : text));
    return pair.changed ? h(tag, words) : h("div", words);
  }
  return h(pair.changed ? "div.pair" : "div.pair.same", side(pair.old, "del"), side(pair.new, "ins"));
}
