"""What a pull request is told of a verdict."""

from holdgate.report import markdown
from holdgate.results.changes import Gated

ASK = "/holdgate gate"
_NEXT = {
    "pass": "merge. These very bytes are then published, if the served version is still the one that they beat.",
    "hold": "push a better candidate, or bring more held-out rows. Each further attempt is held to a stricter level.",
    "reject": "push a fix. The next preview runs by itself.",
    "invalid": f"once the cause is mended, comment `{ASK}` again. It resumes as the same attempt.",
}


def section(result: Gated, room: int = markdown.MAX_DIFF) -> str:
    next_step = _NEXT[result.verdict]
    if result.source in ("preview", "checks") and result.verdict != "reject":
        next_step = f"a maintainer comments `{ASK}` to judge it on the held-out set, which spends one attempt."
    return markdown.section(result, next_step, room)
