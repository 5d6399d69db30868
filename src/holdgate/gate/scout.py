"""Decides how far past the present look the gate's calls may start. It never bears on the verdict."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from statistics import fmean

import numpy as np

from holdgate.execute.ahead import Ahead, meanwhile
from holdgate.execute.runner import Runner, Side
from holdgate.gate.designs import Observations
from holdgate.stats.betting import Differences
from holdgate.stats.sequential import PairedTest

_BLIND_LEAD = 0.2  # of the observations up to a look, which is wasted if the test stops there
_GUESSING = 0.0002  # seconds for an observation. A look that ends sooner than a guess would needs none


class Scout:
    """Goes on to the next look once the replies so far say that the test will not stop at this one.

    Where it cannot guess their scores, it runs a little past each look instead.
    """

    def __init__(
        self,
        runner: Runner,
        sides: tuple[Side, Side],
        observations: Observations,
        weights: Sequence[float],
        decide: Callable[[Differences], PairedTest],
    ) -> None:
        self._ahead, self._sides, self._observations = Ahead(runner, sides), sides, observations
        self._weights, self._decide = weights, decide
        self._line, self._is_past = runner.lines[sides[0]], defaultdict[int, asyncio.Event](asyncio.Event)

    def goes_past(self, look: int) -> None:
        self._is_past[look].set()

    async def run(self, looks: Sequence[int]) -> None:
        sent = 0
        for look in looks[:-1]:
            reach = look if self._ahead.can_guess else look + int(_BLIND_LEAD * look)
            await self._ahead.send(chain.from_iterable(self._observations[sent:reach]))
            async with meanwhile(self._foresee(look, after=_GUESSING * (reach - sent))):
                await self._is_past[look].wait()
            sent = reach
        await self._ahead.send(chain.from_iterable(self._observations[sent:]))

    async def _foresee(self, look: int, after: float) -> None:
        await asyncio.sleep(after)
        while self._ahead.can_guess:
            freed = self._line.slot_freed()
            if not await self._might_stop(look):
                self.goes_past(look)
            await freed.wait()

    async def _might_stop(self, look: int) -> bool:
        """With the rows that are still out going unusually well, or unusually badly."""
        seen = self._observations[:look]
        new, old = [await self._ahead.guess(side, list(chain.from_iterable(seen))) for side in self._sides]
        by_row = {index: self._weights[index] * (new[index] - old[index]) for index in new.keys() & old.keys()}
        gains = [[by_row[index] for index in members if index in by_row] for members in seen]
        known, still_out = np.array([fmean(each or [0]) for each in gains]), np.array([not each for each in gains])
        swing = still_out & (still_out.cumsum() % 3 == 1)
        return any(self._decide(guess).decision for guess in (known + swing, known - swing))
