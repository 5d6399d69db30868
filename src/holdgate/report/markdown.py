"""A summary as Markdown, for a pull request's comment and a job's summary."""

import re
from collections.abc import Sequence

from holdgate.report.summary import Summary

MAX_DIFF = 12_000  # GitHub takes 65,536 characters in a comment
MAX_SLICES = 250  # room for every label


def text(words: str) -> str:
    """Users' text, inert: no markup, link, mention or reference survives."""
    line = " ".join(words.split())[:1000].replace("@", "@\u200b").replace("#", "#\u200b").replace("://", ":\u200b//")
    return re.sub(r"[\\`*_\[\]<>&|~$!]", lambda found: f"&#{ord(found[0])};", line.replace("www.", "www\u200b."))


def block(content: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{fence}{language}\n{content}\n{fence}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def section(summary: Summary, next_step: str = "", room: int = MAX_DIFF) -> str:
    parts = [
        f"### {text(summary.task)}: {summary.headline}",
        text(summary.verdict.reason),
        _table(["", ""], list(summary.facts.items())),
    ]
    if summary.slices:
        slices = _table(["Slice", "Rows", "Served", "Candidate"], summary.slices[:MAX_SLICES])
        parts.append(f"<details><summary>Slices</summary>\n\n{slices}\n\n</details>")
    if summary.diff:
        # A reviewer must know when there is more than they can see.
        cut = f"\n\n**The diff is cut after {room:,} of {len(summary.diff):,} characters.** " * (
            len(summary.diff) > room
        )
        shown = block(re.sub("`{9,}", "`" * 8 + "\u200b", summary.diff[:room]), "diff")
        parts.append(f"<details open><summary>What would be served</summary>\n\n{shown}{cut}\n\n</details>")
    return "\n\n".join([*parts, *([f"**Next:** {next_step}"] if next_step else [])])
