"""What `label` says, and `plan` about labels."""

from holdgate.results.labels import Labelled, LabelPlan

_HOW = (
    "Fill in the right answers, or a, b or tie if the sheet has a column `better`. A row that is left empty goes on "
    "waiting. Write `skip` where nobody can tell; that counts against the candidate."
)


def labelled(result: Labelled) -> str:
    task = result.task
    if result.file:
        back = f"Then: holdgate label {task} --data {result.file}"
        kept = f" What it held is kept in {result.backup}." if result.backup else ""
        return f"Wrote {result.labels_wanted:,} rows to {result.file}.{kept}\n{_HOW}\n{back}"
    if result.learned is not None:
        kept = f" {result.kept_back:,} were kept back, as they hold personal data." if result.kept_back else ""
        return f"{result.learned:,} labelled rows joined the training and dev rows of {task}.{kept}"
    counts = {"skips": result.skipped, "known already": result.unchanged, "left empty": result.blank}
    others = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    left = f"{result.labels_wanted:,} rows still wait" if result.labels_wanted else "No row waits"
    return f"Took in {result.taken:,} labels{others}. {left}.\nNext: holdgate gate {task} --traffic"


def expected(plan: LabelPlan) -> str:
    worth = f"a gain of {100 * plan.gain:g} points" if plan.gain else "a candidate that is just as good"
    return (
        f"about {plan.labels:,} {'votes' if plan.by_votes else 'labels'} for {worth}, if {plan.differing:.0%} of the "
        f"rows differ; {plan.most_labels:,} if it reads all of its {plan.most_rows:,} rows"
    )
