"""Races candidates against the best on the same rows, for only as long as more rows could pay."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import NormalDist, covariance, variance

from holdgate.search.candidate import Candidate, Gain, Result, differences, gain, gain_of, shared_rows
from holdgate.search.evaluator import Evaluator
from holdgate.search.names import TOOL, tool_of
from holdgate.search.owner import OutOfBudget
from holdgate.search.toll import toll

PRIOR_SPREAD = 0.12  # how far from its expected gain a new candidate usually turns out to be
REGRET = 0.3  # divided by the root of the budget: the expected loss at which a race is called
BATCH_SIZE = 16
PATIENCE = 2  # for the replies of a race, so that the next step goes on meanwhile
SIZE_EDGE = 1e-6  # too small to outweigh any row, so size decides ties only
_WITHOUT_PICKS = -0.1  # expected of fixed demos in place of picked ones, so a tie on a few rows is not enough
_NORMAL = NormalDist()

Priors = Mapping[Candidate, float]  # each candidate's expected gain over the best, before any row


@dataclass(frozen=True)
class Estimate:
    """What a candidate probably gains over the best."""

    mean: float
    spread: float
    breaks_rows: bool = True  # whether it does worse on any

    @property
    def is_sure_gain(self) -> bool:
        return self.mean > (self.spread if self.breaks_rows else 0)

    @property
    def regret(self) -> float:
        """The score that is lost, on average, by deciding now."""
        z = abs(self.mean) / self.spread
        return self.spread * (_NORMAL.pdf(z) - z * _NORMAL.cdf(-z))


class Race:
    """Every race takes the rows in the same order, so the best candidate's answers are paid for once."""

    def __init__(self, evaluator: Evaluator, rows: Sequence[int]) -> None:
        self._evaluator, self._rows = evaluator, rows
        self.batch_size = max(2, min(BATCH_SIZE, evaluator.affordable // 8))  # the fewest rows that decide anything
        self._most_rows = max(3 * self.batch_size, evaluator.affordable // 16)
        self.first_look = self.batch_size  # rows for all the entrants together
        self.rows_ahead = 0  # of a race that is all but sure to be held, to keep the slots busy
        self._tolerance = REGRET / math.sqrt(evaluator.affordable)

    def fair_rows(self, *candidates: Candidate) -> list[int]:
        biased = frozenset().union(*(candidate.biased for candidate in candidates))
        return [row for row in self._rows if row not in biased]

    def send_ahead(self, best: Candidate, candidate: Candidate) -> None:
        rows = self.fair_rows(candidate, best)[: self.rows_ahead]
        with suppress(OutOfBudget):
            self._evaluator.send([(best, rows), (candidate, rows)], PATIENCE)

    def run(self, best: Candidate, priors: Priors) -> dict[Candidate, Estimate]:
        """Successive halving. Gives the candidates that ran, the most promising first."""
        estimates: dict[Candidate, Estimate] = {}

        def promise(candidate: Candidate) -> tuple[float, int]:
            return estimates[candidate].mean, -candidate.size

        running = list(priors)
        length = max(self.batch_size, self.first_look // max(1, len(running)))
        while running:
            rows = {candidate: self.fair_rows(candidate, best)[: self._most_rows] for candidate in running}
            try:
                wanted = [(each, rows[rival][:length]) for rival in running for each in (best, rival)]
                self._evaluator.run(wanted, PATIENCE)
            except OutOfBudget:
                if length > self.batch_size and not estimates:
                    length = self.batch_size
                else:
                    running.pop()
                continue
            estimates |= {candidate: _estimate(candidate, best, priors[candidate]) for candidate in running}
            running.sort(key=promise, reverse=True)
            top = max(estimate.mean for estimate in estimates.values())
            running = [
                candidate
                for candidate in running[: math.ceil(len(running) / 2)]
                if length < len(rows[candidate]) and self._is_undecided(estimates[candidate], top)
            ]
            length += max(self.batch_size, self.first_look, length // 2)
        return {candidate: estimates[candidate] for candidate in sorted(estimates, key=promise, reverse=True)}

    def _is_undecided(self, estimate: Estimate, top: float) -> bool:
        if 0 < estimate.mean == top <= SIZE_EDGE:  # people's words are not dropped for a tie on a few rows
            return True
        to_beat = max(top, 0) if estimate.mean < top else 0
        return Estimate(estimate.mean - to_beat, estimate.spread).regret > self._tolerance


def _estimate(candidate: Candidate, best: Candidate, prior: float) -> Estimate:
    prior += SIZE_EDGE if candidate.size < best.size else -SIZE_EDGE
    if toll(best.texts) and not toll(candidate.texts):
        prior += _WITHOUT_PICKS
    by_tools = _gain_by_tools(candidate, best)
    seen, luck = (by_tools, 0.0) if by_tools else (gain(candidate, best), _luck(best, candidate))
    weight = PRIOR_SPREAD**2 / (PRIOR_SPREAD**2 + seen.error**2)
    mean = weight * (seen.mean + luck) + (1 - weight) * prior + (toll(best.texts) - toll(candidate.texts))
    return Estimate(mean, math.sqrt(weight) * seen.error, min(differences(candidate, best), default=0) < 0)


def _gain_by_tools(candidate: Candidate, best: Candidate) -> Gain | None:
    """For an edit to tools alone. It bears on few rows, and chance mistakes with the other tools would drown those."""
    edited = {tool_of(name, best.texts) for name, text in candidate.texts.items() if text != best.texts[name]}
    if not all(name.startswith(TOOL) for name in edited):
        return None

    def is_elsewhere(result: Result) -> bool:
        named = {tool_of(name, best.texts) for name in (*result.faults, *result.tools)}
        is_explained = result.score == 1 or bool(result.faults)
        return is_explained and all(name.startswith(TOOL) and name not in edited for name in named)

    pairs = [(candidate.results[row], best.results[row]) for row in sorted(shared_rows(candidate, best))]
    changes = [0.0 if is_elsewhere(new) and is_elsewhere(old) else new.score - old.score for new, old in pairs]
    return gain_of(changes, [new.stratum for new, _ in pairs])


def _luck(best: Candidate, candidate: Candidate) -> float:
    """How much better `best` did on the shared rows than on all of its own, where the candidate does not follow it.

    Those rows made it the best, so they flatter it. This is the regression estimator of survey sampling.
    """
    own = best.results.keys() - best.biased
    shared = sorted(own & (candidate.results.keys() - candidate.biased))
    if len(shared) < 2:
        return 0.0
    old, new = ([each.results[row].score for row in shared] for each in (best, candidate))
    follows = covariance(old, new) / variance(old) if len(set(old)) > 1 else 1
    return (1 - min(1, max(0, follows))) * ((best.mean(shared) or 0) - (best.mean(sorted(own)) or 0))
