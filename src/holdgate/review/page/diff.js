// Two versions side by side. Long stretches that both have are folded away.

import { h } from "./dom.js";
import { count } from "./format.js";
import { button } from "./parts.js";

const CONTEXT = 3;
const AT_A_TIME = 300; // a bank can bring thousands of rows

export function diffTable(pairs, oldName, newName) {
  const isNearAChange = (index) =>
    pairs.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some((pair) => pair.changed);
  const stretches = [];
  pairs.forEach((pair, index) => {
    const isShown = isNearAChange(index);
    if (stretches.at(-1)?.isShown !== isShown) stretches.push({ isShown, pairs: [] });
    stretches.at(-1).pairs.push(pair);
  });
  const rows = stretches.map((each) =>
    each.isShown || each.pairs.length <= CONTEXT ? lines(each.pairs) : folded(each.pairs, "unchanged line"),
  );
  return h("div.diff", { tabindex: 0 }, h("div.pair.names", h("div", oldName), h("div", newName)), rows);
}

function lines(pairs) {
  const rest = pairs.slice(AT_A_TIME);
  return [...pairs.slice(0, AT_A_TIME).map(line), ...(rest.length ? [folded(rest, "more line")] : [])];
}

function folded(pairs, noun) {
  const node = button(`Show ${count(pairs.length, noun)}`, () => node.replaceWith(...lines(pairs)), "fold");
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
