"""Has a version answer rows exactly as it would in an app, and has the grader score the answers."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Version
from holdgate.data.rows import Row
from holdgate.execute.executors import Executor, Job, OneCall
from holdgate.execute.grader import Grader
from holdgate.models.endpoint import Endpoint
from holdgate.models.line import Line
from holdgate.models.reply import Reply
from holdgate.scorers.score import Score

_BLOCK = 2000  # rows at a time, so that memory does not grow with the set
_ENOUGH_SILENCE = 64  # rows; a prompt that answers one in ten would have answered by then
_ZERO = Score(0.0)


@dataclass(frozen=True, slots=True)
class Mark:
    score: Score
    output: Values | None
    reply: Reply
    failure: str | None  # why the reply scored zero without reaching the grader
    text: str = ""  # the answer as it was given; like `problem`, empty for secret rows
    problem: str = ""


@dataclass(eq=False)
class Side:
    """A version under test, and its marks so far by row index: one for each sample."""

    name: str
    version: Version
    endpoint: Endpoint
    marks: dict[int, list[Mark]] = field(default_factory=dict)
    asked: set[int] = field(default_factory=set)  # the rows whose calls have started
    blank_rows: set[int] = field(default_factory=set)  # those with an empty or refused reply

    def marks_on(self, indices: Iterable[int]) -> list[Mark]:
        return [mark for index in indices for mark in self.marks[index]]

    def was_refused(self, index: int) -> bool:
        return index in self.blank_rows and all(mark.failure == "refused" for mark in self.marks[index])

    def record(self, index: int, marks: list[Mark]) -> None:
        self.marks[index] = marks
        self.blank_rows.discard(index)
        if any(mark.reply.is_blank for mark in marks):
            self.blank_rows.add(index)


@dataclass(frozen=True)
class Runner:
    rows: Sequence[Row]
    executors: Mapping[Side, Executor]
    lines: Mapping[Side, Line]
    grader: Grader
    samples: int
    secret: bool

    async def mark(self, side: Side, indices: Iterable[int]) -> None:
        """Mark the rows that have no mark yet. Earlier blank marks may change, if they turn out to be a burst."""
        todo = [index for index in indices if index not in side.marks]
        for start in range(0, len(todo), _BLOCK):
            await self.mark_again(side, todo[start : start + _BLOCK])

    async def mark_sides(self, sides: Sequence[Side], indices: Sequence[int]) -> None:
        """One side after another, but programs at once, since their calls cannot be sent ahead.

        The first goes alone the first time: its replies tell which model answers today.
        """
        are_programs = not any(isinstance(self.executors[side], OneCall) for side in sides)
        if not (are_programs and sides[0].marks and all(side.endpoint.concurrency > 1 for side in sides)):
            for side in sides:
                await self.mark(side, indices)
            return
        for outcome in await asyncio.gather(*(self.mark(side, indices) for side in sides), return_exceptions=True):
            if outcome:
                raise outcome

    async def mark_again(self, side: Side, block: Sequence[int]) -> None:
        line = self.lines[side]
        await self._mark_block(side, block)
        if side.blank_rows and not line.has_answers:
            unread = (index for index in range(len(self.rows)) if index not in side.marks)
            await self._mark_block(side, list(islice(unread, max(0, _ENOUGH_SILENCE - len(side.marks)))))
        revisions = line.revisions
        if side.blank_rows:
            await line.settle()
        if line.revisions != revisions:
            await self._mark_block(side, sorted(side.blank_rows))  # from the cache, which now has the new replies

    async def _mark_block(self, side: Side, block: Sequence[int]) -> None:
        texts = side.version.texts
        side.asked.update(block)
        given = [self.rows[index].to_send() for index in block]
        jobs = [Job(texts, inputs, sample) for inputs in given for sample in range(self.samples)]
        answered = await self.executors[side].run(jobs)
        pairs = list(zip((index for index in block for _ in range(self.samples)), answered, strict=True))
        usable = [self.rows[index].answered(each.output) for index, each in pairs if each.output is not None]
        scores = iter(await self.grader.score(usable, secret=self.secret))
        marks = [
            Mark(_ZERO, None, each.reply, _failure(each.reply), each.text, each.problem)
            if each.output is None
            else Mark(next(scores), each.output, each.reply, None, each.text)
            for each in answered
        ]
        for number, index in enumerate(block):
            side.record(index, marks[number * self.samples : (number + 1) * self.samples])


def _failure(reply: Reply) -> str:
    return "unparseable" if reply.ending == "complete" else reply.ending
