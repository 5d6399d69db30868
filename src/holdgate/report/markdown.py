"""A gate's result as Markdown, for a pull request's comment and a job's summary."""

import re
from collections.abc import Sequence

from holdgate.report.summary import facts_of, headline, slices_of
from holdgate.report.tradeoff import CAPTION, Tradeoff
from holdgate.results.changes import Gated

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


def section(result: Gated, next_step: str = "", room: int = MAX_DIFF) -> str:
    parts = [
        f"### {text(result.task)}: {headline(result)}",
        text(result.reason),
        _table(["", ""], list(facts_of(result).items())),
    ]
    if tradeoff := Tradeoff.of(result):
        parts.append(f"**{CAPTION}**\n\n{block(tradeoff.text(), 'text')}")
    if slices_of(result):
        slices = _table(["Slice", "Rows", "Served", "Candidate"], slices_of(result)[:MAX_SLICES])
        parts.append(f"<details><summary>Slices</summary>\n\n{slices}\n\n</details>")
    if result.diff:
        # A reviewer must know when there is more than they can see.
        is_cut = len(result.diff) > room
        cut = f"\n\n**The diff is cut after {room:,} of {len(result.diff):,} characters.** " if is_cut else ""
        shown = block(re.sub("`{9,}", "`" * 8 + "\u200b", result.diff[:room]), "diff")
        parts.append(f"<details open><summary>What would be served</summary>\n\n{shown}{cut}\n\n</details>")
    return "\n\n".join([*parts, *([f"**Next:** {next_step}"] if next_step else [])])
