"""Joins edits that were made to one text at the same time, so that proposals in flight add up."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate

_RULE = re.compile(r"(?:[-*] )?\w[^ :{}]* [^ :{}]+ [^:{}]+")  # three words, and no field of an example or variable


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


def without_repeats(text: str, written: str) -> str:
    """A rule that is stated again counts where it stands last. People's own repeats stay, and so do examples."""
    lines, own = text.split("\n"), Counter(written.split("\n"))
    fences = accumulate(line.lstrip().startswith("```") for line in lines)
    rules = {
        index: line
        for index, (line, count) in enumerate(zip(lines, fences, strict=True))
        if count % 2 == 0 and own[line] < 2 and _RULE.fullmatch(line)
    }
    last = {line: index for index, line in rules.items()}
    return "\n".join(line for index, line in enumerate(lines) if index not in rules or last[line] == index)
