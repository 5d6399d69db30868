// The rows of an evaluation, with filters, search and pages, and the dialog in which a label is fixed.

import { fill, h, say } from "./dom.js";
import { answerForm } from "./form.js";
import { count, number, percent } from "./format.js";
import { badge, button, dialog, empty, load, problem, select } from "./parts.js";
import { answer, inputs } from "./values.js";

const TYPING_PAUSE = 150; // milliseconds
const SHOWN = {
  failing: { name: "Failing", none: "No row fails" },
  suspects: {
    name: "Suspect labels",
    none: "No label looks wrong",
    about: "Here the label, and not the model, is probably wrong. The likeliest come first.",
  },
  mended: { name: "Mended", none: "It mends no row" },
  broken: { name: "Broken", none: "It breaks no row" },
  all: { name: "All", none: "There are no rows" },
};
const FILTERS = ["show", "label", "given", "search", "start"];

/** `run` names the evaluation to the server, and `changed` is told of each page with its filter. */
export function rowTable({ task, run, figures, shows, columns, options, changed }) {
  const filter = Object.fromEntries(FILTERS.filter((name) => options[name]).map((name) => [name, options[name]]));
  if (!shows.includes(filter.show)) filter.show = shows[0];
  const [body, labelFilters] = [h("div"), h("div.label-filters")];
  const segments = shows.map((show) =>
    h("button", { type: "button", onclick: () => narrow({ show }) }, SHOWN[show].name, h("span")),
  );
  let typing;
  const search = h("input", {
    type: "search",
    "aria-label": "Search the rows",
    placeholder: "Search",
    value: filter.search,
  });
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => narrow({ search: search.value }), TYPING_PAUSE);
  });

  function narrow(changes) {
    Object.assign(filter, { start: 0 }, changes);
    return refresh();
  }

  function showLabelFilters() {
    const labels = [...new Set(figures.labels.map((each) => each.label))].sort().map((label) => [label, label]);
    const one = (name, field) =>
      select(name, [["", `Any ${name.toLowerCase()}`], ...labels], filter[field], (value) =>
        narrow({ [field]: value }),
      );
    fill(labelFilters, labels.length > 0 && [one("Label", "label"), columns.length === 1 && one("Answer", "given")]);
  }

  function jumpTo(changes) {
    narrow(changes);
    showLabelFilters();
  }

  const refresh = () =>
    load(body, async () => {
      const page = await task.get("rows", { ...run, ...filter });
      if (!body.isConnected) return null;
      shows.forEach((show, index) => {
        segments[index].setAttribute("aria-pressed", show === filter.show);
        fill(segments[index].lastChild, number(page.counts[show]));
      });
      Object.assign(options, filter); // for the table that a new run makes
      changed(page, filter);
      return page.rows.length ? listed(page) : nothing();
    });

  function nothing() {
    if (!filter.label && !filter.given && !filter.search) return empty(SHOWN[filter.show].none);
    const clear = () => jumpTo({ label: "", given: "", search: (search.value = "") });
    return empty("No row matches", button("Clear the filters", clear));
  }

  function listed({ rows, start, size, counts }) {
    const total = counts[filter.show];
    const names = ["Input", "Label", ...columns];
    const turn = (name, to, isThere) =>
      h("button.plain", { type: "button", disabled: !isThere, onclick: () => turnTo(to) }, name);
    say(count(total, "row"));
    return [
      SHOWN[filter.show].about && h("p.about.muted", SHOWN[filter.show].about),
      h(
        "table",
        h(
          "thead",
          h(
            "tr",
            names.map((name) => h("th", { scope: "col" }, name)),
            h("th.last", h("span.unseen", "Actions")),
          ),
        ),
        h(
          "tbody",
          rows.map((each) => line(task, each, names, fixed)),
        ),
      ),
      h(
        "div.pager.spread",
        h("span.muted", `${number(start + 1)} to ${number(start + rows.length)} of ${number(total)}`),
        total > size &&
          h("div.actions", turn("Previous", start - size, start > 0), turn("Next", start + size, start + size < total)),
      ),
    ];
  }

  async function turnTo(start) {
    await narrow({ start });
    node.focus({ preventScroll: true });
    node.scrollIntoView();
  }

  async function fixed(id) {
    await refresh();
    body.querySelector(`[data-row="${CSS.escape(id)}"] .last button`)?.focus();
  }

  showLabelFilters();
  const node = h(
    "section.card.listing",
    { tabindex: -1, "aria-label": "Rows" },
    h("div.filters", h("div.segments", { role: "group", "aria-label": "Which rows" }, segments), labelFilters, search),
    body,
  );
  refresh();
  return { node, jumpTo };
}

function line(task, listed, names, fixed) {
  const { row, label, other, suspect } = listed;
  const isFixed = JSON.stringify(label) !== JSON.stringify(row.expected);
  const doubt =
    suspect &&
    !isFixed &&
    h(
      "details",
      h("summary", "Looks wrong"),
      suspect.reasons.map((each) => h("p", each)),
    );
  const cells = [
    inputs(task, row.inputs),
    [answer(task, label), isFixed && [" ", badge("accent", "Fixed")], doubt],
    ...[row, other].filter(Boolean).map((each) => answered(task, each, isFixed)),
  ];
  const fix = button("Fix label", () => fixDialog(task, listed, isFixed, () => fixed(row.id)), "link");
  return h(
    "tr",
    { "data-row": row.id },
    cells.map((cell, index) => h("td", { "data-name": names[index] }, h("div.cell", cell))),
    h("td.last", fix),
  );
}

/** An answer that was scored against an earlier label has no colour, since that score no longer holds. */
function answered(task, { output, score, reply, feedback }, isStale) {
  const [tone, word] = score >= 1 ? ["good", "right"] : score > 0 ? ["warn", "partly right"] : ["bad", "wrong"];
  const why =
    score < 1 &&
    h(
      "details",
      h("summary", score > 0 ? `Scored ${percent(score)}` : "Why"),
      h("p", feedback),
      h("b", "The reply"),
      h("div.text", reply),
    );
  return isStale ? answer(task, output) : h(`div.${tone}`, h("span.unseen", `${word}: `), answer(task, output), why);
}

function fixDialog(task, { row, label, suspect }, isFixed, done) {
  const trouble = h("div");
  async function save(values) {
    await task.post("correct", { row: row.id, label: values, was: label });
    say("The label is saved.");
    node.close();
  }
  const offer = (words, values, action) => {
    const take = () => save(values).catch((error) => fill(trouble, problem(error.message)));
    return h("div.notice", h("div", h("p.small.muted", words), answer(task, values)), button(action, take));
  };
  const form = answerForm(task, { draft: label, save, actions: button("Cancel", () => node.close()) });
  const node = dialog(
    "Fix this label",
    h("div.asked", { tabindex: 0 }, inputs(task, row.inputs)),
    isFixed
      ? offer("It was", row.expected, "Put it back")
      : suspect?.suggested && offer("It probably should be", suspect.suggested, "Use this"),
    trouble,
    form.node,
  );
  node.addEventListener("keydown", form.press);
  node.addEventListener("close", done);
  form.focus();
}
