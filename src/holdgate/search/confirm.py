"""Decides what goes to the gate. The best of many looks good on the rows that chose it, even when all is noise."""

import math
from contextlib import suppress
from dataclasses import replace
from statistics import fmean, stdev

from holdgate.search.candidate import Candidate, gain, shared_rows
from holdgate.search.names import prompts_in
from holdgate.search.owner import OutOfBudget
from holdgate.search.state import SearchState

CLEAR, LIKELY, PLAUSIBLE = 3.0, 2.0, 1.0  # standard errors ahead of the start
CONFIRM_ROWS = 96
_SAMPLE = 6  # mended rows that are asked again, of which two thirds must stay mended
_MOST_CHANCE = 0.2  # of the right answers. Where more break by chance, no gate could see a rare gain
_REPEATS = 3  # after so many, under one in sixty of the rows that differed by chance still does


class Confirmation:
    def __init__(self, state: SearchState) -> None:
        self._state, self._evaluator, self._start = state, state.evaluator, state.start
        self._step = state.race.batch_size

    def lead_of(self, best: Candidate) -> float:
        """How many standard errors it is ahead of the start, once new rows have had their say."""
        start, step, evaluator = self._start, self._step, self._evaluator
        fair = self._state.race.fair_rows(best, start)
        new = [row for row in fair if row not in best.results][:CONFIRM_ROWS]
        with suppress(OutOfBudget):
            evaluator.run([(start, [row for row in fair if row in best.results][: evaluator.left])])
            for length in (2 * step, len(new)):
                so_far = gain(best, start, new)
                if gain(best, start).z >= CLEAR or (so_far.rows and so_far.z < 0.3):
                    break
                affordable = so_far.rows + max(0, evaluator.left // 2 - _SAMPLE)
                evaluator.run((candidate, new[: min(length, affordable)]) for candidate in (start, best))
        overall, on_new = gain(best, start), gain(best, start, new)
        return overall.z if overall.z >= CLEAR or on_new.rows < step else min(overall.z, on_new.z + 1)

    def winner(self) -> Candidate:
        """The start, unless the best candidate has a fair chance at the gate, or another mends what is rare."""
        best, start = self._state.best, self._start
        with suppress(OutOfBudget):
            in_hand = max(self._state.candidates, key=lambda each: (self._net(each), each is best))
            if best is start and not shared_rows(in_hand, start):  # the budget ran out before its race
                best = in_hand
            if not self._changed(best, -1) and self._only_mends(best):  # this costs least, so it goes first
                return best
            lead = 0.0 if best is start else self.lead_of(best)
            if lead >= LIKELY or (lead > 0 and self._has_risen(best)) or (lead >= PLAUSIBLE and self._mends_last(best)):
                return best
            for candidate in dict.fromkeys([best, in_hand]):
                if self._only_mends(candidate):
                    return candidate
        return start

    def _has_risen(self, best: Candidate) -> bool:
        """Whether the candidates that led to it did better than the start, each on rows that were new to the search."""
        first = {row: each for each in reversed(self._state.candidates) for row in each.results}
        old, new = (
            [each.results[row].score for row, each in first.items() if each in line]
            for line in ([self._start], best.lineage[:-1])
        )
        is_weighted = len({each.results[row].stratum for row, each in first.items()}) > 1  # so not in a random order
        if is_weighted or min(len(old), len(new)) < self._step:
            return False
        error = stdev(old + new) * math.sqrt(1 / len(old) + 1 / len(new))
        return fmean(new) - fmean(old) > LIKELY * error

    def _mends_last(self, best: Candidate) -> bool:
        """Whether the lead is real on these rows, though there were too few to make it sure on others."""
        mended = [row for row in self._changed(best, 1) if row not in best.biased][:_SAMPLE]
        return len(mended) >= 3 and len(self._lasting(best, mended, 1)) >= max(3, 2 * len(mended) / 3)

    def _only_mends(self, candidate: Candidate) -> bool:
        """Chance apart, it mends a row and breaks none. That is a gain, if too rare for a standard error to show."""
        start, evaluator = self._start, self._evaluator
        if self._net(candidate) <= 0:
            return False
        right = [row for row in self._state.race.fair_rows() if self._is_right(start, row)]
        right.sort(key=lambda row: row not in candidate.results)
        evaluator.run([(candidate, right[: max(self._step, min(2 * self._step, evaluator.left // 2))])])
        if len(right) < self._step:
            return False
        mended, broken = self._changed(candidate, 1), self._changed(candidate, -1)
        if len(broken) > _MOST_CHANCE * sum(row in candidate.results for row in right):
            return False
        least, differing = max(1, len(mended) / 4), len(mended) + len(broken)
        for repeat in range(1, _REPEATS + 1):
            mended = self._lasting(candidate, mended, repeat)
            if len(mended) < least:
                return False
            broken = self._lasting(candidate, broken, repeat)
            if not broken and repeat * len(mended) >= max(2, differing):  # little of it was chance
                return True
        return not broken

    def _is_right(self, candidate: Candidate, row: int) -> bool:
        return row in candidate.results and candidate.results[row].score == 1

    def _net(self, candidate: Candidate) -> int:
        return len(self._changed(candidate, 1)) - len(self._changed(candidate, -1))

    def _changed(self, candidate: Candidate, sign: int) -> list[int]:
        """The rows on which it scores more than the start, or less. Those that it was made from count too."""
        both = sorted(candidate.results.keys() & self._start.results.keys())
        return [row for row in both if _sign(candidate, self._start, row) == sign]

    def _lasting(self, candidate: Candidate, rows: list[int], repeat: int) -> list[int]:
        """Those on which the two differ in the same way after an edit that says nothing."""
        new, old = (_with_stops(each, repeat) for each in (candidate, self._start))
        self._evaluator.run((each, rows) for each in (old, new))
        return [row for row in rows if _sign(new, old, row) == _sign(candidate, self._start, row)]


def _sign(candidate: Candidate, over: Candidate, row: int) -> int:
    new, old = candidate.results[row].score, over.results[row].score
    return (new > old) - (new < old)


def _with_stops(candidate: Candidate, count: int) -> Candidate:
    texts = candidate.texts
    idle = {
        name: replace(texts[name], instructions=f"{texts[name].instructions}\n{'.' * count}")
        for name in prompts_in(texts)
    }
    return Candidate(-1, {**texts, **idle}, candidate, "control", frozenset())
