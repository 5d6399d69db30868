// The served version's score over time.

import { h, svg } from "./dom.js";
import { day, moment, percent } from "./format.js";

const [HEIGHT, TOP, BOTTOM, LEFT, RIGHT] = [220, 26, 30, 46, 30];
const ROOM_FOR_WORDS = 64;

/** Points are evenly spaced, since a week's work and an afternoon's would not fit one scale. */
export function scoreChart(scores) {
  const node = h("div.chart");
  new ResizeObserver(() => node.clientWidth && node.replaceChildren(drawn(scores, node.clientWidth))).observe(node);
  return node;
}

function drawn(scores, width) {
  const low = Math.max(0, Math.floor(5 * Math.min(...scores.map((each) => each.score)) - 0.25) / 5);
  const step = (width - LEFT - RIGHT) / scores.length;
  const x = (index) => LEFT + step * (index + 0.5);
  const y = (score) => TOP + ((HEIGHT - TOP - BOTTOM) * (1 - score)) / (1 - low);
  const every = Math.ceil(ROOM_FOR_WORDS / step);
  const words = (each) => `Version ${each.version}: ${percent(each.score)}, ${moment(each.at)}`;
  const lines = [0, 1, 2, 3, 4].map((index) => low + ((1 - low) * index) / 4);
  const text = (left, top, kind, content) => svg("text", { x: left, y: top, class: kind }, content);
  return svg(
    "svg",
    { width, height: HEIGHT, role: "img", "aria-label": scores.map(words).join(". ") },
    lines.map((score) => [
      svg("path", { class: "axis", d: `M${LEFT} ${y(score)}H${width}` }),
      text(LEFT - 8, y(score) + 4, "tick", `${Math.round(100 * score)}%`),
    ]),
    svg("polyline", { points: scores.map((each, index) => `${x(index)},${y(each.score)}`).join(" ") }),
    scores.map((each, index) => [
      svg("circle", { cx: x(index), cy: y(each.score), r: 4.5 }, svg("title", {}, words(each))),
      (scores.length - 1 - index) % every === 0 && [
        text(x(index), y(each.score) - 11, "value", percent(each.score)),
        text(x(index), HEIGHT - 8, "when", `v${each.version} · ${day(each.at)}`),
      ],
    ]),
  );
}
