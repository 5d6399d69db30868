"""Feeds the paired test one look at a time, and accepts no decision that the provider may have made."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, islice
from statistics import fmean

import numpy as np

from holdgate import files
from holdgate.execute.ahead import meanwhile
from holdgate.execute.runner import Runner, Side
from holdgate.gate.designs import Observations
from holdgate.gate.scout import Scout
from holdgate.models.reply import ProviderError
from holdgate.stats.betting import Differences
from holdgate.stats.design import Design
from holdgate.stats.sequential import PairedTest, decide, rests_on

_SPOT_CHECKS = 6
_DRIFT = 1 / 3  # the share of a gain that may be down to the control's older replies


class Pairing:
    def __init__(
        self,
        runner: Runner,
        candidate: Side,
        control: Side,
        families: Observations,
        design: Design,
        weights: Sequence[float],
    ) -> None:
        self.weights = weights  # by row
        self.runner, self.candidate, self.control, self.design = runner, candidate, control, design
        # The control sets the order: a candidate cannot choose it, and each attempt can reuse its replies.
        self._seed = control.version.behaviour
        self.observations = sorted(families, key=self._place)

    def _place(self, members: Sequence[int]) -> str:
        return files.digest(f"{self._seed}{min(self.runner.rows[index].fingerprint for index in members)}".encode())

    async def test(self, against: Side) -> PairedTest:
        test = await self._read_until_decided(against)
        if test.decision == "pass" and await self._has_improved_since(against, test):
            return await self._read_until_decided(against)
        return test

    async def differences(self, against: Side, observations: Observations) -> Differences:
        await self.runner.mark_sides((self.candidate, against), list(chain.from_iterable(observations)))
        return self.means(self.candidate, observations) - self.means(against, observations)

    async def _read_until_decided(self, against: Side) -> PairedTest:
        scout = Scout(self.runner, (self.candidate, against), self.observations, self.weights, self._decide)
        async with meanwhile(scout.run(self.design.looks)):
            return await self._take_looks(against, scout)

    async def _take_looks(self, against: Side, scout: Scout) -> PairedTest:
        differences = np.zeros(0)
        test = self._decide(differences)
        for look in self.design.looks:
            new = await self.differences(against, self.observations[len(differences) : look])
            differences = np.concatenate([differences, new])
            if any(self.runner.lines[side].has_had_blanks for side in (self.candidate, against)):
                differences = await self.differences(against, self.observations[:look])  # a burst may be mended by now
                test = self._decide(differences)
            if test.read(differences) and not self._rests_on_blanks(test, against, look):
                return test
            scout.goes_past(look)
        for side in (self.candidate, against):
            if side.blank_rows and not self.runner.lines[side].has_answers:
                self.runner.lines[side].forget_blanks()
                raise ProviderError(f"Every reply to {side.name} was empty or refused")
        if test.decision == "pass":  # so that no stretch of the run carries it alone
            return decide(replace(self.design, stop_early=False), differences, self._rng())
        return test

    def _rests_on_blanks(self, test: PairedTest, against: Side, look: int) -> bool:
        """Whether it would end otherwise had the loser's blanks been right. More rows then show whose they are."""
        has_passed, seen = test.decision == "pass", self.observations[:look]
        loser, winner = (against, self.candidate) if has_passed else (self.candidate, against)
        excused = loser.blank_rows - winner.blank_rows
        if not excused:
            return False
        lead = self.means(winner, seen) - self.means(loser, seen, excused)
        return rests_on(test, lead if has_passed else -lead, self._rng())

    async def _has_improved_since(self, against: Side, test: PairedTest) -> bool:
        """A model can change under the same name, and would make any candidate look better than stored replies.

        So a few rows that those lost are asked again. If many come out better, all are, and then stand in their place.
        """
        line, seen = self.runner.lines[against], self.observations[: len(test.differences)]
        if not self.runner.secret or line.reused <= self.runner.lines[self.candidate].reused:
            return False
        # Within a margin a tie is enough, so there a row that both got wrong can carry the pass too.
        is_lost = (
            self.means(against, seen) < self.means(against, seen, against.marks)
            if self.design.null
            else test.differences > 0
        )
        lost = (members[0] for members, was_lost in zip(seen, is_lost, strict=True) if was_lost)
        stored = {index: against.marks[index] for index in islice(lost, _SPOT_CHECKS)}
        checked = [[index] for index in stored]
        before, all_before, line.reuse = self.means(against, checked), self.means(against, seen), False
        await self.runner.mark_again(against, list(stored))
        if np.count_nonzero(self.means(against, checked) > before) < _SPOT_CHECKS / 2:
            line.reuse = True
            for index, marks in stored.items():  # rows that were picked for having lost are no fair sample
                against.record(index, marks)
            return False
        await self.runner.mark_again(against, list(against.marks))
        drift = (self.means(against, seen) - all_before).mean()
        return bool(drift > _DRIFT * (test.differences.mean() - self.design.null))

    def _decide(self, differences: Differences) -> PairedTest:
        return decide(self.design, differences, self._rng())

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(int(self._seed, 16))

    def means(self, side: Side, observations: Observations, excused: Collection[int] = ()) -> Differences:
        """Each observation's mean of score times weight. A row that is `excused` counts as right."""

        def weighed(index: int) -> list[float]:
            return [self.weights[index] * (1 if index in excused else mark.score.value) for mark in side.marks[index]]

        return np.array([fmean([each for index in members for each in weighed(index)]) for members in observations])

    def mean_of(self, values: Differences) -> float:
        """For the first observations, whose weights need not have a mean of 1."""
        weights = (fmean(self.weights[index] for index in members) for members in self.observations[: len(values)])
        return float(values.sum() / sum(weights))
