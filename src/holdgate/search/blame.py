"""Chooses which of a version's texts to rewrite, from what the failures name and from what has paid."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from holdgate.artifact.version import is_description
from holdgate.search.candidate import Candidate, Result
from holdgate.search.names import description_of, is_tool, prompts_in
from holdgate.search.state import SearchState

# The system text could mend any failure. This is its part in one that names a description, so it goes first only
# when the failures are spread over many descriptions, and probably have one cause.
SYSTEM_SHARE = 0.25
AFTER_A_MISS = 0.4  # what is left of a text's weight each time that rewriting it did not pay
CLOSE = 0.5  # of the first suspect's weight. A text with less waits for a later round.
BY_CHANCE = 0.25  # the weight of a failure that an idle edit has mended
CONTROL_ROWS = 5
_LEAST_RATE = 0.001  # a row that crashed may show no call, and a weight of zero would never get its turn
MOST_TOGETHER = 3  # texts that are rewritten for the same failures


@dataclass(frozen=True)
class Suspect:
    name: str
    rows: list[int]  # the failures that it may have caused
    weight: float


class Blame:
    def __init__(self, state: SearchState) -> None:
        self._state, self._texts = state, state.base.texts
        self._prompts = prompts_in(self._texts)
        self._misses: Counter[str] = Counter()
        self._controls: dict[tuple[Candidate, tuple[str, ...]], Candidate] = {}
        self._by_chance: set[int] = set()

    def suspects(self, failures: Sequence[int]) -> list[Suspect]:
        """For failures of the best candidate, the likeliest first."""
        results = self._state.best.results
        traced = {name for result in results.values() for name in result.steps}
        rows: dict[str, list[int]] = defaultdict(list)
        loss: dict[str, float] = defaultdict(float)
        for row in failures:
            result = results[row]
            named = self.named_in(result)
            # A prompt that no call was ever seen to hold, such as one that the code rewords, may be in any call.
            used = [name for name in reversed(self._prompts) if name in result.steps or name not in traced]
            shares = dict.fromkeys(named, 1.0)
            shares |= dict.fromkeys(used or self._prompts, SYSTEM_SHARE if named else 1.0)
            for name, share in shares.items():
                rows[name].append(row)
                loss[name] += share * (1 - result.score) * (BY_CHANCE if row in self._by_chance else 1)
        found = [
            Suspect(name, rows[name], loss[name] * self._failure_rate(name) * AFTER_A_MISS ** self._misses[name])
            for name in rows
        ]
        return sorted(found, key=lambda each: -each.weight)

    def named_in(self, result: Result) -> list[str]:
        """The descriptions that a wrong answer points to."""
        return list(dict.fromkeys(filter(None, (description_of(fault, self._texts) for fault in result.faults))))

    def holds_up(self, suspect: Suspect) -> bool:
        """Whether its failures outlast an edit that says nothing.

        Any rewrite seems to mend a row that failed by chance, so without this control sound texts would drift.
        """
        tried = self._control(suspect.name).results
        rows = sorted(suspect.rows, key=lambda row: row in tried)[:CONTROL_ROWS]
        return len(self._failing_again(suspect.name, rows)) >= 2 or not self._by_chance

    def steady(self, name: str, rows: list[int]) -> list[int]:
        """Those of the best candidate's failures that are not chance. It costs nothing while no failure has been."""
        return self._failing_again(name, rows[: 4 * CONTROL_ROWS]) if self._by_chance else rows

    def _control(self, name: str) -> Candidate:
        """For a prompt it edits them all, or the cache would repeat an earlier step's slip."""
        best, edited = self._state.best, (name,) if is_description(name) else tuple(self._prompts)
        idle = {each: replace(best.texts[each], instructions=f"{best.texts[each].instructions}\n.") for each in edited}
        control = Candidate(-1, {**best.texts, **idle}, best, "control", frozenset())
        return self._controls.setdefault((best, edited), control)

    def _failing_again(self, name: str, rows: list[int]) -> list[int]:
        control = self._control(name)
        self._state.evaluator.run([(control, rows)])
        again = [row for row in rows if self._fails_by(name, control.results[row])]
        self._by_chance.update(set(rows) - set(again))
        return again

    def _fails_by(self, name: str, result: Result) -> bool:
        return name in self.named_in(result) if is_description(name) else result.score < 1

    def accomplices(self, first: Suspect, others: Sequence[Suspect], rows: Sequence[int]) -> list[str]:
        """The texts to rewrite beside it for these rows: tools that it is confused with, or prompts as likely."""
        if is_tool(first.name, self._texts):
            results = self._state.best.results
            named = Counter(name for row in rows for name in self.named_in(results[row]) if name != first.name)
            often = [name for name, count in named.most_common() if 3 * count >= len(rows)]
            found = [name for name in often if is_tool(name, self._texts)]
        elif is_description(first.name):
            found = []
        else:
            close = (each for each in others if each.weight >= CLOSE * first.weight and set(each.rows) & set(rows))
            found = [each.name for each in close if not is_description(each.name)]
        return found[: MOST_TOGETHER - 1]

    def record(self, tried: Iterable[str], before: Candidate) -> None:
        """A text has paid if its rewrite is in the best candidate."""
        for name in tried:
            has_paid = self._state.best.texts[name] != before.texts[name]
            self._misses[name] = 0 if has_paid else self._misses[name] + 1

    def has_untried(self, suspects: Iterable[Suspect]) -> bool:
        """Whether some text that several failures point to has not been rewritten in vain yet."""
        return any(len(each.rows) > 2 and not self._misses[each.name] for each in suspects)

    def _failure_rate(self, name: str) -> float:
        """Among the rows that used a prompt. It tells a broken branch from the router that every row goes through."""
        if len(self._prompts) == 1:
            return 1.0
        results = self._state.best.results.values()
        scores = [each.score for each in results if name in each.steps] or [each.score for each in results]
        return max(_LEAST_RATE, 1 - sum(scores) / len(scores))
