"""From the paired test to a verdict: a pass must also keep every guard, every label, and its lead over single rows."""

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import chain
from statistics import mode

import numpy as np

from holdgate.errors import UnavailableError
from holdgate.execute.runner import Side
from holdgate.gate.breakdown import breakdown
from holdgate.gate.costs import Costs
from holdgate.gate.guards import Guard
from holdgate.gate.labels import Labels
from holdgate.gate.pairing import Pairing
from holdgate.gate.rivals import Rivals
from holdgate.gate.two_ways import verdict_of
from holdgate.project.policy import GatePolicy
from holdgate.results.verdict import Verdict
from holdgate.stats.betting import Differences
from holdgate.stats.sequential import PairedTest

_ROUNDING = 1e-9


class Comparison:
    def __init__(self, pairing: Pairing, policy: GatePolicy, guards: Sequence[Guard]) -> None:
        self._pairing, self._policy, self._guards = pairing, policy, guards
        self._runner, self._candidate, self._control = pairing.runner, pairing.candidate, pairing.control
        self.differences: Differences = np.zeros(0)

    async def verdict(self, rivals: Rivals, last_proved: Side | None) -> Verdict:
        verdict = await verdict_of(self, self._policy, rivals)
        await self._check_refusals()
        is_a_gain = verdict.passed and verdict.margin is None
        if is_a_gain and last_proved and await self._beats(last_proved):
            verdict = replace(verdict, proved_over=last_proved.version.digest)
        verdict = replace(verdict, rows_used=len(self._candidate.marks))
        if verdict.verdict != "pass" and self._runner.secret:
            verdict = coarse(verdict, self._pairing.design.heaviest)
        return self._with_hint(verdict) if verdict.verdict == "hold" and not verdict.rules else verdict

    async def test(self, margin: float | None) -> PairedTest:
        return await self._pairing_within(margin).test(self._control)

    async def judged(self, test: PairedTest, rivals: Sequence[Side]) -> Verdict:
        self.differences = test.differences
        verdict = self._describe(test, self._control)
        return await self._check_the_pass(verdict, test, rivals) if verdict.passed else verdict

    async def costs(self, count: int) -> Costs:
        rows = list(chain.from_iterable(self._pairing.observations[:count]))
        await self._runner.mark_sides((self._candidate, self._control), rows)
        return Costs.on(rows, self._candidate, self._control)

    def _pairing_within(self, margin: float | None) -> Pairing:
        pairing = copy(self._pairing)
        pairing.design = replace(pairing.design, null=-margin if margin else 0.0)
        return pairing

    async def _check_the_pass(self, passed: Verdict, test: PairedTest, rivals: Sequence[Side]) -> Verdict:
        pairing, policy = self._pairing_within(passed.margin), self._policy

        for guard in self._guards:
            await self._runner.mark(self._candidate, guard.rows)
            if not guard.holds(self._candidate.marks_on(guard.rows)):
                return broken(passed, guard.name, f"breaks the guard `{guard.name}`: {guard.breach}")
        passed = replace(passed, gain_over_rows=await self._gain_over_rows(test))
        if passed.gain_over_rows is not None and passed.gain_over_rows < test.design.null - _ROUNDING:
            return broken(passed, "rows", "only with each group of rows counted once: over single rows it is worse")
        for side in (self._control, *rivals):
            if lost := await Labels(pairing, side).lost(policy.alpha, policy.waive_labels):
                return broken(
                    passed,
                    "labels",
                    f"it finds under half as many as {side.name} of the label {'; '.join(lost)}. "
                    "To accept that, list the label under `gate.waive_labels`",
                )
        if policy.min_gain is not None and not (passed.margin and policy.passes_cheaper):
            # On all rows, since the gain at an early pass is biased upwards.
            gain = float((await pairing.differences(self._control, pairing.observations)).mean())
            if gain < policy.min_gain - _ROUNDING:
                return short_of(passed, policy.min_gain, gain)
        for rival in rivals:
            if (against_rival := await pairing.test(rival)).decision != "pass":
                return self._describe(against_rival, rival)
        return replace(passed, slices=(passed.slices or {}) | Labels(pairing, self._control).figures())

    async def _gain_over_rows(self, test: PairedTest) -> float | None:
        """The test counts a large group once. So groups of an unusual size are all read, and weighed by rows."""
        observations = self._pairing.observations
        if len(observations) == len(self._runner.rows):
            return None
        sizes = np.array([len(members) for members in observations])
        is_usual = sizes == mode(sizes.tolist())
        unusual = await self._pairing.differences(self._control, [observations[i] for i in np.flatnonzero(~is_usual)])
        sample = test.differences[is_usual[: len(test.differences)]]
        usual = sample.mean() if len(sample) else 0
        return float((unusual @ sizes[~is_usual] + usual * sizes[is_usual].sum()) / sum(self._pairing.weights))

    async def _beats(self, earlier: Side) -> bool:
        if earlier.version.behaviour == self._control.version.behaviour:
            return True
        with suppress(UnavailableError):  # the pass stands without it
            return (await self._pairing.test(earlier)).decision == "pass"
        return False

    async def _check_refusals(self) -> None:
        """Rows refused on both sides say nothing of either. A few among the first are checked against the rest."""
        sides = self._candidate, self._control

        def refused() -> int:
            return sum(all(side.was_refused(index) for side in sides) for index in self._control.blank_rows)

        limit, total = self._policy.max_refused, len(self._runner.rows)
        if limit * len(self._control.marks) < refused() <= limit * total:
            await self._pairing.differences(self._control, self._pairing.observations)
        if refused() > limit * total:
            for side in sides:
                self._runner.lines[side].forget_blanks()
            raise UnavailableError(
                f"The provider refused more than {limit:.0%} of the rows for both prompts. If its settings are at "
                "fault, `holdgate doctor` shows how"
            )

    def _describe(self, test: PairedTest, against: Side) -> Verdict:
        assert test.decision
        seen = self._pairing.observations[: len(test.differences)]
        rows, sides = list(chain.from_iterable(seen)), {"candidate": self._candidate, "control": against}
        margin = -test.design.null or None
        reason = reason_for(test.decision, against.name, margin)
        if all(mark.failure for side in sides.values() for mark in side.marks_on(rows)):
            reason += " Neither prompt gave one usable reply, so first try `holdgate doctor`."
        mean_of, (low, high) = self._pairing.mean_of, test.interval()
        delta = mean_of(test.differences)
        verdict = Verdict(
            verdict=test.decision,
            reason=reason,
            margin=margin,
            delta=delta,
            interval=(min(low, delta), max(high, delta)),
            confidence=test.design.confidence,
            observations=len(seen),
            scores={name: mean_of(self._pairing.means(side, seen)) for name, side in sides.items()},
            path=[(look, mean_of(test.differences[:look])) for look in test.design.looks if look <= len(seen)],
            **breakdown(sides, self._runner.rows, rows, self._policy, secret=self._runner.secret),
        )
        if test.decision == "pass" or self._runner.secret:  # a pass gets its labels later, and a non-pass shows none
            return verdict
        return replace(verdict, slices=(verdict.slices or {}) | Labels(self._pairing, against).figures())

    def _with_hint(self, hold: Verdict) -> Verdict:
        """Made from the figures that the verdict shows anyway, so it gives nothing more away."""
        design = self._pairing_within(hold.margin).design
        smallest = design.null + ((design.detectable_gain or 1) - design.null) / 2
        gain = max(hold.delta or 0, smallest)
        more = max(design.observations_for(gain) - design.total, design.total // 2)
        more_rows = _round_up(more * len(self._runner.rows) / design.total)
        hint = f"If its true gain is about {100 * gain:+.0f} points, {more_rows:,} more rows would probably settle it."
        return replace(hold, reason=f"{hold.reason} {hint}", more_rows=more_rows)


def broken(passed: Verdict, rule: str, how: str) -> Verdict:
    return replace(passed, verdict="reject", reason=f"It passed the test, but {how}.", rules=[rule])


def short_of(passed: Verdict, min_gain: float, gain: float) -> Verdict:
    short = broken(passed, "min_gain", f"over all rows it gains less than `min_gain`, {_points(min_gain)}")
    return replace(short, verdict="hold", delta=gain)


def coarse(verdict: Verdict, heaviest: float = 1.0) -> Verdict:
    """Rounded to two or three times the figures' own noise, so that nobody can tune a candidate on a non-pass."""
    assert verdict.delta is not None and verdict.interval
    steps = next((each for each in (100, 50, 20, 10) if each <= 0.8 * math.sqrt(verdict.observations / heaviest)), 5)
    delta, (low, high) = round(verdict.delta * steps), verdict.interval
    # Around the rounded gain: ends that were rounded by themselves would tell where in its step the gain lies.
    reach = math.ceil(max(verdict.delta - low, high - verdict.delta) * steps + 0.5)
    return Verdict(
        verdict.verdict,
        verdict.reason,
        delta=delta / steps,
        interval=(max(-1, (delta - reach) / steps), min(1, (delta + reach) / steps)),
        confidence=verdict.confidence,
        rows_used=verdict.rows_used,
        observations=verdict.observations,
        rules=verdict.rules,
        goal=verdict.goal,
        margin=verdict.margin,
    )


def reason_for(decision: str, other: str, margin: float | None) -> str:
    if margin:
        return {
            "pass": f"The candidate is no worse than {other}, to within {_points(margin)}.",
            "hold": f"The candidate is not clearly within {_points(margin)} of {other}.",
            "reject": f"The candidate looks more than {_points(margin)} worse than {other}.",
        }[decision]
    return {
        "pass": f"The candidate is better than {other}.",
        "hold": f"The candidate is not clearly better than {other}.",
        "reject": f"The candidate looks worse than {other}.",
    }[decision]


def _points(share: float) -> str:
    return f"{100 * share:g} points"


def _round_up(count: float) -> int:
    """To one significant figure."""
    unit: int = 10 ** max(1, int(math.log10(max(count, 1))))
    return math.ceil(count / unit) * unit
