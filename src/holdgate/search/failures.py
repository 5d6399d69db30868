"""Chooses the failures that a reflection is shown."""

from collections import Counter
from collections.abc import Sequence

from holdgate.search.candidate import Candidate
from holdgate.search.state import SearchState

_SEARCH_STEPS = 4


class Failures:
    def __init__(self, state: SearchState, train: Sequence[int]) -> None:
        self._state, self._evaluator, self._train = state, state.evaluator, train
        self._times_shown: Counter[int] = Counter()

    def known(self, candidate: Candidate) -> list[int]:
        return [row for row in self._train if row in candidate.results and candidate.results[row].score < 1]

    def right_with(self, candidate: Candidate, tool: str) -> list[int]:
        """Rows on which the candidate rightly calls a tool."""
        results = ((row, candidate.results.get(row)) for row in self._train)
        return [row for row, result in results if result and result.score == 1 and tool in result.tools]

    def find(self, candidate: Candidate, count: int) -> None:
        """Try the candidate on more rows until about `count` failures are known, likeliest failures first."""
        last_score = {row: result.score for each in self._state.candidates for row, result in each.results.items()}
        untried = [row for row in self._train if row not in candidate.results]
        untried.sort(key=lambda row: (last_score.get(row, 0.999), self._times_shown[row]))
        size = count
        for _ in range(_SEARCH_STEPS):
            missing = count - sum(self._times_shown[row] < 2 for row in self.known(candidate))
            size = min(size, self._evaluator.left // 3)
            if missing <= count // 2 or not untried or size <= 0:
                return
            self._evaluator.run([(candidate, untried[:size])])
            candidate.probed.update(untried[:size])
            untried, size = untried[size:], size * 2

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
