// The rows that a version gets wrong, and the labels that look wrong.

import { h } from "./dom.js";
import { choosers, evaluation, known } from "./evaluation.js";
import { count, dollars, number, percent } from "./format.js";
import { button, figure, heading } from "./parts.js";
import { rowTable } from "./table.js";

const CONFUSIONS = 6;

export function rowsView(task, options) {
  const chosen = { version: known(task, options.version, task.version), on: options.on === "train" ? "train" : "dev" };
  const run = { which: chosen.version, on: chosen.on };

  function show({ figures, rows }, stale, onPage) {
    function changed(page, filter) {
      onPage(page);
      task.remember("rows", { ...chosen, ...filter });
    }
    const table = rowTable({
      task,
      run,
      figures,
      options,
      changed,
      shows: ["failing", "suspects", "all"],
      columns: ["Model's answer"],
    });
    return [summary(figures, rows, table), stale, table.node];
  }

  const about = "Where the prompt goes wrong, and where the label does.";
  const tools = choosers(task, "rows", chosen, { version: "Version" });
  return {
    node: h(
      "div",
      heading("Failures", about, tools),
      evaluation(task, "rows", run, "See which rows it gets wrong", show),
    ),
  };
}

function summary(figures, rows, table) {
  const { score, interval, macro_f1: f1, cost_a_row: cost, latency, confusions } = figures;
  const confusion = ({ expected, given, rows: times }) =>
    button(
      [expected, " → ", given ?? "no usable answer", h("b", number(times))],
      () => table.jumpTo({ show: "failing", label: expected, given: given ?? "" }),
      "confusion",
    );
  return h(
    "section.card.summary",
    h(
      "dl.figures",
      figure(
        figures.weighted ? "Weighted score" : "Score",
        percent(score),
        `95% interval ${interval.map(percent).join(" to ")}`,
      ),
      figure("Rows", number(rows), figures.model),
      f1 != null && figure("Macro-F1", percent(f1), `over ${count(figures.labels.length, "label")}`),
      cost != null && figure("Cost", dollars(1000 * cost), "for 1,000 rows"),
      figure("Time", `${latency.median.toFixed(2)} s`, "for the median row"),
    ),
    confusions.length > 0 &&
      h(
        "div",
        h("h2.caption", "Commonest mistakes: label → answer"),
        h("div.confusions", confusions.slice(0, CONFUSIONS).map(confusion)),
      ),
  );
}
