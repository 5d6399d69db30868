"""Chooses the failures that a reflection is shown."""

import math
from collections import Counter
from collections.abc import Sequence

from holdgate.search.blame import Blame
from holdgate.search.candidate import Candidate
from holdgate.search.names import prompts_in
from holdgate.search.state import SearchState

MINIBATCH_SIZE = 5  # failures shown to one reflection
_FEWEST = 3  # that are worth a reflection of their own
_BATCHES = 4  # of rows, in one search for failures
_SAMPLE = 28, 48  # rows in one sample: on a small budget, and on a large one


class Failures:
    def __init__(self, state: SearchState, train: Sequence[int], blame: Blame) -> None:
        self._state, self._evaluator, self._train, self._blame = state, state.evaluator, train, blame
        self._most_rows = max(_SAMPLE[0], min(_SAMPLE[1], state.evaluator.affordable // 20))
        self._times_shown: Counter[int] = Counter()
        self._tried, self._found = 3.0, 2.0  # rows and failures, the latest counting most

    @property
    def _rate(self) -> float:
        """The share of the rows tried lately that failed."""
        return self._found / self._tried

    def known(self, candidate: Candidate) -> list[int]:
        return [row for row in self._train if row in candidate.results and candidate.results[row].score < 1]

    def right_with(self, candidate: Candidate, tool: str) -> list[int]:
        """Rows on which the candidate rightly calls a tool."""
        results = ((row, candidate.results.get(row)) for row in self._train)
        return [row for row, result in results if result and result.score == 1 and tool in result.tools]

    def affordable(self, reflections: int) -> int:
        """Of so many, each with its failures, their screening and its share of a race."""
        return max(1, min(reflections, (self._evaluator.left - self._state.race.batch_size) // (3 * MINIBATCH_SIZE)))

    def find(self, candidate: Candidate, count: int) -> None:
        """Try the candidate on more rows until about `count` failures are known, likeliest failures first.

        Each batch is as large as should do, since every one waits for its slowest reply.
        """
        spare = 2 * self._evaluator.left // 3  # for the rest of the search, once there is any failure to learn from
        for step in range(_BATCHES):
            missing, left = self._missing(candidate, count), self._evaluator.left
            size = min(math.ceil(missing / self._rate), left - spare if step and missing < count else left // 3)
            if missing <= count * (0.75 if step else 0.5) or not self._try(candidate, size):
                return

    def sample(self, candidate: Candidate, count: int, again: Sequence[int]) -> None:
        """As `find`, but in one batch of a limited size, unless that shows no failure. The rows `again` go first.

        Many small runs gain more than a few that wait for their last failure.
        """
        again, missing = [row for row in again if row not in candidate.results], self._missing(candidate, count)
        # A run is worth nothing without its reflections and its race.
        left = self._evaluator.left
        most = min(self._most_rows, left // 3, left - count // MINIBATCH_SIZE - 2 * self._state.race.batch_size)
        if again and most < _FEWEST:
            return
        size = math.ceil((missing - len(again) / 2) / self._rate) if missing > count / 2 else 0
        size = max(0, min(size, max(most - len(again), most // 4)))
        self._try(candidate, size, again[: most - size])
        if self._missing(candidate, count) == count:
            self.find(candidate, MINIBATCH_SIZE)

    def _missing(self, candidate: Candidate, count: int) -> int:
        return count - sum(self._times_shown[row] < 2 for row in self.known(candidate))

    def _try(self, candidate: Candidate, count: int, again: Sequence[int] = ()) -> bool:
        """On the rows `again`, and so many others. Says whether there was any."""
        last_score = {row: result.score for each in self._state.candidates for row, result in each.results.items()}
        untried = [row for row in self._train if row not in candidate.results and row not in again]
        untried.sort(key=lambda row: self._hope(row, last_score.get(row)))
        if rows := [*again, *untried[: max(0, count)]]:
            self._evaluator.run([(candidate, rows)])
            candidate.probed.update(rows)
            self._tried = self._tried / 2 + len(rows)
            self._found = self._found / 2 + max(0.5, sum(candidate.results[row].score < 1 for row in rows))
        return bool(rows)

    def _hope(self, row: int, last_score: float | None) -> tuple[int, float]:
        """First come failures that are yet to be shown, then new rows, then those that may be mended or have passed."""
        if last_score is None:
            return 1, 0
        if last_score < 1 and not self._times_shown[row]:
            return 0, last_score
        return 2 if last_score < 1 else 3, self._times_shown[row]

    def deal(self, candidate: Candidate, name: str, count: int) -> list[list[int]]:
        """Up to so many minibatches with no row in two, of failures that the prompt took part in, chance apart."""
        among = self.known(candidate)
        if len(prompts_in(candidate.texts)) > 1:
            among = [row for row in among if name in candidate.results[row].steps] or among
        if candidate is self._state.best:
            among = self._blame.steady(name, among)
        dealt = []
        for to_come in range(min(count, math.ceil(len(among) / _FEWEST)), 0, -1):
            dealt.append(rows := self.pick(candidate, min(MINIBATCH_SIZE, math.ceil(len(among) / to_come)), among))
            among = [row for row in among if row not in rows]
        return dealt

    def pick(self, candidate: Candidate, count: int, among: Sequence[int] | None = None) -> list[int]:
        """Low scores that have been shown least, each with feedback unlike that of the ones before it."""
        remaining = self.known(candidate) if among is None else list(among)
        picked: list[int] = []
        words = {row: set(candidate.results[row].feedback.split()) for row in remaining}
        likeness = dict.fromkeys(remaining, 0.0)
        while remaining and len(picked) < count:
            best = min(
                remaining,
                key=lambda row: candidate.results[row].score + self._times_shown[row] / 4 + likeness[row],
            )
            remaining.remove(best)
            picked.append(best)
            for row in remaining:
                shared = len(words[row] & words[best]) / max(1, len(words[row] | words[best]))
                likeness[row] = max(likeness[row], shared**4)
        self._times_shown.update(picked)
        return picked
