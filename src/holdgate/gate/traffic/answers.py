"""The versions' answers to traffic: when two are the same, and how they are kept from one run to the next."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from holdgate.artifact.outputs import STRUCTURES, Values
from holdgate.execute.ahead import mark_in_turns
from holdgate.execute.grader import Grader
from holdgate.execute.runner import Mark, Runner, Side
from holdgate.models.reply import Reply
from holdgate.project.layout import TaskConfig
from holdgate.scorers.builtin import OF_ALL_FIELDS
from holdgate.scorers.metric import Answer
from holdgate.scorers.sameness import canonical, is_same
from holdgate.scorers.score import Score


@dataclass(frozen=True)
class Sameness:
    """Whether two answers must score alike whatever the label. In doubt they differ, which costs only a label."""

    task: TaskConfig
    by_scorers: bool  # whether the built-in scorers judge. A person or a project's own grader may see any difference.

    def __call__(self, one: Values | None, other: Values | None) -> bool:
        if one is None or other is None:
            return one is other
        return repr(one) == repr(other) or all(
            self._is_same(name, one[name], other[name]) for name in self.task.outputs
        )

    def _is_same(self, name: str, one: Any, other: Any) -> bool:
        if json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True):
            return True
        kind = self.task.outputs[name].type
        scorers = {part.scorer for part in self.task.policy.metric if part.field in (None, name)}
        if not self.by_scorers or not scorers <= OF_ALL_FIELDS.keys():
            return False
        if not scorers:
            return True
        if kind in STRUCTURES:  # a label may ask for an order of calls or items
            return bool(one == other) and canonical(one) == canonical(other)
        return is_same("text" if kind == "any-of" else kind, one, other)


class Unlabelled(Grader):
    """Stands in for the grader while there is no label. It gives the judge's scores, if it has one."""

    async def score(self, answers: Sequence[Answer], *, secret: bool) -> list[Score]:
        if self.judge:
            return [Score(value) for value, _ in await self.judge.score(answers)]
        return [Score(0.0)] * len(answers)


async def answer(runner: Runner, sides: Sequence[Side], indices: Iterable[int]) -> None:
    if rows := [index for index in indices if any(index not in side.marks for side in sides)]:
        await mark_in_turns(runner, sides, rows)


def stored(side: Side, rows: Iterable[int]) -> list[Values]:
    def one(mark: Mark) -> Values:
        reply = vars(replace(mark.reply, raw="", error=""))
        return {"score": mark.score.value, "output": mark.output, "reply": reply, "failure": mark.failure}

    return [one(mark) for mark in side.marks_on(rows)]


def restore(side: Side, rows: Sequence[int], answers: Sequence[Values]) -> None:
    """Not through `record`, since a blank that is recorded may be asked for again."""
    for index, each in zip(rows, answers, strict=True):
        mark = Mark(Score(each["score"]), each["output"], Reply(**each["reply"]), each["failure"])
        side.marks[index] = [mark]
    side.asked.update(side.marks)
