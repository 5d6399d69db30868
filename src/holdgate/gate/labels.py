"""Each label's recall on both sides. A gain elsewhere must not buy the loss of a rare label."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from holdgate.artifact.outputs import STRUCTURES, as_text
from holdgate.execute.runner import Mark, Side
from holdgate.gate.pairing import Pairing
from holdgate.labels.of_rows import FEW_VALUES, are_labels
from holdgate.scorers.acceptable import Path, plain_values
from holdgate.scorers.sameness import plain_form
from holdgate.scorers.structure import FIELD, TOOL, tools_due
from holdgate.stats.exact import at_least

CLEAR_LEAD = 1.5  # right answers beyond half of the control's
_FIRST_READ, _ENOUGH_TO_TIE = 3, 8  # observations
_LEAST_INSIDE = 5  # observations; with fewer, no loss is beyond chance, and the name could give a row away


@dataclass(frozen=True)
class Label:
    output: str
    value: str
    observations: list[list[int]]  # its rows, in the order of the test
    path: Path = ()  # of a label inside a structure: that of its field, or TOOL alone
    key: str = ""  # and its plain form

    @property
    def name(self) -> str:
        place = self.output if self.path in ((), (TOOL,)) else ".".join(self.path[1:])
        return f"{place[:200]}: {self.value[:80]}"

    def is_among(self, names: Sequence[str]) -> bool:
        return self.value in names or self.name in names


class Labels:
    def __init__(self, pairing: Pairing, against: Side) -> None:
        self._pairing, self._sides = pairing, {"candidate": pairing.candidate, "control": against}
        self._labels = [label for output in pairing.candidate.version.outputs for label in self._labels_of(output)]

    async def lost(self, alpha: float, waived: Sequence[str]) -> list[str]:
        """The labels whose recall is under half the control's, and lower beyond chance."""
        guarded = [each for each in self._labels if each.observations and not each.is_among(waived)]
        while rows := [index for label in guarded for members in self._next_to_read(label) for index in members]:
            for side in self._sides.values():
                await self._pairing.runner.mark(side, dict.fromkeys(rows))
        return [label.name for label in guarded if self._is_lost(label, alpha / len(guarded))]

    def figures(self) -> dict[str, dict[str, float]]:
        figures: dict[str, dict[str, float]] = {}
        for label in self._labels:
            read = self._read(label)
            recalls = {name: fmean(self._hits(side, label, read)) for name, side in self._sides.items() if read}
            figures[label.name] = {"rows": sum(map(len, read)), **recalls}
        return figures

    def _labels_of(self, name: str) -> list[Label]:
        output, rows = self._pairing.candidate.version.outputs[name], self._pairing.runner.rows
        if output.type in STRUCTURES:
            return self._labels_inside(name, are_calls=output.type == "calls")
        found: dict[str, list[list[int]]] = {value: [] for value in output.values}
        for members in self._pairing.observations:
            by_value = defaultdict(list)
            for index in members:
                if rows[index].expected[name] is not None:
                    by_value[as_text(rows[index].expected[name])].append(index)
            for value, indices in by_value.items():
                found.setdefault(value, []).append(indices)
            if not output.values and len(found) > FEW_VALUES:
                return []
        is_closed = output.type in ("enum", "boolean") or are_labels(len(found), len(self._pairing.observations))
        return [Label(name, value, each) for value, each in sorted(found.items())] if is_closed else []

    def _labels_inside(self, name: str, *, are_calls: bool) -> list[Label]:
        """Each tool, and calling none; or the values of each nested field that has only a few."""
        rows = self._pairing.runner.rows
        found: dict[Path, dict[str, Label]] = defaultdict(dict)
        for members in self._pairing.observations:
            by_value = defaultdict(list)
            spelling: dict[tuple[Path, str], str] = {}
            for index in (each for each in members if rows[each].is_labelled):
                held = held_by(name, rows[index].expected[name], are_calls=are_calls)
                spelling |= held
                for key in held:
                    by_value[key].append(index)
            for (path, value), indices in by_value.items():
                label = found[path].setdefault(value, Label(name, spelling[path, value], [], path, value))
                label.observations.append(indices)
        return [
            label
            for _, labels in sorted(found.items())
            if are_calls or len(labels) <= FEW_VALUES
            for _, label in sorted(labels.items())
            if len(label.observations) >= _LEAST_INSIDE
        ]

    def _next_to_read(self, label: Label) -> list[list[int]]:
        """None once the label is out of doubt, and otherwise as many observations again."""
        read = self._read(label)
        mine, theirs = (sum(self._hits(side, label, read)) for side in self._sides.values())
        if mine - theirs / 2 >= CLEAR_LEAD or (len(read) >= _ENOUGH_TO_TIE and mine >= theirs):
            return []
        unread = [members for members in label.observations if not self._is_read(members)]
        return unread[: max(_FIRST_READ - len(read), len(read) // 2, 1)]

    def _is_lost(self, label: Label, level: float) -> bool:
        mine, theirs = (self._hits(side, label, self._read(label)) for side in self._sides.values())
        changes = [old > new for new, old in zip(mine, theirs, strict=True) if new != old]
        return sum(mine) < sum(theirs) / 2 and at_least(sum(changes), len(changes)) <= level

    def _read(self, label: Label) -> list[list[int]]:
        return [members for members in label.observations if self._is_read(members)]

    def _is_read(self, members: list[int]) -> bool:
        return all(index in side.marks for side in self._sides.values() for index in members)

    def _hits(self, side: Side, label: Label, observations: list[list[int]]) -> list[float]:
        return [fmean([_is_hit(mark, label) for mark in side.marks_on(members)]) for members in observations]


def held_by(name: str, value: Any, *, are_calls: bool) -> dict[tuple[Path, str], str]:
    """The labels in a structure, each by its path and its plain form, with its spelling."""
    if are_calls:
        return {((TOOL,), tool): tool for tool in tools_due(value)}
    return {(path, plain_form(each)): as_text(each) for path, each in plain_values(value, (FIELD, name))}


def _is_hit(mark: Mark, label: Label) -> bool:
    """It gave the label, or something that the grader takes for it."""
    if mark.output is None:
        return False
    if mark.score.parts.get(label.output, mark.score.value) == 1:
        return True
    given, are_calls = mark.output[label.output], label.path == (TOOL,)
    if not label.path:
        return as_text(given) == label.value
    return (label.path, label.key) in held_by(label.output, given, are_calls=are_calls)
