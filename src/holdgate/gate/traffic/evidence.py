"""Feeds the paired test from traffic, and stops for people where it needs them.

Every run takes the test again from its first row, on the answers and labels that are kept. So when the gate is run, and
in what order labels come, changes nothing.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from holdgate import files
from holdgate.artifact.outputs import Values
from holdgate.execute.runner import Runner, Side
from holdgate.gate.designs import design_for
from holdgate.gate.traffic.answers import Sameness, Unlabelled, answer
from holdgate.gate.traffic.copies import look_alikes, repeated_wins
from holdgate.gate.traffic.sample import Sample
from holdgate.labels.weights import Weighing
from holdgate.project.layout import TaskConfig
from holdgate.results.labels import SKIP, Given, QueuedRow
from holdgate.stats import assisted
from holdgate.stats.betting import Differences
from holdgate.stats.bursts import Flags, bursts
from holdgate.stats.design import Design, Kind
from holdgate.stats.sequential import PairedTest, decide, rests_on

_FEW = 20  # labels that are worth a round trip
_AHEAD = 400  # observations that may be run to find so many
_UNLABELLED = 0.2  # of the level, for the try at a cheaper pass that asks nobody


class LabelsWanted(Exception):
    def __init__(self, rows: list[QueuedRow]) -> None:
        self.rows = rows


class Evidence:
    """`sides` begins with the candidate. All answer a row in the same run, so none has older replies than another."""

    def __init__(
        self,
        task: TaskConfig,
        runner: Runner,
        sides: Sequence[Side],
        sample: Sample,
        attempt: int,
        *,
        weighing: Weighing,
        given: Mapping[str, Given],
        asked: Collection[str],
        max_labels: int | None,
    ) -> None:
        self._task, self._sides, self.candidate, self.sample = task, sides, sides[0], sample
        self._given, self._asked, self._max_labels, grader = given, asked, max_labels, runner.grader
        judge = grader.judge if sample.block > 1 else None
        self._grader, self.runner = grader, replace(runner, grader=Unlabelled(**vars(replace(grader, judge=judge))))
        self._is_same = Sameness(task, grader.is_builtin and not sample.by_votes)
        self._needs_people = sample.by_votes or task.policy.needs_references
        self._scores: dict[tuple[int, str], float] = {}  # by row and answer
        self._weighing, heaviest = weighing, weighing.heaviest * assisted.reach(sample.block)
        design = design_for(task.policy, [], [], attempt, is_builtin=grader.is_builtin)
        kind: Kind = "graded" if judge or task.policy.weights else "binary" if sample.by_votes else design.kind
        self.design = replace(design, total=sample.total, kind=kind, heaviest=heaviest)
        self.heaviest = weighing.heaviest  # the most that one row can win or lose
        self.rows_tested = 0  # from the first
        self.rows_read: set[int] = set()  # those, and the common ones
        self._alike: list[list[int]] | None = None  # sought only once there is a pass
        self.is_out_of_labels = self.has_met_copies = False
        self.unlabelled_passes: list[PairedTest] = []

    async def test(self, against: Side, margin: float | None) -> PairedTest:
        """Raises LabelsWanted."""
        design = replace(self.design, null=-margin if margin else 0.0)
        if margin and self._task.policy.gate.passes_cheaper and self._needs_people:
            if passed := await self._without_labels(against, replace(design, level=_UNLABELLED * design.level)):
                return passed
            design = replace(design, level=(1 - _UNLABELLED) * design.level)
        test = await self._read_until_decided(against, design)
        if test.decision == "pass" and self._alike is None:
            self._alike = look_alikes(self.runner.rows[: self.sample.total * self.sample.block : self.sample.block])
            if self._alike:
                return await self._read_until_decided(against, design)
        return test

    async def _read_until_decided(self, against: Side, design: Design) -> PairedTest:
        for look in design.looks:
            differences = await self.differences(against, look)
            test = decide(design, differences, self._rng())
            is_last = len(differences) < look
            if is_last:
                # A limit that was set later may have been chosen by how the labels looked.
                test.end(differences, was_planned=self._max_labels == self.sample.max_labels)
            if test.decision and not self._rests_on_blanks(test, against, differences, is_last=is_last):
                return test
            if is_last:
                break
        return self._as_one_look(design, differences) if test.decision == "pass" else test

    async def _without_labels(self, against: Side, design: Design) -> PairedTest | None:
        """A pass, if the two agree so closely that every row on which they differ may as well be a loss."""
        for look in design.looks:
            await self.read(look)
            losses = np.zeros(look)
            losses[[index // self.sample.block for index in self._differing(against, look)]] = -self.heaviest
            if (test := decide(design, losses, self._rng())).decision == "pass":
                self.unlabelled_passes.append(test)
                return test
            if test.decision or losses.sum() + 1 < design.null * look:
                break
        return None

    async def read(self, count: int) -> range:
        """Has every side answer the rows of the first observations."""
        rows = range(count * self.sample.block)
        await self.read_rows(rows)
        self.rows_tested = max(self.rows_tested, len(rows))
        return rows

    async def read_rows(self, rows: Sequence[int]) -> None:
        await answer(self.runner, self._sides, rows)
        self.rows_read.update(rows)

    async def differences(self, against: Side, count: int) -> Differences:
        """Of the first observations, or as many as `max_labels` allows. Raises LabelsWanted."""
        wanted, affordable = await self._wanted(against, count)
        if wanted:
            if questions := await self._with_more(wanted, against, count):
                raise LabelsWanted(questions)
            return await self.differences(against, count)  # they differed by a burst of blanks, which has been mended
        self.is_out_of_labels |= affordable < count
        block, differences = self.sample.block, np.zeros(affordable)
        differing = self._differing(against, affordable)
        differences[[index // block for index in differing]] = await self.leads(differing, against)
        differences[self._lost_to_a_burst(against, affordable)] -= self.heaviest
        differences = differences.clip(min=-self.heaviest)
        repeated = repeated_wins(self._alike or [], differences, lambda number: self.label_of(number * block, against))
        differences[repeated] = 0
        self.has_met_copies |= bool(repeated)
        judged = [self._judged(index, against) for index in range(affordable * block)]
        return assisted.corrected(differences, np.reshape(judged, (affordable, block)))

    async def leads(self, rows: Sequence[int], against: Side) -> list[float]:
        """The candidate's, on rows that lack no label."""
        if self.sample.by_votes:
            return [self._vote(index, against) for index in rows]
        return await self._graded(rows, against)

    def lacks_a_label(self, index: int, against: Side) -> bool:
        return self._needs_people and self.sample.id_of(index, against.version) not in self._given

    def ask_about(self, rows: Sequence[int], against: Side) -> None:
        """Raises LabelsWanted for the first few, unless `max_labels` allows none."""
        waiting = [index for index in rows if self.sample.id_of(index, against.version) in self._asked]
        allowed = _FEW if self._max_labels is None else min(_FEW, max(0, self._max_labels - len(self._asked)))
        if wanted := waiting or rows[:allowed]:
            raise LabelsWanted([self._question(index, against) for index in wanted])

    def label_of(self, index: int, against: Side) -> Values | None:
        given = self._given.get(self.sample.id_of(index, against.version))
        return given if isinstance(given, dict) else None

    async def _wanted(self, against: Side, count: int) -> tuple[list[int], int]:
        """The rows that lack a label among the first observations, and how many of those there are labels for."""
        await self.read(count)
        wanted, spent = list[int](), len(self._asked)
        for index in self._differing(against, count) if self._needs_people else ():
            identifier = self.sample.id_of(index, against.version)
            if identifier not in self._asked:
                if self._max_labels is not None and spent >= self._max_labels:
                    return wanted, index // self.sample.block
                spent += 1
            if identifier not in self._given:
                wanted.append(index)
        return wanted, count

    async def _with_more(self, wanted: list[int], against: Side, count: int) -> list[QueuedRow]:
        """Those of later looks too, which saves round trips. How many tells nothing of what the labels have shown."""
        goal = max(_FEW, len(self._given) // 2) if len(self._given) == len(self._asked) else 0
        later = [each for each in self.design.looks if count < each <= max(_AHEAD, 2 * count)]
        for look in later:
            if len(wanted) >= goal or len(self._asked) + len(wanted) == self._max_labels:
                break
            if self._max_labels is None:  # all that will surely be needed at once, as a slow reply holds up each look
                await self.read(max(look, self._enough_for(goal - len(wanted), against, later)))
            wanted, _ = await self._wanted(against, look)
        return [self._question(index, against) for index in wanted]

    def _enough_for(self, more: int, against: Side, looks: Sequence[int]) -> int:
        """The last of these looks by which so many `more` rows would not differ, even at a rather high rate."""
        count = self.rows_tested // self.sample.block
        differing = len(self._differing(against, count))
        reach = count + more * count / (differing + 1 + math.sqrt(differing))
        return max((look for look in looks if look <= reach), default=0)

    def _question(self, index: int, against: Side) -> QueuedRow:
        question = QueuedRow(self.sample.id_of(index, against.version), self.runner.rows[index].to_send())
        if not self.sample.by_votes:
            return question
        answers = [side.marks[index][0].output for side in (self.candidate, against)]
        return replace(question, answers=answers if self.sample.candidates_side(question.id) == "a" else answers[::-1])

    def _differing(self, against: Side, count: int) -> list[int]:
        return self.differing(range(0, count * self.sample.block, self.sample.block), against)

    def differing(self, rows: Iterable[int], against: Side) -> list[int]:
        mine, theirs = self.candidate.marks, against.marks
        return [i for i in rows if not self._is_same(mine[i][0].output, theirs[i][0].output)]

    def _vote(self, index: int, against: Side) -> int:
        vote = self._given[identifier := self.sample.id_of(index, against.version)]
        return 0 if vote == "tie" else 1 if vote == self.sample.candidates_side(identifier) else -1

    def _judged(self, index: int, against: Side) -> float:
        lead = self.candidate.marks[index][0].score.value - against.marks[index][0].score.value
        return float(np.sign(lead))

    async def _graded(self, rows: Sequence[int], against: Side) -> list[float]:
        """A skipped row is a loss. Left out, the hard rows that a candidate gets wrong would not count."""
        sides = self.candidate, against
        labelled = {
            index: replace(
                self.runner.rows[index], expected=self.label_of(index, against) or self.runner.rows[index].expected
            )
            for index in rows
            if self._given.get(self.sample.id_of(index, against.version)) != SKIP
        }
        outputs = {(i, repr(mark.output)): mark.output for i in labelled for side in sides for mark in side.marks[i]}
        new = {key: output for key, output in outputs.items() if output is not None and key not in self._scores}
        answers = [labelled[index].answered(output) for (index, _), output in new.items()]
        scores = await self._grader.score(answers, secret=True)
        self._scores |= {key: score.value for key, score in zip(new, scores, strict=True)}

        def difference(index: int) -> float:
            mine, theirs = (self._scores.get((index, repr(side.marks[index][0].output)), 0.0) for side in sides)
            return (mine - theirs) * self._weighing.of(labelled[index])

        return [difference(index) if index in labelled else -self.heaviest for index in rows]

    def _rests_on_blanks(self, test: PairedTest, against: Side, differences: Differences, *, is_last: bool) -> bool:
        """Whether it would end otherwise had the loser's blanks been right. More rows then show whose they are."""
        has_passed = test.decision == "pass"
        loser, winner = (against, self.candidate) if has_passed else (self.candidate, against)
        excused = self._blanks(loser, len(differences)) & ~self._blanks(winner, len(differences))
        if has_passed:
            excused &= ~self._lost_to_a_burst(against, len(differences))
        otherwise = differences - excused * (1 if has_passed else -1) * self.heaviest
        return bool(excused.any()) and (is_last or rests_on(test, otherwise, self._rng()))

    def _lost_to_a_burst(self, against: Side, count: int) -> Flags:
        """These count as if they had been right.

        Blanks that were spread over one run were kept as the prompt's. Only a later run can show that they were not.
        """
        return bursts(self._blanks(against, count), against.endpoint.concurrency) & ~self._blanks(self.candidate, count)

    def _blanks(self, side: Side, count: int) -> Flags:
        return np.array([side.marks[number * self.sample.block][0].reply.is_blank for number in range(count)], bool)

    def _as_one_look(self, design: Design, differences: Differences) -> PairedTest:
        """So that no stretch of the run carries a pass alone."""
        return decide(replace(design, total=len(differences), stop_early=False), differences, self._rng())

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(int(files.digest_of([self.sample.seed, "rounding"]), 16))
