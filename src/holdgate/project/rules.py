"""Rules that a candidate's text must meet. They cost no call, so they come before an attempt is spent."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from holdgate.artifact import soundness
from holdgate.artifact.bank import Bank
from holdgate.artifact.body import strings_in
from holdgate.artifact.chat import Chat
from holdgate.artifact.outputs import Values, as_text
from holdgate.artifact.template import cut, layout_of, tags_in
from holdgate.artifact.version import Text, Version, variables
from holdgate.data.personal import EMAIL, SECRET, is_personal, personal_numbers
from holdgate.data.rows import Row, normalise

Freedom = Literal["frozen", "bounded", "free"]

BOUND = 6000
_SHORTEST_PASTE, _LONG, _ENOUGH_OF_A_ROW = 20, 60, 200
_BLOCK = re.compile(r"\{%[-+]?\s*(end)?(if|for|macro|call|filter|set(?![^%]*=))\b")
_SINGLE_BRACES = re.compile(r"\{([A-Za-z_][\w.]*)\}")


@dataclass(frozen=True)
class Breach:
    """Its message never repeats the offending text, which is on its way into a log or a comment."""

    rule: str
    message: str


def is_publishable(demo: Values) -> bool:
    """Whether a row may be picked as a demo, and so be published to every app."""
    return not is_personal(demo)


def prose_of(version: Version) -> str:
    """All of a version's text but its demos."""
    return "\n".join([version.all_instructions, version.fixed_words, *version.code.values()])


def words_in(value: object) -> str:
    return "\n".join(text for _, text in strings_in(value))


def new_demos(candidate: Version, accepted: Version) -> list[Values]:
    """Fixed ones and the rows of a bank alike."""
    return _not_among(candidate.all_demos, accepted.all_demos)


def bank_of(version: Version) -> Bank | None:
    return version.bank if isinstance(version, Chat) else None


def new_bank_rows(candidate: Version, accepted: Version) -> list[Values]:
    bank = bank_of(candidate)
    return _not_among(bank.rows, accepted.all_demos) if bank else []


def _not_among(demos: Iterable[Values], others: Iterable[Values]) -> list[Values]:
    known = {json.dumps(each, sort_keys=True) for each in others}
    return [demo for demo in demos if not known or json.dumps(demo, sort_keys=True) not in known]


class TextRules:
    """`written` is what people wrote. Text in `accepted`, the prompt in use, or in an invariant is no paste.

    With `deep`, as for an app's own request, a part of a nested input counts as a row too.
    """

    def __init__(
        self, written: Version, accepted: Version, freedom: Freedom, rows: Sequence[Row], *, deep: bool = False
    ) -> None:
        self._written, self._accepted, self._freedom = written, accepted, freedom
        self._known = "\n".join([prose_of(accepted), *written.invariants])
        self._passages = _passages(rows, deep or bool(written.frame))
        self._of_banks: dict[str, list[Breach]] = {}  # by digest, as many candidates share one

    def breaches(self, candidate: Version) -> list[Breach]:
        return [
            *self._of_structure(candidate),
            *self._of_freedom(candidate),
            *self._of_pastes(candidate),
            *self._of_bank(candidate),
        ]

    def pastes_a_row(self, text: str, but_for: str = "") -> bool:
        text, known = normalise(text), normalise(f"{self._known}\n{but_for}")
        return any(passage in text and passage not in known for passage in self._passages)

    def _of_structure(self, candidate: Version) -> Iterator[Breach]:
        written = self._written
        for sentence in written.invariants:
            if sentence not in candidate.all_instructions:
                yield Breach("invariants", f"the instructions lack the invariant {sentence!r}")
        if any(getattr(candidate, name) != getattr(written, name) for name in ("inputs", "input_types", "outputs")):
            yield Breach("variables", "its inputs or outputs are not those in holdgate.yaml")
        if candidate.noun != written.noun:
            yield Breach("program", f"it is a {candidate.noun}, and the task is a {written.noun}")
        if variables(candidate.template) != variables(written.template):
            yield Breach("variables", f"the template's variables must be exactly {sorted(variables(written.template))}")
        known = _placeholders(self._known) | (_placeholders(prose_of(written)) if written.frame else set())
        if not written.slots and (invented := sorted(_placeholders(candidate.all_instructions) - known)):
            yield Breach("variables", f"the instructions use the variable {invented[0][:40]!r}, which nothing fills in")
        if candidate.slots.keys() != written.slots.keys():
            yield Breach("variables", f"its prompts must be exactly {list(written.slots)}")
        elif changed := [name for name, slots in written.slots.items() if candidate.slots[name] != slots]:
            kept = " ".join(written.slots[changed[0]]) or "none"
            yield Breach("variables", f"the prompt `{changed[0]}` must have the placeholders of prompt.yaml: {kept}")
        if candidate.frame != written.frame:
            yield Breach("request", "its request differs from the one in prompt.yaml in more than its texts and demos")
        elif isinstance(candidate, Chat) and candidate.frame:
            yield from self._of_a_request(candidate)

    def _of_a_request(self, candidate: Chat) -> Iterator[Breach]:
        is_intact = True
        for name, text in self._written.texts.items():
            old, new = text.instructions, candidate.texts[name].instructions if name in candidate.texts else ""
            if _tags_of(old, candidate) != _tags_of(new, candidate):
                is_intact = False
                yield Breach("variables", f"the text `{name}` adds, drops or changes a variable or tag of its template")
            for sentence in self._written.invariants:
                is_moved = sentence in candidate.all_instructions and sentence not in new
                if (sentence in old and is_moved) or (_is_always_sent(sentence, old) and _is_hidden(sentence, new)):
                    yield Breach("invariants", f"the invariant {sentence!r} has left its place in `{name}`")
        try:
            if is_intact and candidate.inputs == self._written.inputs:
                soundness.check_demos_can_be_shown(candidate)
        except ValueError as error:
            yield Breach("demos", str(error))

    def _of_freedom(self, candidate: Version) -> Iterator[Breach]:
        for name, text in candidate.texts.items():
            written, accepted = (
                each.texts.get(name, Text("")).instructions for each in (self._written, self._accepted)
            )
            yield from self._of_one_text(text.instructions, written, accepted)

    def _of_one_text(self, instructions: str, written: str, accepted: str) -> Iterator[Breach]:
        limit = max(BOUND, 2 * len(written))
        if self._freedom == "bounded" and len(instructions) > limit:
            yield Breach(
                "freedom", f"the instructions' length is {len(instructions):,}, past the size limit of {limit:,}"
            )
        if self._freedom == "frozen" and instructions not in (written, accepted):
            yield Breach("freedom", "the instructions are frozen, and differ from those that people wrote")

    def _of_pastes(self, candidate: Version) -> Iterator[Breach]:
        text = f"{candidate.all_instructions}\n{candidate.fixed_words}"
        demos = as_text(_not_among(_fixed_demos(candidate), _fixed_demos(self._accepted)))
        if self.pastes_a_row(text):
            yield Breach("pasted-row", "the instructions hold a training row; show it as a demo instead")
        if any(found not in self._known for found in EMAIL.findall(text)):
            yield Breach("e-mail", "the instructions hold an e-mail address; if it belongs, put it in an invariant")
        if set(personal_numbers(text)) - set(personal_numbers(f"{self._known}\n{prose_of(self._written)}")):
            yield Breach("personal", "the instructions hold a card, bank or phone number that no person wrote there")
        if any(found not in self._known for found in SECRET.findall(f"{prose_of(candidate)}\n{demos}")):
            yield Breach("secret", "the prompt holds what looks like a key or password")

    def _of_bank(self, candidate: Version) -> list[Breach]:
        if (bank := bank_of(candidate)) and bank.digest not in self._of_banks:
            count = sum(not is_publishable(row) for row in new_bank_rows(candidate, self._accepted))
            problem = f"{count} rows of the bank hold a card, bank or phone number, an e-mail address or a secret"
            self._of_banks[bank.digest] = [Breach("personal", problem)] if count else []
        return self._of_banks[bank.digest] if bank else []


def _fixed_demos(version: Version) -> list[Values]:
    return [demo for text in version.texts.values() for demo in text.demos]


def _placeholders(text: str) -> set[str]:
    return variables(text) | set(_SINGLE_BRACES.findall(text))


def _tags_of(text: str, version: Chat) -> object:
    return layout_of(text, version.tags), sorted(tags_in(text))


def _is_always_sent(sentence: str, text: str) -> bool:
    """Whether it stands outside every loop and condition."""
    depth, outside = 0, []
    for index, piece in enumerate(cut(text, tags_in(text))):
        if index % 2 and (block := _BLOCK.match(piece)):
            depth += -1 if block[1] else 1
        outside.append(piece if depth == 0 else "\0")
    return sentence in "".join(outside)


def _is_hidden(sentence: str, text: str) -> bool:
    return sentence in text and not _is_always_sent(sentence, text)


def _within(value: object) -> list[str]:
    """The texts in a conversation or other nested value: all that a user said, and any other that is long."""
    nested = strings_in(value) if isinstance(value, list | dict) else ()
    items = value if isinstance(value, list) else []
    said = {index for index, each in enumerate(items) if isinstance(each, dict) and each.get("role") == "user"}
    return [text for path, text in nested if path[0] in said or path[-1] == "text" or len(text) >= _LONG]


def _passages(rows: Iterable[Row], deep: bool) -> list[str]:
    """The input texts that would identify a row: long enough, and not a value that many rows share."""
    counts = Counter(
        normalise(each[: 2 * _ENOUGH_OF_A_ROW])[:_ENOUGH_OF_A_ROW]
        for row in rows
        for value in row.inputs.values()
        for each in dict.fromkeys([as_text(value), *(_within(value) if deep else ())])
    )
    return [text for text, count in counts.items() if len(text) >= _SHORTEST_PASTE and count <= 3]
