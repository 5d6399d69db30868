"""Finds the labels that a candidate has all but lost, for which the gate would reject it however well it scores."""

from collections import defaultdict
from collections.abc import Sequence

from holdgate.labels.of_rows import label_outputs, labels_in
from holdgate.search.candidate import Candidate
from holdgate.search.evaluator import Evaluator

_ROWS = 12  # of one label, on which a suspicion is settled
_SUSPECT, _CLEAR = 2, 4  # right answers fewer than the start's
_KEPT = 0.6  # of the start's right answers. The gate asks for half, on other rows


class Labels:
    def __init__(self, evaluator: Evaluator, start: Candidate, rows: Sequence[int], waived: Sequence[str]) -> None:
        self._evaluator, self._start = evaluator, start
        self.rows: dict[str, list[int]] = defaultdict(list)
        self._watched: list[str] = []
        labelled = label_outputs(evaluator.base.outputs, evaluator.rows)
        for row in (each for each in rows if evaluator.rows[each].is_labelled):
            for label in labels_in(labelled, evaluator.rows[row].expected):
                if not set(label.names) & set(waived):
                    self.rows[label.names[0]].append(row)

    def lost_by(self, candidate: Candidate) -> str | None:
        """It costs no call, unless the rows answered so far raise a suspicion."""
        for label in self.rows:
            if label not in self._watched and self._falls_short(candidate, label, _SUSPECT):
                self._read(candidate, label)
                if self._falls_short(candidate, label, _CLEAR):
                    self._watched.append(label)
        return self.lost_again_by(candidate)

    def lost_again_by(self, candidate: Candidate) -> str | None:
        """Of the labels that some candidate has lost before."""
        for label in self._watched:
            self._read(candidate, label)
            if self._falls_short(candidate, label, _SUSPECT):
                return label
        return None

    def _fair(self, candidate: Candidate, label: str) -> list[int]:
        return [row for row in self.rows[label] if row not in candidate.biased | self._start.biased]

    def _read(self, candidate: Candidate, label: str) -> None:
        self._evaluator.run((each, self._fair(candidate, label)[:_ROWS]) for each in (self._start, candidate))

    def _falls_short(self, candidate: Candidate, label: str, by: int) -> bool:
        both = [row for row in self._fair(candidate, label) if row in candidate.results and row in self._start.results]
        mine, theirs = (sum(each.results[row].score for row in both) for each in (candidate, self._start))
        return mine < _KEPT * theirs and theirs - mine >= by
