// The history of a task: its verdicts and versions, and its score over time.

import { scoreChart } from "./chart.js";
import { h } from "./dom.js";
import { count, moment, percent, points } from "./format.js";
import { badge, button, empty, heading, load, message } from "./parts.js";
import { gainBar, gainInWords, savingCard, verdictBadge } from "./verdict.js";

const AT_A_TIME = 50;
const ACTIONS = {
  baseline: ["quiet", "Baseline", (each) => `Version ${each.version} was published as written, with no gate.`],
  promote: ["accent", "Published", (each) => `Version ${each.version} was published after its pass.`],
  override: ["warn", "Override", (each) => `Version ${each.version} was published without a pass.`],
  rollback: ["warn", "Rolled back", (each) => `Version ${each.version} was served again.`],
};

export function historyView(task) {
  const body = h("div.stack");
  load(body, async () => {
    const { entries, scores, saving, preview } = await task.get("history");
    if (!entries.length)
      return empty(
        "Nothing has happened yet",
        h("p", message(`\`holdgate baseline ${task.name}\` publishes the first version.`)),
      );
    return [
      scoresCard(scores),
      preview && savingCard(preview, "In the last preview, on dev rows."),
      saving && savingCard(saving, "In the latest verdict that shows a saving."),
      timeline(task, entries),
    ];
  });
  return { node: h("div", heading("History", "Every verdict and every version, from the signed log."), body) };
}

function scoresCard(scores) {
  const about = scores.length
    ? "Each version on held-out rows. A pass stops reading rows once it is sure, so these are rough."
    : "Scores appear here after the first pass on held-out rows. A pass on traffic gives a gain, shown below, and no score.";
  return h("section.card", h("h2", "Score over time"), h("p.muted", about), scores.length > 0 && scoreChart(scores));
}

function timeline(task, entries) {
  const reach = Math.max(0.05, ...entries.flatMap((each) => each.verdict?.interval ?? []).map(Math.abs));
  const list = h("ol.timeline");
  const more = button("Show earlier ones", extend);
  function extend() {
    const next = entries.slice(list.children.length, list.children.length + AT_A_TIME);
    list.append(...next.map((each) => (each.verdict ? decision(each, reach) : serving(task, each))));
    more.hidden = list.children.length === entries.length;
  }
  extend();
  return h("section.card", h("h2", "Verdicts and versions"), list, more);
}

function item(entry, mark, words, details, aside) {
  const when = [moment(entry.at), entry.signer && `signed by ${entry.signer}`, ...details].filter(Boolean).join(" · ");
  return h("li", h("div", mark), h("div", h("p", words), h("p.muted.small", when)), h("div.aside", aside));
}

function decision(entry, reach) {
  const { verdict, reason, delta, interval, scores, rows_used: rows, labels_used: labels } = entry.verdict;
  const details = [
    rows > 0 && count(rows, "row"),
    labels != null && count(labels, "label"),
    scores && `${percent(scores.control)} to ${percent(scores.candidate)}`,
  ];
  const gain = delta != null &&
    interval && [
      h("b", `${points(delta)} points`),
      gainBar(entry.verdict, reach),
      h("span.muted.small", gainInWords(entry.verdict)),
    ];
  return item(entry, verdictBadge(verdict), message(reason), details, gain);
}

function serving(task, entry) {
  const [tone, word, words] = ACTIONS[entry.kind];
  const changes =
    entry.over != null &&
    h("a", { href: task.link("compare", { old: entry.over, new: entry.version }) }, "See what changed");
  return item(entry, badge(tone, word), [words(entry), entry.reason && [" ", h("q", entry.reason)]], [], changes);
}
