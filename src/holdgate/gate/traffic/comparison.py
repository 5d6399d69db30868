"""From the test on traffic to a verdict: a pass must also hold against earlier versions, and keep every label."""

import math
from collections.abc import Sequence
from dataclasses import replace

from holdgate.errors import UnavailableError
from holdgate.execute.runner import Side
from holdgate.gate.breakdown import usage_of
from holdgate.gate.comparison import broken, coarse, reason_for, short_of
from holdgate.gate.costs import Costs
from holdgate.gate.rivals import Rivals
from holdgate.gate.traffic.common import gain_over_requests
from holdgate.gate.traffic.evidence import Evidence
from holdgate.gate.traffic.fading import faded
from holdgate.gate.two_ways import verdict_of
from holdgate.project.policy import GatePolicy
from holdgate.results.verdict import Verdict
from holdgate.stats.sequential import PairedTest

OUT_OF_LABELS = "max_labels"  # the rule of a hold that more labels might have settled
_ROUNDING = 1e-9


class TrafficComparison:
    def __init__(self, evidence: Evidence, control: Side, policy: GatePolicy) -> None:
        self._evidence, self._candidate, self._control, self._policy = evidence, evidence.candidate, control, policy

    async def verdict(self, rivals: Rivals) -> Verdict:
        """Raises LabelsWanted."""
        return await verdict_of(self, self._policy, rivals)

    async def test(self, margin: float | None) -> PairedTest:
        return await self._evidence.test(self._control, margin)

    async def costs(self, count: int) -> Costs:
        rows = await self._evidence.read(min(count, self._evidence.sample.total))
        return Costs.on(rows, self._candidate, self._control)

    async def judged(self, test: PairedTest, rivals: Sequence[Side]) -> Verdict:
        evidence, policy, margin = self._evidence, self._policy, -test.design.null or None
        verdict = self._describe(test, self._control, margin)
        if verdict.passed and evidence.sample.common:
            verdict = await self._over_requests(verdict, test)
        if not verdict.passed:
            return verdict
        for rival in rivals:
            if (against_rival := await evidence.test(rival, margin)).decision != "pass":
                return self._describe(against_rival, rival, margin)
        if policy.min_gain is not None and not (margin and policy.passes_cheaper):
            verdict = await self._with_min_gain(verdict, policy.min_gain)
        for side in (self._control, *rivals) if verdict.passed else ():
            if lost := await faded(evidence, side, policy.alpha, policy.waive_labels):
                how = f"it has all but stopped giving the label {'; '.join(lost)}, which {side.name} gives"
                return broken(verdict, "labels", f"{how}. To accept that, list the label under `gate.waive_labels`")
        return verdict

    async def _over_requests(self, passed: Verdict, test: PairedTest) -> Verdict:
        found, least = await gain_over_requests(self._evidence, self._control, test), test.design.null - _ROUNDING
        if found.gain + found.doubt < least:
            return broken(passed, "rows", "only with each request counted once: over all of the traffic it is worse")
        if found.gain - found.doubt < least:
            short = broken(passed, OUT_OF_LABELS, "`--max-labels` leaves too few labels for the commonest requests")
            return replace(short, verdict="hold")
        return passed if found.doubt else replace(passed, gain_over_rows=found.gain)

    async def _with_min_gain(self, passed: Verdict, least: float) -> Verdict:
        """The gain at an early pass is biased upwards. So unless its whole interval is enough, all rows are read."""
        evidence = self._evidence
        if passed.interval and passed.interval[0] >= least:
            return passed
        differences = await evidence.differences(self._control, evidence.sample.total)
        gain = float(differences.mean())
        if len(differences) < evidence.sample.total:
            short = broken(passed, OUT_OF_LABELS, "`--max-labels` leaves too few labels to show `min_gain`")
            return replace(short, verdict="hold")
        return short_of(passed, least, gain) if gain < least - _ROUNDING else passed

    def _describe(self, test: PairedTest, against: Side, margin: float | None) -> Verdict:
        assert test.decision
        evidence, seen = self._evidence, len(test.differences)
        verdict = Verdict(
            verdict=test.decision,
            reason=reason_for(test.decision, against.name, margin),
            margin=margin,
            delta=max(-1.0, min(1.0, float(test.differences.mean()))),
            interval=test.interval(),
            confidence=test.design.confidence,
            observations=seen,
            path=[(look, float(test.differences[:look].mean())) for look in test.design.looks if look <= seen],
            **usage_of({"candidate": self._candidate, "control": against}, range(seen * evidence.sample.block)),
        )
        if test in evidence.unlabelled_passes and test.differences.any():
            return replace(verdict, reason=f"{verdict.reason} Each row on which they differ counted as a loss.")
        if test.decision != "pass" and evidence.has_met_copies:
            verdict = replace(verdict, reason=f"{verdict.reason} Its wins on near-copies of a request count once.")
        if test.decision == "hold" and evidence.is_out_of_labels:
            return replace(verdict, reason=f"{verdict.reason} It stopped at `--max-labels`.", rules=[OUT_OF_LABELS])
        return verdict

    def check_refusals(self) -> None:
        """Rows refused on both sides say nothing of either, and would pass for agreement."""
        rows, sides = self._evidence.rows_read, (self._candidate, self._control)
        refused = sum(all(side.marks[index][0].failure == "refused" for side in sides) for index in rows)
        allowed = self._policy.max_refused * len(rows)
        if refused > allowed + 3 * math.sqrt(allowed):  # the first rows may hold more than their share
            raise UnavailableError(
                f"The provider refused more than {self._policy.max_refused:.0%} of the rows for both prompts. If its "
                "settings are at fault, `holdgate doctor` shows how"
            )


def shown(verdict: Verdict, heaviest: float = 1.0) -> Verdict:
    """As much as may be told of it."""
    return verdict if verdict.passed or verdict.delta is None else coarse(verdict, heaviest)
