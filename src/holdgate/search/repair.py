"""Puts back the variables that a rewritten text respelt or lost, where that cannot change what the text means."""

import re
from collections.abc import Callable, Sequence

from holdgate.artifact.function import SLOT
from holdgate.artifact.outputs import Values
from holdgate.artifact.template import cut, tags_in
from holdgate.artifact.version import Version

_SINGLE_BRACES = r"(?<!\{)\{\s*\w+\s*\}(?!\})"
_SHORTEST_VALUE = 3

FindTags = Callable[[str], list[str]]


def tag_finder(version: Version) -> FindTags:
    """What is filled in, in a text of this version. In a plain prompt's or a predictor's, nothing is."""
    if version.slots:
        return SLOT.findall
    return tags_in if version.frame else lambda text: []


def repaired(text: str, original: str, find: FindTags, inputs: Sequence[Values]) -> str:
    """As far as that is safe. The free checks then say whether it is whole. `inputs` are those of the rows."""
    tags = find(original)
    if not tags:
        return text
    spelling = {_bare(tag): tag for tag in tags}
    written = {*find(text), *re.findall(_SINGLE_BRACES, text)} - {*tags, *re.findall(_SINGLE_BRACES, original)}
    pieces = cut(text, written | set(tags))
    pieces[1::2] = [each if each in tags else spelling.get(_bare(each), each) for each in pieces[1::2]]
    respelt = text = "".join(pieces)
    lines = original.split("\n")
    # Of a loop or a condition, nobody can say which of the new words belong inside it.
    blocks = [number for number, line in enumerate(lines) if "{%" in line]
    for number, line in enumerate(lines):
        held = [tag for tag in find(line) if tag in tags]
        if held and not any(tag in text for tag in held) and not (blocks and blocks[0] <= number <= blocks[-1]):
            text = _with_line(text, line, held, is_first=number == 0)
            if any(_is_written_out(tag, text, original, inputs) for tag in held):
                return respelt
    return text


def _bare(tag: str) -> str:
    return "".join(tag.strip("{}").split())


def _with_line(text: str, line: str, tags: list[str], *, is_first: bool) -> str:
    """In the place of the same line with values for its variables, or else at the start or the end."""
    words = cut(line, tags)[::2]
    filled = re.search(f"(?m)^{'.{1,60}?'.join(map(re.escape, words))}$", text) if len("".join(words)) > 10 else None
    if filled:
        return f"{text[: filled.start()]}{line}{text[filled.end() :]}"
    return f"{line}\n{text}" if is_first else f"{text}\n{line}"


def _is_written_out(tag: str, text: str, original: str, inputs: Sequence[Values]) -> bool:
    """Whether one row's value stands where the variable stood, which would be false for other rows."""
    values = {str(row[name]) for row in inputs for name in re.findall(r"\w+", tag) if name in row}
    return any(len(value) >= _SHORTEST_VALUE and value in text and value not in original for value in values)
