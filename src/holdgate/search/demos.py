"""Proposes sets of training rows to show as demos."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, cycle, zip_longest

from holdgate.artifact.chat import Chat
from holdgate.artifact.outputs import Values, as_text
from holdgate.artifact.version import PLAIN, Texts, without_banks
from holdgate.labels.of_rows import Label, label_outputs, labels_in
from holdgate.project.rules import is_publishable
from holdgate.search.candidate import Candidate, Result, gain
from holdgate.search.media import has_media
from holdgate.search.state import SearchState

MOVE = "demos"
_REPAIRS = 3  # sets that are tried, to win back a label
GOOD = 0.9  # a score at which a candidate's own answer may be shown as a demo
LONGEST = 20_000  # characters. Every request repeats every demo, so longer ones cost too much or do not fit.
ROWS_TO_REFINE = 300  # on a smaller budget, luck would choose among candidates that all pick demos
_TYPICAL_AMONG = 200


def may_be_shown(demo: Values) -> bool:
    return sum(len(as_text(value)) for value in demo.values()) <= LONGEST and is_publishable(demo)


def _is_right(result: Result) -> bool:
    """With credit by field, an answer can score well and still teach a wrong value."""
    return result.score >= GOOD and not result.faults


class DemoProposer:
    """A set of demos is a list of rows. Each row gives one demo to every text that it can."""

    def __init__(self, state: SearchState, train: Sequence[int], max_demos: int, rng: random.Random) -> None:
        self._state, self._evaluator, self._rng = state, state.evaluator, rng
        self._train = [row for row in train if not has_media(state.base, self._evaluator.rows[row].inputs)]
        self._size = max_demos
        self._label_outputs = label_outputs(state.base.outputs, self._evaluator.rows)
        self._demos = {row: demos for row in self._train if (demos := self._labelled(row))}
        self._needs_replies = bool(state.base.frame) and len(self._demos) < len(self._train)
        self._repaired: set[Candidate] = set()
        self._ideas = chain([self._typical], cycle([self._corrected, self._drawn, self._corrected, self._halved]))

    def rows_of(self, texts: Texts) -> list[int]:
        """The training rows that some texts show."""
        found = (
            next((row for row, demos in reversed(self._demos.items()) if demos.get(name) == demo), None)
            for name, text in texts.items()
            for demo in text.demos
        )
        return list(dict.fromkeys(row for row in found if row is not None))

    def of_rows(self, rows: Sequence[int]) -> list[Values]:
        """The demo of each that has one. Up to a quarter of the budget goes to training rows that need a reply."""
        if self._needs_replies or not self._demos:
            wanted = set(rows).difference(self._demos)
            lacking = [row for row in self._train if row in wanted and may_be_shown(self._evaluator.rows[row].demo)]
            self._bootstrap(self._state.best, lacking[: self._evaluator.left // 4], keep=set(self._demos))
        return [demos[PLAIN] for row in rows if (demos := self._demos.get(row) or self._labelled(row))]

    def step(self) -> None:
        best = self._state.best
        shown = self.rows_of(best.texts)
        if self._state.base.has_inner_steps or self._needs_replies or not self._demos:
            self._bootstrap(best, self._train[: min(2 * self._size, self._evaluator.left // 3)], keep=shown)
        idea = next(self._ideas)
        # Picked demos cost more, so they must go on beating fixed ones alone, also once the instructions are better.
        is_mixed = idea not in (self._typical, self._halved) and self._evaluator.affordable >= ROWS_TO_REFINE
        candidate = self._showing(idea(best, shown), best, keeps_bank=is_mixed)
        self._state.settle(MOVE, 1, [{candidate: 0.0}] if candidate else [])

    def win_back_a_label(self) -> None:
        """If the best has lost one, end with ever more demos of it, as a model leans to what it saw last.

        The first set that keeps the label and beats the start takes the lead, though it may score less.
        """
        state, best = self._state, self._state.best
        if best in self._repaired or not (label := state.labels.lost_by(best)):
            return
        self._repaired.add(best)
        shown, of_label = self.rows_of(best.texts), state.labels.rows[label]
        own = [row for row in dict.fromkeys([*shown, *self._demos]) if row in of_label]
        others = [row for row in shown if row not in own]
        for count in range(len(shown) - len(others) + 1, min(len(own), self._size // 2) + 1)[:_REPAIRS]:
            candidate = self._showing([*others, *own[:count]][-self._size :], best)
            if candidate and not state.labels.lost_again_by(candidate):
                rows = state.race.fair_rows(candidate, state.start)[: 3 * state.race.batch_size]
                self._evaluator.run((each, rows) for each in (state.start, candidate))
                if gain(candidate, state.start, rows).z >= 1:
                    state.best, candidate.led_at = candidate, self._evaluator.owner.spent
                return

    def _showing(self, rows: list[int], best: Candidate, *, keeps_bank: bool = True) -> Candidate | None:
        texts = best.texts if keeps_bank else without_banks(best.texts)
        room = self._size - sum(text.picks for text in texts.values())
        rows = rows[max(0, len(rows) - room) :]
        texts = {
            name: replace(text, demos=[self._demos[row][name] for row in rows if name in self._demos[row]])
            for name, text in texts.items()
        }
        return self._state.add(texts, best, MOVE, best.shown.difference(self.rows_of(best.texts)).union(rows))

    def _labelled(self, index: int) -> dict[str, Values]:
        row = self._evaluator.rows[index]
        is_usable = row.is_labelled and may_be_shown(row.demo)
        return self._fitting(self._state.base.demos_from(row.demo)) if is_usable else {}

    def _fitting(self, demos: dict[str, Values]) -> dict[str, Values]:
        """Nothing, where an app's own request cannot show them, or they lack a field that every answer must have."""
        base = self._state.base
        if not (isinstance(base, Chat) and base.frame and demos):
            return demos
        try:
            base.check_demo(demos[PLAIN])
        except ValueError:
            return {}
        return demos

    def _bootstrap(self, best: Candidate, rows: Sequence[int], keep: Collection[int]) -> None:
        """Labels say nothing of inner steps or of a field such as `reasoning`, so those come from right answers."""
        self._evaluator.run([(best, rows)])
        for row in self._train:
            if row not in keep and (result := best.results.get(row)) and _is_right(result):
                steps = {name: step for name, step in result.steps.items() if "step" not in step}
                if self._fitting(steps) and all(map(may_be_shown, steps.values())):
                    self._demos[row] = steps

    def _kind(self, index: int) -> tuple[Label, ...]:
        """Sets are balanced on labels and tools alone: too few empty fields would teach a model to invent."""
        return labels_in(self._label_outputs, self._evaluator.rows[index].expected)

    def _by_kind(self) -> list[list[int]]:
        kinds = defaultdict(list)
        for row in self._demos:
            kinds[self._kind(row)].append(row)
        return list(kinds.values())

    def _deal(self, queues: list[list[int]]) -> list[int]:
        """Take from each kind in turn, so that no label is missing or piles up at the end."""
        self._rng.shuffle(queues)
        if len(queues) > self._size:
            queues.sort(key=len, reverse=True)
        for queue in queues:
            queue.sort(key=lambda row: -sum(map(len, self._demos[row].values())))  # whole traces first
        return [row for turn in zip_longest(*queues) for row in turn if row is not None][: self._size]

    def _drawn(self, best: Candidate, shown: list[int]) -> list[int]:
        return self._deal([self._rng.sample(rows, len(rows)) for rows in self._by_kind()])

    def _typical(self, best: Candidate, shown: list[int]) -> list[int]:
        """For each kind, the rows that between them cover the words most particular to it."""
        kinds = self._by_kind()
        words = {row: set(self._evaluator.rows[row].text.split()) for rows in kinds for row in rows[:_TYPICAL_AMONG]}
        everywhere = Counter(chain.from_iterable(words.values()))
        queues = []
        for rows in kinds:
            remaining = rows[:_TYPICAL_AMONG]
            queue: list[int] = []
            here = Counter(chain.from_iterable(words[row] for row in remaining))
            worth = {word: (count - 1) * count * 1000 // everywhere[word] for word, count in here.items()}
            while remaining and len(queue) < self._size:
                pick = max(remaining, key=lambda row: sum(worth[word] for word in words[row]) / (20 + len(words[row])))
                worth |= {word: worth[word] // 4 for word in words[pick]}
                remaining.remove(pick)
                queue.append(pick)
            queues.append(queue + remaining)
        return self._deal(queues)

    def _corrected(self, best: Candidate, shown: list[int]) -> list[int]:
        """Put in rows that the best candidate gets wrong, each in place of a demo of its kind."""
        pool = [row for row in self._demos if row not in best.shown]
        self._evaluator.run([(best, pool[: self._state.race.batch_size])])
        failures = [row for row in pool if row in best.results and best.results[row].score < 1]
        rows = list(shown)
        for row in self._rng.sample(failures, min(len(failures), max(1, self._size // 4))):
            if len(rows) < self._size:
                rows.append(row)
            else:
                alike = [index for index, old in enumerate(rows) if self._kind(old) == self._kind(row)]
                rows[self._rng.choice(alike or range(len(rows)))] = row
        return rows

    def _halved(self, best: Candidate, shown: list[int]) -> list[int]:
        return shown[: len(shown) // 2]
