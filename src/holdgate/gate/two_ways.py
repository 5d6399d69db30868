"""With a margin beside `goal: better`, a candidate passes by being better, or within the margin and cheaper.

A candidate that is worse by the margin is also no better. So if every pass must first refute the former, each test can
have the attempt's whole level, and both together still err no more often (Marcus, Peritz and Gabriel, "On closed
testing procedures with special reference to ordered analysis of variance", 1976).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from holdgate.execute.runner import Side
from holdgate.gate.costs import Costs
from holdgate.gate.rivals import Rivals
from holdgate.project.policy import GatePolicy
from holdgate.results.verdict import Verdict
from holdgate.stats.sequential import PairedTest

_ENOUGH_FOR_A_SAVING = 300  # observations; dear rows that are one in a hundred then show 19 times in 20


class Judging(Protocol):
    """A comparison with the served version, on held-out rows or on traffic."""

    async def test(self, margin: float | None) -> PairedTest:
        """Of a gain, or of a loss that is less than `margin`."""

    async def judged(self, test: PairedTest, rivals: Sequence[Side]) -> Verdict:
        """Its verdict, once a pass has been held to the guards, and to `rivals` as to the served version."""

    async def costs(self, count: int) -> Costs:
        """On the first so many observations, or on all if there are fewer."""


async def verdict_of(judging: Judging, policy: GatePolicy, rivals: Rivals) -> Verdict:
    if not policy.passes_cheaper:
        verdict = await judging.judged(await judging.test(policy.margin), rivals.sides)
    elif rivals.no_saving:
        verdict = await _only_as_better(judging, rivals.no_saving)
    else:
        verdict = await _either_way(judging, policy.margin, rivals.sides)
    mine, theirs = ((verdict.cost_a_row or {}).get(side) for side in ("candidate", "control"))
    if policy.margin is None or mine is None or theirs is None:
        return verdict
    return replace(verdict, saving_a_million=1e6 * (theirs - mine))


async def _either_way(judging: Judging, margin: float | None, rivals: Sequence[Side]) -> Verdict:
    within = await judging.test(margin)
    is_within = within.decision == "pass"
    if is_within and _seems_ahead(within):
        better = await judging.judged(await judging.test(None), [])
        if better.passed:
            return better
    costs = await (_settled_costs(judging, within) if is_within else judging.costs(len(within.differences)))
    if costs.shortfall is None:
        verdict = await judging.judged(within, rivals)
        reason = f"{verdict.reason} It costs {costs.share:.0%} as much." if verdict.passed else verdict.reason
        return replace(verdict, reason=reason, goal="cheaper", cost_a_row=costs.a_row)
    verdict = await _only_as_better(judging, costs.shortfall)
    return await judging.judged(within, []) if verdict.passed and not is_within else verdict


async def _only_as_better(judging: Judging, no_saving: str) -> Verdict:
    verdict = await judging.judged(await judging.test(None), [])
    if verdict.passed or verdict.rules:
        return verdict
    return replace(verdict, reason=f"{verdict.reason} It cannot pass as cheaper: {no_saving}.")


def _seems_ahead(test: PairedTest) -> bool:
    """By a standard error. Otherwise it is not worth more rows to learn whether a cheaper candidate is better too."""
    return bool(test.differences.sum() > math.sqrt(test.differences @ test.differences))


async def _settled_costs(judging: Judging, within: PairedTest) -> Costs:
    """On enough rows that a few dear ones are not missed, and on more while the saving is in doubt."""
    count = len(within.differences)
    while True:
        costs = await judging.costs(count)
        is_too_few = count < _ENOUGH_FOR_A_SAVING and costs.shortfall is None and not costs.is_capped
        if count >= within.design.total or not (is_too_few or costs.are_in_doubt):
            return costs
        count = _ENOUGH_FOR_A_SAVING if is_too_few else 2 * count
