// Two versions side by side: how their text differs, and the rows that the second mends and breaks.

import { diffTable } from "./diff.js";
import { h } from "./dom.js";
import { choosers, evaluation, known, versionName } from "./evaluation.js";
import { dollars, percent, points } from "./format.js";
import { empty, figure, heading, load } from "./parts.js";
import { rowTable } from "./table.js";
import { gainInWords } from "./verdict.js";

/** As `holdgate diff` has it: from the served version to the candidate, or else what the served one changed. */
function usualPair(task) {
  if (task.has_candidate) return [task.version, "candidate"];
  return task.replaced ? [task.replaced, task.version] : [task.version, "prompt"];
}

export function compareView(task, options) {
  const [old, later] = usualPair(task);
  const chosen = {
    old: known(task, options.old, old),
    new: known(task, options.new, later),
    on: options.on === "train" ? "train" : "dev",
  };
  const run = { which: `${chosen.old},${chosen.new}`, on: chosen.on };
  const names = [chosen.old, chosen.new].map((which) => versionName(task, which));

  function show({ figures }, stale, onPage) {
    function changed(page, filter) {
      onPage(page);
      task.remember("compare", { ...chosen, ...filter });
    }
    const table = rowTable({
      task,
      run,
      figures,
      options,
      changed,
      shows: ["mended", "broken", "all"],
      columns: names,
    });
    return [summary(figures, figures.others[0], names), stale, table.node];
  }

  const body = h("div.stack");
  load(body, async () => {
    const pairs = await task.get("diff", run);
    if (!pairs.some((pair) => pair.changed))
      return empty("These two are the same", h("p", "Choose another version above, or edit the prompt."));
    return [
      h("section.card", h("h2", "What changed"), diffTable(pairs, ...names)),
      evaluation(task, "compare", run, "See which rows it mends and breaks", show),
    ];
  });
  const tools = choosers(task, "compare", chosen, { old: "From", new: "To" });
  return { node: h("div", heading("Compare", "What a change says, and what it does.", tools), body) };
}

function summary(first, second, names) {
  const cost = (each) => (each.cost_a_row == null ? each.model : `${dollars(1000 * each.cost_a_row)} for 1,000 rows`);
  return h(
    "section.card.summary",
    h(
      "dl.figures",
      [first, second].map((each, index) => figure(names[index], percent(each.score), cost(each))),
      figure(
        "Difference",
        `${points(second.gain)} points`,
        gainInWords({ interval: second.gain_interval, confidence: 0.95 }),
      ),
    ),
    h(
      "p.muted.small",
      "These rows flatter a prompt that was tuned on them. Only the gate says whether it is really better.",
    ),
  );
}
