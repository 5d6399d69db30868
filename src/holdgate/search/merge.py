"""Joins edits that were made to one text at the same time, so that proposals in flight add up."""

from collections.abc import Sequence
from difflib import SequenceMatcher


def merge(original: str, edits: Sequence[str]) -> str | None:
    """Every edit's added and removed lines together. None unless two of them are edits rather than rewrites."""
    lines = original.split("\n")
    added: list[list[str]] = [[] for _ in range(len(lines) + 1)]  # what goes before each line, and at the end
    removed: set[int] = set()
    joined = 0
    for edit in edits:
        new = edit.split("\n")
        changes = [
            each for each in SequenceMatcher(None, lines, new, autojunk=False).get_opcodes() if each[0] != "equal"
        ]
        gone = {line for _, start, end, _, _ in changes for line in range(start, end)}
        if len(gone) > len(lines) / 2:
            continue
        joined += 1
        for kind, start, end, new_start, new_end in changes:
            if kind != "replace" or not removed.issuperset(range(start, end)):  # of two rewordings, the first stands
                added[end] += [line for line in new[new_start:new_end] if not line.strip() or line not in added[end]]
        removed |= gone
    if joined < 2:
        return None
    kept = [[] if index in removed else [line] for index, line in enumerate(lines)]
    return "\n".join(line for before, own in zip(added, [*kept, []], strict=True) for line in before + own)
