"""Lends the slots that slow replies leave idle to the rows that come next.

It only fills the cache. The runner still marks its own rows in its own order, so no result depends on which reply came
first. What a program will ask is not known beforehand, and the embedded model has no slot to spare, so both go without.
"""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager, suppress

from holdgate.errors import HoldgateError, ParseError
from holdgate.execute.executors import OneCall
from holdgate.execute.runner import Runner, Side
from holdgate.models.cache import Request

_TURN = 200  # rows


class Ahead:
    def __init__(self, runner: Runner, sides: Sequence[Side]) -> None:
        self._runner = runner
        self._sides = {
            side: executor
            for side in sides
            if isinstance(executor := runner.executors[side], OneCall) and side.endpoint.concurrency > 1
        }
        self._scores: dict[tuple[Side, int], float] = {}
        # A judge costs money, and a team's own grader might crash on a row that would never have been read.
        self.can_guess = len(self._sides) == len(sides) and runner.grader.is_builtin and not runner.grader.judge

    async def send(self, indices: Iterable[int]) -> None:
        """Start these rows' calls as slots fall idle. It returns once there is a slot for more."""
        lines, samples = self._runner.lines, range(self._runner.samples)
        for index in indices:
            for side in (each for each in self._sides if index not in each.asked):
                await asyncio.sleep(0)  # a cached row takes no slot, and a run of those must not hold up the runner
                await lines[side].idle_slot()
                if index not in side.asked:
                    side.asked.add(index)
                    lines[side].send_ahead(self._request(side, index), samples)
        for side in self._sides:
            await lines[side].idle_slot()

    async def guess(self, side: Side, indices: Sequence[int]) -> dict[int, float]:
        """Scores for the rows whose first reply has come. They may steer what is sent, and nothing else."""
        runner, answers = self._runner, {}
        for index in indices:
            if index in side.marks:
                self._scores[side, index] = side.marks[index][0].score.value
            elif (side, index) not in self._scores and (reply := runner.lines[side].peek(self._request(side, index))):
                try:
                    answers[index] = runner.rows[index].answered(reply.parsed_by(side.version))
                except ParseError:
                    self._scores[side, index] = 0.0
        scores = await runner.grader.score(list(answers.values()), secret=runner.secret)
        self._scores |= {(side, index): score.value for index, score in zip(answers, scores, strict=True)}
        return {index: self._scores[side, index] for index in indices if (side, index) in self._scores}

    def _request(self, side: Side, index: int) -> Request:
        return self._sides[side].request_for(self._runner.rows[index].to_send())


@asynccontextmanager
async def meanwhile(sending: Coroutine[object, object, None]) -> AsyncIterator[None]:
    task = asyncio.create_task(sending)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
    if not task.cancelled():
        with suppress(HoldgateError):  # the runner meets the same fault, if it comes to that row
            task.result()


async def mark_in_turns(runner: Runner, sides: Sequence[Side], indices: Sequence[int]) -> None:
    """Mark all these rows on every side, in turns, so that all sides meet the provider in the same state."""
    async with meanwhile(Ahead(runner, sides).send(indices)):
        for start in range(0, len(indices), _TURN):
            await runner.mark_sides(sides, indices[start : start + _TURN])
