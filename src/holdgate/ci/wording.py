"""What a pull request is told of a verdict."""

from holdgate.report import markdown
from holdgate.results.changes import Gated

ASK, ASK_ON_TRAFFIC = "/holdgate gate", "/holdgate gate --traffic"
UNFINISHED = (
    "The preview timed out or was cancelled, so nothing was judged. Run that job again. If it needs longer, raise "
    "`timeout-minutes` in holdgate-preview.yml, or set `compile.max_seconds` in holdgate.yaml."
)
_NEXT = {
    "pass": "merge. These very bytes are then published, if the served version is still the one that they beat.",
    "hold": "push a better candidate, or bring more held-out rows. Each further attempt is held to a stricter level.",
    "reject": "push a fix. The next preview runs by itself.",
    "waiting": (
        "someone gives the labels, on a machine that has the task's outcomes: in `holdgate review {task}`, or in the "
        "sheet from `holdgate label {task} --export labels.xlsx`, which goes back with `--data labels.xlsx`. Then run "
        f"`holdgate gate {{task}} --traffic` there, and comment `{ASK}`. It is all one attempt."
    ),
    "invalid": f"once the cause is mended, comment `{ASK}` again. It resumes as the same attempt.",
}


def section(result: Gated, room: int = markdown.MAX_DIFF) -> str:
    next_step = _NEXT[result.verdict].format(task=result.task)
    if result.source in ("preview", "checks") and result.verdict != "reject" and result.labels_wanted is None:
        next_step = f"a maintainer comments `{ASK}` to judge it on the held-out set, which spends one attempt."
    return markdown.section(result, next_step, room)
