// The Label view when no row waits: the last verdict, and the button that publishes a pass.

import { diffTable } from "./diff.js";
import { fill, h } from "./dom.js";
import { moment } from "./format.js";
import { button, dialog, empty, load, message, problem } from "./parts.js";
import { savingCard, verdictCard } from "./verdict.js";

export function outcome(task, last) {
  const start = `\`holdgate gate ${task.name} --traffic FILE\` tries a new prompt on real requests. Those that it answers differently then wait here for you.`;
  if (!last) return empty("Nothing waits for a label", h("p", message(start)));
  const publish = last.can_publish && button("Publish…", () => confirm(task, last.verdict), "primary");
  const notice = (...words) => h("div.notice.good", { role: "status" }, h("p", words));
  return [
    last.version != null &&
      last.version === task.version &&
      notice(h("b", `Version ${last.version}`), " is published, and apps now get it."),
    last.in_shadow && notice("It is in shadow: it is served once it has also held up on live outcomes."),
    verdictCard(last.verdict, publish, h("span.muted.small", `Signed ${moment(last.at)}`)),
    last.saving && savingCard(last.saving, "On requests like the rows that were compared."),
    h("p.muted.small", "Nothing waits for a label. ", message(start)),
  ];
}

function confirm(task, verdict) {
  const changes = h("div");
  const trouble = h("div");
  async function publish({ currentTarget }) {
    currentTarget.disabled = true;
    try {
      await task.post("promote", { candidate: verdict.digests.candidate });
      node.close();
      task.reopen();
    } catch (error) {
      currentTarget.disabled = false;
      fill(trouble, problem(error.message));
    }
  }
  const node = dialog(
    "Publish this prompt?",
    h(
      "p",
      message(
        `It takes the place of version ${task.version} in your apps, signed with the key on this machine. \`holdgate rollback ${task.name}\` undoes that.`,
      ),
    ),
    changes,
    trouble,
    h(
      "div.actions",
      button("Cancel", () => node.close()),
      button("Publish", publish, "primary"),
    ),
  );
  load(changes, async () =>
    diffTable(
      await task.get("diff", { which: `${task.version},${verdict.digests.candidate}` }),
      `Version ${task.version}`,
      "New prompt",
    ),
  );
}
