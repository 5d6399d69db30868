"""A prompt as pieces that can be left out: sentences of its texts, and demos."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

from holdgate.artifact.function import slots_in
from holdgate.artifact.outputs import as_text
from holdgate.artifact.template import tags_in
from holdgate.artifact.version import Text, Texts, Version
from holdgate.labels.of_rows import label_of, label_outputs

# After a line, or after a sentence that does not end in a list's number or as "e.g." does.
_BREAK = re.compile(r"\n\s*\n|\n|(?<=[^\s\d.]{2}[.!?]) +(?=[^a-z ])|(?<=[。！？])(?!\n)")  # noqa: RUF001
_BLOCK = re.compile(r"(?ms)^```.*?^```|^[\[{][ \t]*$.*?^[\]}]")  # code or JSON, which is of no use in part


@dataclass(frozen=True)
class Piece:
    text: str  # the name of the text that it is part of
    kind: str  # "words", "demo", or "bank" for the demos that are picked for each input
    number: int
    length: int


class Pieces:
    """Each text keeps its first sentence, its invariants, and every sentence with a variable or a tag."""

    def __init__(self, version: Version, *, is_frozen: bool) -> None:
        self._version = version
        self._sentences = {name: _sentences(text.instructions, version) for name, text in version.texts.items()}
        pieces = []
        for name, text in version.texts.items():
            pieces += [Piece(name, "demo", number, len(as_text(demo))) for number, demo in enumerate(text.demos)]
            pieces += [Piece(name, "bank", 0, text.picked_length)] if text.bank else []
            pieces += [
                Piece(name, "words", number, len(sentence))
                for number, sentence in enumerate(self._sentences[name])
                if number and not is_frozen and not any(each in sentence for each in _needed(sentence, version))
            ]
        self.optional = sorted(pieces, key=lambda piece: piece.length)

    def without(self, pieces: Collection[Piece]) -> Texts:
        gone = {(piece.text, piece.kind, piece.number) for piece in pieces}
        texts = {}
        for name, text in self._version.texts.items():
            words = ""
            for number, sentence in enumerate(self._sentences[name]):
                if (name, "words", number) not in gone:
                    words += sentence
                elif _ending(sentence).count("\n") > _ending(words).count("\n"):  # the next line stays a line
                    words = words.rstrip() + _ending(sentence)
            demos = [demo for number, demo in enumerate(text.demos) if (name, "demo", number) not in gone]
            texts[name] = replace(text, instructions=words.rstrip() + _ending(text.instructions), demos=demos)
            if (name, "bank", 0) in gone:
                texts[name] = replace(texts[name], bank=None, picks=0)
        return texts


def with_half_the_demos(version: Version) -> Texts:
    """Every other one of each label, and no label's last."""
    outputs = label_outputs(version.outputs)

    def halved(text: Text) -> Text:
        seen: Counter[tuple[str, ...]] = Counter()
        demos = []
        for demo in text.demos:
            label = tuple(label_of(output, demo[name]) for name, output in outputs.items() if name in demo)
            if seen[label] % 2 == 0:
                demos.append(demo)
            seen[label] += 1
        return replace(text, demos=demos, picks=(text.picks + 1) // 2)

    return {name: halved(text) for name, text in version.texts.items()}


def _needed(text: str, version: Version) -> list[str]:
    return [*version.invariants, *tags_in(text), *slots_in(text)]


def _sentences(text: str, version: Version) -> list[str]:
    """Each with the space after it, so that together they are the text."""
    whole = [found.span() for each in _needed(text, version) for found in re.finditer(re.escape(each), text)]
    whole += [found.span() for found in _BLOCK.finditer(text)]
    first = len(text) - len(text.lstrip())
    ends = [found.end() for found in _BREAK.finditer(text, first)]
    cuts = [0, *(end for end in ends if end < len(text) and not any(a < end < b for a, b in whole)), len(text)]
    return [text[start:end] for start, end in pairwise(cuts)]


def _ending(text: str) -> str:
    return text[len(text.rstrip()) :]
