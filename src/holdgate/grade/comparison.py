"""Feeds the paired test one look at a time, then holds a pass to the guards."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean

import numpy as np

from holdgate.errors import UnavailableError
from holdgate.gate.betting import Differences
from holdgate.gate.design import Design
from holdgate.gate.sequential import PairedTest
from holdgate.gate.verdict import Verdict
from holdgate.grade.breakdown import breakdown
from holdgate.grade.guards import Guard
from holdgate.grade.observations import observations_in
from holdgate.grade.runner import Runner, Side
from holdgate.project.policy import GatePolicy


class Comparison:
    def __init__(self, runner: Runner, candidate: Side, control: Side, design: Design, policy: GatePolicy) -> None:
        self._runner, self._candidate, self._control = runner, candidate, control
        self._design, self._policy = design, policy
        # The control sets the order: a candidate cannot choose it, and each attempt can reuse its replies.
        self._seed = control.version.behaviour
        self._observations = observations_in(runner.rows, self._seed)
        self.differences: Differences = np.zeros(0)

    async def verdict(self, guards: Sequence[Guard], rivals: Sequence[Side]) -> Verdict:
        """`rivals` are earlier versions that the candidate must also be no worse than."""
        test = await self._test(self._control)
        self.differences = test.differences
        verdict = self._describe(test, self._control)
        if verdict.verdict == "pass":
            verdict = await self._objection(verdict, guards, rivals) or verdict
        for side in (self._candidate, self._control, *rivals):
            await self._check_refusals(side)
        return replace(verdict, rows_used=len(self._candidate.marks))

    async def _test(self, against: Side) -> PairedTest:
        test = PairedTest(self._design, np.random.default_rng(int(self._seed, 16)))
        for look in self._design.looks:
            new = await self._differences(against, self._observations[len(test.differences) : look])
            if test.look(np.concatenate([test.differences, new])):
                break
        return test

    async def _differences(self, against: Side, observations: list[list[int]]) -> Differences:
        return await self._scores(self._candidate, observations) - await self._scores(against, observations)

    async def _scores(self, side: Side, observations: list[list[int]]) -> Differences:
        await self._runner.mark(side, chain.from_iterable(observations))
        return np.array(_means(side, observations))

    async def _objection(self, passed: Verdict, guards: Sequence[Guard], rivals: Sequence[Side]) -> Verdict | None:
        for guard in guards:
            await self._runner.mark(self._candidate, guard.rows)
            if not guard.holds(self._candidate.marks_on(guard.rows)):
                reason = f"It passed the test, but breaks the guard `{guard.name}`: {guard.breach}."
                return replace(passed, verdict="reject", reason=reason, rules=[guard.name])
        if (least := self._policy.min_gain) is not None:
            # On all rows, since the gain at an early pass is biased upwards.
            gain = float((await self._differences(self._control, self._observations)).mean())
            if gain < least - 1e-9:
                reason = f"It passed the test, but over all rows it gains less than `min_gain`, {_points(least)}."
                return replace(passed, verdict="hold", reason=reason, delta=gain, rules=["min_gain"])
        for rival in rivals:
            if (test := await self._test(rival)).decision != "pass":
                return self._describe(test, rival)
        return None

    async def _check_refusals(self, side: Side) -> None:
        """The share is of all rows, so a few refusals among the first are checked against the rest."""

        def refused() -> float:
            return sum(fmean(mark.failure == "refused" for mark in marks) for marks in side.marks.values())

        limit, total = self._policy.max_refused, len(self._runner.rows)
        if limit * len(side.marks) < refused() <= limit * total:
            await self._runner.mark(side, range(total))
        if refused() > limit * total:
            raise UnavailableError(
                f"The provider refused more than {limit:.0%} of the rows for {side.name}. If its settings are at "
                "fault, `holdgate doctor` shows how"
            )

    def _describe(self, test: PairedTest, against: Side) -> Verdict:
        assert test.decision
        seen = self._observations[: len(test.differences)]
        sides = {"candidate": self._candidate, "control": against}
        margin = self._policy.margin
        reasons = {
            "pass": f"The candidate is better than {against.name}.",
            "hold": f"The candidate is not clearly better than {against.name}.",
            "reject": f"The candidate looks worse than {against.name}.",
        }
        if margin:
            reasons = {
                "pass": f"The candidate is no worse than {against.name}, to within {_points(margin)}.",
                "hold": f"The candidate is not clearly within {_points(margin)} of {against.name}.",
                "reject": f"The candidate looks more than {_points(margin)} worse than {against.name}.",
            }
        reason, more_rows = reasons[test.decision], None
        if test.decision == "hold":
            gain, more = test.what_would_settle()
            more_rows = _round_up(more * len(self._runner.rows) / self._design.total)
            reason += f" If its true gain is about {_roughly(gain)}, {more_rows:,} more rows would probably settle it."
            if all(mark.failure for side in sides.values() for mark in side.marks_on(chain.from_iterable(seen))):
                reason += " Neither prompt gave one usable reply, so first try `holdgate doctor`."
        return Verdict(
            verdict=test.decision,
            reason=reason,
            delta=float(test.differences.mean()),
            interval=test.interval(),
            confidence=1 - 2 * self._design.level,
            observations=len(seen),
            more_rows=more_rows,
            scores={name: fmean(_means(side, seen)) for name, side in sides.items()},
            path=[(look, float(test.differences[:look].mean())) for look in self._design.looks if look <= len(seen)],
            **breakdown(sides, self._runner.rows, list(chain.from_iterable(seen)), self._policy),
        )


def _means(side: Side, observations: list[list[int]]) -> list[float]:
    return [fmean([mark.score.value for mark in side.marks_on(members)]) for members in observations]


def _points(share: float) -> str:
    return f"{100 * share:g} points"


def _roughly(gain: float) -> str:
    return f"{float(f'{100 * gain:.1g}'):+g} points"


def _round_up(count: float) -> int:
    """To one significant figure: an exact count would give away the exact gain."""
    unit: int = 10 ** max(1, int(math.log10(max(count, 1))))
    return math.ceil(count / unit) * unit
