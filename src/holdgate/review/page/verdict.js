// What the gate said, for someone who has not read the manual.

import { h, svg } from "./dom.js";
import { number, percent, points } from "./format.js";
import { badge, figure, message } from "./parts.js";

export const VERDICTS = {
  pass: { tone: "good", word: "Pass", title: "The new prompt passed" },
  hold: { tone: "warn", word: "Hold", title: "The new prompt is not proved, so nothing changes" },
  reject: { tone: "bad", word: "Reject", title: "The new prompt was rejected" },
  invalid: { tone: "quiet", word: "Invalid", title: "The comparison could not finish" },
};

export const verdictBadge = (verdict) => badge(VERDICTS[verdict].tone, VERDICTS[verdict].word);

export function gainInWords({ interval: [low, high], confidence }) {
  return `${+(100 * confidence).toPrecision(4)}% interval ${points(low)} to ${points(high)}`;
}

/** The gain and its interval, against a line at zero. `reach` is the gain at either edge. */
export function gainBar({ verdict, delta, interval }, reach) {
  const x = (gain) => 100 + (92 * gain) / reach;
  return svg(
    "svg",
    { class: `gain ${VERDICTS[verdict].tone}`, viewBox: "0 0 200 28", "aria-hidden": "true" },
    svg("path", { class: "axis", d: "M0 14H200" }),
    svg("path", { class: "interval", d: `M${x(interval[0])} 14H${x(interval[1])}` }),
    svg("path", { class: "zero", d: "M100 2V26" }),
    svg("circle", { cx: x(delta), cy: 14, r: 4.5 }),
  );
}

export function verdictCard(result, ...actions) {
  const hasGain = result.delta != null && result.interval;
  return h(
    "section.card.verdict",
    verdictBadge(result.verdict),
    h("h2", VERDICTS[result.verdict].title),
    h("p.muted", message(result.reason)),
    h(
      "dl.figures",
      hasGain && figure("Gain", `${points(result.delta)} points`, gainInWords(result)),
      result.scores && figure("Score", percent(result.scores.candidate), `from ${percent(result.scores.control)}`),
      result.rows_used > 0 && figure("Rows compared", number(result.rows_used)),
      result.labels_used != null && figure("Labels used", number(result.labels_used)),
    ),
    h("div.actions", actions),
  );
}

export function savingCard({ words, picture }, source) {
  const [change, costs] = words.split(": ");
  return h(
    "section.card.saving",
    h(
      "div",
      h("h2", "Quality against cost"),
      h("p.muted", source),
      h("dl.figures", figure("For a million requests", change, costs)),
    ),
    h("img.plot", {
      src: picture,
      alt: "The gain and the cost of the candidate and other models, beside the served version",
    }),
  );
}
