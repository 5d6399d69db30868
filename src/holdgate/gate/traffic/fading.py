"""Finds a label that the candidate has all but stopped giving, which a gain elsewhere must not buy.

Where both versions give a label, it is taken to be right. Where only one does, a person's label tells. Rows that nobody
has labelled count at the rate that the labelled ones show.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from holdgate.artifact.outputs import STRUCTURES, Outputs, Values, as_text
from holdgate.execute.runner import Side
from holdgate.gate.labels import CLEAR_LEAD, Label, held_by
from holdgate.gate.traffic.answers import answer
from holdgate.gate.traffic.evidence import Evidence
from holdgate.labels.of_rows import are_labels
from holdgate.scorers.acceptable import Path, one_answer
from holdgate.scorers.sameness import canonical
from holdgate.stats.exact import at_least

_ENOUGH_LABELS = 3

Key = tuple[str, Path, str]  # an output, a place in it, and the plain form of a value


@dataclass
class _Alone:
    """The rows on which one side gave a label and the other did not."""

    right: int = 0
    wrong: int = 0
    unlabelled: int = 0

    @property
    def is_mistaken(self) -> bool:
        return not self.right and self.wrong >= _ENOUGH_LABELS

    @property
    def hits(self) -> float:
        labelled = self.right + self.wrong
        rate = self.right / labelled if labelled >= _ENOUGH_LABELS else (self.right + 1) / (labelled + 1)
        return self.right + rate * self.unlabelled


@dataclass
class _Tally:
    label: Label
    shared: int = 0
    gained: _Alone = field(default_factory=_Alone)
    dropped: _Alone = field(default_factory=_Alone)

    @property
    def lead(self) -> float:
        """The candidate's right answers, beyond half of the other side's."""
        return self.shared / 2 + self.gained.hits - self.dropped.hits / 2

    def is_lost(self, level: float) -> bool:
        dropped, gained = round(self.dropped.hits), round(self.gained.hits)
        return self.lead < 0 and at_least(dropped, dropped + gained) <= level


async def faded(evidence: Evidence, against: Side, alpha: float, waived: Sequence[str]) -> list[str]:
    """While a rare label is in doubt, more rows are run. That takes calls, and nobody's time."""
    count, total = evidence.rows_tested, evidence.sample.total * evidence.sample.block
    while True:
        tallies = [each for each in _tallies(evidence, against, count) if not each.label.is_among(waived)]
        lost = [each.label.name for each in tallies if each.is_lost(alpha / len(tallies))]
        if lost or count >= total or all(each.lead >= CLEAR_LEAD or each.dropped.is_mistaken for each in tallies):
            return lost
        count = min(total, 2 * count)
        await answer(evidence.runner, (evidence.candidate, against), range(count))


def _tallies(evidence: Evidence, against: Side, count: int) -> list[_Tally]:
    outputs = against.version.outputs
    tallies: dict[Key, _Tally] = {
        (name, (), value): _Tally(Label(name, value, [])) for name, each in outputs.items() for value in each.values
    }
    values = defaultdict(set)  # that the other side gives in each place
    for index in range(count):
        mine, theirs = (_held(outputs, side.marks[index][0].output) for side in (evidence.candidate, against))
        label = evidence.label_of(index, against)
        right = _held(outputs, label and {name: one_answer(value) for name, value in label.items()})
        for key, spelling in (mine | theirs).items():
            tally = tallies.setdefault(key, _Tally(Label(key[0], spelling, [], key[1])))
            if key in theirs:
                values[key[:2]].add(key)
            alone = tally.gained if key in mine else tally.dropped
            if key in mine and key in theirs:
                tally.shared += 1
            elif label is None:
                alone.unlabelled += 1
            elif key in right:
                alone.right += 1
            else:
                alone.wrong += 1

    def is_a_label(key: Key) -> bool:
        given, kind = values[key[:2]], outputs[key[0]].type
        if kind == "text" and evidence.sample.by_votes:  # a stock phrase is no label
            return False
        return kind in ("enum", "calls") or (key in given and are_labels(len(given), count))

    return [tally for key, tally in tallies.items() if is_a_label(key)]


def _held(outputs: Outputs, answer: Values | None) -> dict[Key, str]:
    held: dict[Key, str] = {}
    for name, value in (answer or {}).items():
        kind = outputs[name].type
        if kind in STRUCTURES:
            held |= {(name, *key): each for key, each in held_by(name, value, are_calls=kind == "calls").items()}
        elif value is not None:
            held[name, (), value if kind == "enum" else canonical(value)] = as_text(value)
    return held
