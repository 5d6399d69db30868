"""Where prompts on any model are measured against the served version: on the same rows, and within one budget."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

import numpy as np

from holdgate.artifact.version import Texts
from holdgate.cheaper.odds import Odds
from holdgate.cheaper.purse import OutOfCallsError, Purse
from holdgate.execute.runner import Runner, Side
from holdgate.gate.costs import Costs
from holdgate.project.policy import MOST_OF_THE_COST
from holdgate.results.cheaper import Offer
from holdgate.stats.betting import Differences

FIRST_LOOK = 16  # rows
LIKELY, SURE = 0.5, 0.8  # chances of a pass
_CERTAIN = 0.97
_CLEARLY, _PROBABLY = 1.5, 0.5  # standard errors


class Bench:
    """The runner's first rows judge the prompts, and no compile sees them. The rest are training rows.

    There is one of those for each of `weights`, which say how much a difference on the row counts.
    """

    def __init__(self, runner: Runner, served: Side, purse: Purse, odds: Odds, weights: Sequence[float]) -> None:
        self.served, self.purse, self.odds, self.rows = served, purse, odds, runner.rows
        self._executors, self._lines = dict(runner.executors), dict(runner.lines)
        self._runner = replace(runner, executors=self._executors, lines=self._lines)
        self._variants: dict[tuple[str, str], Side] = {}
        self._weights, self.trial_rows = np.array(weights), len(weights)
        self.calls_a_row = served.version.calls_a_row + bool(runner.grader.judge)
        # A tenth of the budget for each side that gets far.
        self.usual_rows = min(self.trial_rows, max(2 * FIRST_LOOK, purse.max_calls // (10 * self.calls_a_row)))
        self.tried: dict[Side, int] = {}  # how many rows have judged each

    @property
    def calls_to_assess(self) -> int:
        """One more prompt, with what the served version has yet to answer."""
        return (self.usual_rows + max(0, self.usual_rows - max(self.tried.values(), default=0))) * self.calls_a_row

    def variant(self, side: Side, texts: Texts) -> Side:
        """The same model with other texts."""
        version = side.version.with_texts(texts)
        if version.digest == side.version.digest:
            return side
        if (key := (side.name, version.digest)) not in self._variants:
            self._variants[key] = new = Side(side.name, version, side.endpoint)
            self._executors[new], self._lines[new] = self._executors[side], self._lines[side]
        return self._variants[key]

    async def scores(self, side: Side, rows: Sequence[int]) -> Differences:
        if new := [row for row in rows if row not in side.marks]:
            self.purse.charge(len(new) * self.calls_a_row)
            async with self.purse.in_time():
                await self._runner.mark(side, new)
        return np.array([side.marks[row][0].score.value for row in rows])

    async def assess(self, side: Side, most: int | None = None) -> None:
        """Reads rows until it is clear whether this would pass, or the calls run out."""
        most = min(most or self.usual_rows, self.trial_rows)
        with suppress(OutOfCallsError):
            while (read := self.tried.get(side, 0)) < most and not (read and self._is_clear(side)):
                count = min(most, read + max(FIRST_LOOK, read // 2))
                for each in (self.served, side):
                    await self.scores(each, range(count))
                self.tried[side] = count

    def _is_clear(self, side: Side) -> bool:
        chance, is_early = self.chance(side), self.tried[side] < 3 * FIRST_LOOK
        is_out = self.shortfall(side, _CLEARLY if is_early else _PROBABLY) > 0
        return is_out or chance >= _CERTAIN

    def lead(self, side: Side, over: Side) -> float:
        """On the rows that both have answered."""
        count = min(self.tried[side], self.tried[over])
        return float((self._weighed(side)[:count] - self._weighed(over)[:count]).mean())

    def differences(self, side: Side) -> Differences:
        rows = range(self.tried[side])
        return np.array([side.marks[row][0].score.value - self.served.marks[row][0].score.value for row in rows])

    def _weighed(self, side: Side) -> Differences:
        return np.asarray(self._weights[: self.tried[side]] * self.differences(side))

    def chance(self, side: Side) -> float:
        return self.odds.chance(self._weighed(side))

    def shortfall(self, side: Side, errors: float = 0) -> float:
        return self.odds.shortfall(self._weighed(side), errors)

    def costs(self, side: Side) -> Costs:
        return Costs.on(range(self.tried[side]), side, self.served)

    def is_cheaper(self, side: Side) -> bool:
        return self.costs(side).shortfall is None

    def is_good(self, side: Side) -> bool:
        """Whether there is no call for a better prompt: it will pass, or it has lost none of many rows."""
        if side not in self.tried:
            return False
        is_unbeaten = self.tried[side] >= self.usual_rows and self.differences(side).min() >= 0
        return bool(is_unbeaten) or self.chance(side) >= SURE

    @property
    def share_to_beat(self) -> float:
        """Of the served version's cost."""
        good = (side for side in self.tried if self.is_good(side) and self.is_cheaper(side))
        return min([MOST_OF_THE_COST, *(self.costs(side).share for side in good)])

    def choice(self, errors: float = 0) -> Side | None:
        """The cheapest that is likely to pass, or else the likeliest within the margin, give or take `errors`."""
        sides = sorted(filter(self.is_cheaper, self.tried), key=lambda side: self.costs(side).share)
        likely = next((side for side in sides if self.chance(side) >= LIKELY), None)
        within = (side for side in sides if self.shortfall(side, errors) < 0)
        return likely or max(within, key=lambda side: self.is_good(side) or self.chance(side), default=None)

    def offer(self, side: Side, *, is_chosen: bool) -> Offer:
        marks, costs = side.marks_on(range(self.tried[side])), self.costs(side)
        return Offer(
            model=side.name,
            score=fmean(mark.score.value for mark in marks),
            cost=fmean(costs.candidate),
            gain=float(self.differences(side).mean()),
            share=costs.share,
            tokens=fmean(mark.reply.input_tokens + mark.reply.output_tokens for mark in marks),
            rows=self.tried[side],
            chance=self.chance(side) if self.is_cheaper(side) else 0.0,
            is_chosen=is_chosen,
        )
