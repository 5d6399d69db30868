"""What `label` says."""

from holdgate.results.labels import Labelled

_HOW = (
    "Fill in the empty columns: the right answer or, under `better`, a, b or tie. A row that is left empty goes on "
    "waiting. Write `skip` where nobody can tell; that counts against the candidate."
)


def labelled(result: Labelled) -> str:
    task = result.task
    if result.file:
        back = f"Then: holdgate label {task} --data {result.file}"
        return f"Wrote {result.labels_wanted:,} rows to {result.file}.\n{_HOW}\n{back}"
    if result.learned is not None:
        kept = f" {result.kept_back:,} were kept back, as they hold personal data." if result.kept_back else ""
        return f"{result.learned:,} labelled rows joined the training and dev rows of {task}.{kept}"
    counts = {"skips": result.skipped, "known already": result.unchanged, "left empty": result.blank}
    others = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    left = f"{result.labels_wanted:,} rows still wait" if result.labels_wanted else "No row waits"
    return f"Took in {result.taken:,} labels{others}. {left}.\nNext: holdgate gate {task} --traffic"
