"""Proposes sets of training rows to show as demos."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, cycle, zip_longest

from holdgate.artifact.outputs import Values, as_text
from holdgate.artifact.version import PLAIN, Texts
from holdgate.compile.drafts import Draft
from holdgate.compile.standings import Standings
from holdgate.gate.checks import is_publishable

MOVE = "demos"
GOOD = 0.9  # a score at which a draft's own answer may be shown as a demo
LONGEST = 20_000  # characters. Every request repeats every demo, so longer ones cost too much or do not fit.
_TYPICAL_AMONG = 200


def _may_be_shown(demo: Values) -> bool:
    return sum(len(as_text(value)) for value in demo.values()) <= LONGEST and is_publishable(demo)


class DemoSearch:
    """A set of demos is a list of rows. Each row gives one demo to every text that it can."""

    def __init__(self, standings: Standings, train: Sequence[int], max_demos: int, rng: random.Random) -> None:
        self._standings, self._trials, self._rng = standings, standings.trials, rng
        self._train, self._size = train, max_demos
        self._demos = {row: demos for row in train if (demos := self._labelled(row))}
        self._ideas = chain([self._typical], cycle([self._corrected, self._drawn, self._corrected, self._halved]))

    def rows_of(self, texts: Texts) -> list[int]:
        """The training rows that some texts show."""
        found = (
            next((row for row, demos in reversed(self._demos.items()) if demos.get(name) == demo), None)
            for name, text in texts.items()
            for demo in text.demos
        )
        return list(dict.fromkeys(row for row in found if row is not None))

    def step(self) -> None:
        leader = self._standings.leader
        shown = self.rows_of(leader.texts)
        if self._trials.base.program or not self._demos:
            self._bootstrap(leader, keep=shown)
        rows = next(self._ideas)(leader, shown)
        texts = {
            name: replace(text, demos=[self._demos[row][name] for row in rows if name in self._demos[row]])
            for name, text in leader.texts.items()
        }
        draft = self._trials.draft(texts, leader, MOVE, leader.shown.difference(shown).union(rows))
        self._standings.settle(MOVE, 1, [{draft: 0.0}] if draft else [])

    def _labelled(self, index: int) -> dict[str, Values]:
        row, program = self._trials.rows[index], self._trials.base.program
        if not row.is_labelled or not _may_be_shown(row.demo):
            return {}
        if program is None:
            return {PLAIN: row.demo}
        return {
            name: {field: row.demo[field] for field in program.field_names(name) if field in row.demo}
            for name, sides in program.fields.items()
            if all(row.demo.keys() & set(side) for side in sides.values()) and "tools" not in sides["inputs"]
        }

    def _bootstrap(self, leader: Draft, keep: list[int]) -> None:
        """Labels say nothing of a program's inner steps, so those come from rows that it got right."""
        self._trials.run([(leader, self._train[: min(2 * self._size, self._trials.left // 3)])])
        for row in self._train:
            if row not in keep and (result := leader.results.get(row)) and result.score >= GOOD:
                steps = {name: step for name, step in result.steps.items() if "step" not in step}
                if steps and all(map(_may_be_shown, steps.values())):
                    self._demos[row] = steps

    def _kind(self, index: int) -> str:
        """A row's labels. Sets are balanced on those alone: too few empty fields would teach a model to invent."""
        expected, outputs = self._trials.rows[index].expected, self._trials.base.outputs.items()
        return json.dumps([expected[name] for name, output in outputs if output.type in ("enum", "boolean")])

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

    def _drawn(self, leader: Draft, shown: list[int]) -> list[int]:
        return self._deal([self._rng.sample(rows, len(rows)) for rows in self._by_kind()])

    def _typical(self, leader: Draft, shown: list[int]) -> list[int]:
        """For each kind, the rows that between them cover the words most particular to it."""
        kinds = self._by_kind()
        words = {row: set(self._trials.rows[row].text.split()) for rows in kinds for row in rows[:_TYPICAL_AMONG]}
        everywhere = Counter(chain.from_iterable(words.values()))
        queues = []
        for rows in kinds:
            remaining = rows[:_TYPICAL_AMONG]
            queue: list[int] = []
            here = Counter(chain.from_iterable(words[row] for row in remaining))
            worth = {word: (count - 1) * count * 1000 // everywhere[word] for word, count in here.items()}
            while remaining and len(queue) < self._size:
                best = max(remaining, key=lambda row: sum(map(worth.__getitem__, words[row])) / (20 + len(words[row])))
                worth |= {word: worth[word] // 4 for word in words[best]}
                remaining.remove(best)
                queue.append(best)
            queues.append(queue + remaining)
        return self._deal(queues)

    def _corrected(self, leader: Draft, shown: list[int]) -> list[int]:
        """Put in rows that the leader gets wrong, each in place of a demo of its kind."""
        pool = [row for row in self._demos if row not in leader.shown]
        self._trials.run([(leader, pool[: self._standings.track.first_leg])])
        failures = [row for row in pool if row in leader.results and leader.results[row].score < 1]
        rows = list(shown)
        for row in self._rng.sample(failures, min(len(failures), max(1, self._size // 4))):
            if len(rows) < self._size:
                rows.append(row)
            else:
                alike = [index for index, old in enumerate(rows) if self._kind(old) == self._kind(row)]
                rows[self._rng.choice(alike or range(len(rows)))] = row
        return rows

    def _halved(self, leader: Draft, shown: list[int]) -> list[int]:
        return shown[: len(shown) // 2]
