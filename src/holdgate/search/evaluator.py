"""Runs candidates on rows and keeps their results. No candidate answers the same row twice."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from holdgate.artifact.outputs import STRUCTURES, Values
from holdgate.artifact.version import Version, is_description
from holdgate.data.rows import Row
from holdgate.labels.weights import Weights
from holdgate.scorers.metric import Metric
from holdgate.scorers.score import Score
from holdgate.scorers.structure import faults
from holdgate.search.candidate import Candidate, Result
from holdgate.search.names import TOOL
from holdgate.search.owner import OutOfBudget, OwnerProxy, RowRun
from holdgate.search.strata import Strata


class Evaluator:
    """Rows are known by their index in `rows`, which holds training and dev rows alike, so none collide."""

    def __init__(
        self,
        base: Version,
        rows: Sequence[Row],
        owner: OwnerProxy,
        metric: Metric,
        *,
        judged: bool,
        weights: Weights = None,
    ) -> None:
        self.base, self.rows, self.owner = base, rows, owner  # every candidate is `base` with other texts
        self.strata = Strata(weights, base.outputs, rows)
        self._metric, self._judged = metric, judged
        self._calls_per_row: float = base.calls_a_row + (1 if judged else 0)
        self._rows_run = self._calls_run = 0
        is_structured = any(output.type in STRUCTURES for output in base.outputs.values())
        self._names_faults = is_structured or any(map(is_description, base.texts))
        self.affordable = int(owner.max_calls / self._calls_per_row)  # rows, as far as can be told beforehand

    @property
    def left(self) -> int:
        """Rows that can still be run."""
        return int(self.owner.left / self._calls_per_row)

    def reserve(self, rows: int) -> None:
        """Keep the calls for this many rows out of reach, in place of any reserved before."""
        self.owner.reserve = rows * self._calls_per_row

    def run(self, wanted: Iterable[tuple[Candidate, Iterable[int]]]) -> None:
        """Score each candidate on its rows in one batch, a candidate's rows together so that prefix caches hit."""
        pairs = dict.fromkeys((each, row) for each, rows in wanted for row in rows if row not in each.results)
        todo = sorted(pairs, key=lambda pair: pair[0].number)
        if not todo:
            return
        if len(todo) > self.left:
            raise OutOfBudget
        before = self.owner.spent
        by_candidate = groupby(todo, key=lambda pair: pair[0])
        runs = self.owner.run([(each.texts, [row for _, row in its]) for each, its in by_candidate])
        scores = self.score([(row, run.output, run.problem) for (_, row), run in zip(todo, runs, strict=True)])
        for (candidate, row), run, score in zip(todo, runs, scores, strict=True):
            candidate.results[row] = self._result(self.rows[row], run, score)
            candidate.charge(run.costs)
        self._rows_run += len(todo)
        self._calls_run += self.owner.spent - before
        self._calls_per_row = max(1.0, self._calls_run / self._rows_run)

    def score(self, outputs: Sequence[tuple[int, Values | None, str]]) -> list[Score]:
        """Takes each row with its parsed output, or with None and what went wrong."""
        answers = [self.rows[row].answered(output) for row, output, _ in outputs if output is not None]
        if self._judged:
            answers = [
                replace(each, judged=found) for each, found in zip(answers, self.owner.judge(answers), strict=True)
            ]
        scores = (self._metric(answer) for answer in answers)
        return [
            _failure(self.rows[row], problem) if output is None else _with_feedback(next(scores))
            for row, output, problem in outputs
        ]

    def _result(self, row: Row, run: RowRun, score: Score) -> Result:
        if not self._names_faults or run.output is None:
            return Result(score.value, run.text, score.feedback, run.steps, stratum=self.strata.of(row))
        outputs = self.base.outputs
        wrong = faults(outputs, row.expected, run.output) if score.value < 1 else []
        calls = [call for name, output in outputs.items() if output.type == "calls" for call in run.output[name] or ()]
        tools = [TOOL + call["name"] for call in calls]
        return Result(score.value, run.text, score.feedback, run.steps, wrong, tools, self.strata.of(row))


def _failure(row: Row, problem: str) -> Score:
    feedback = f"The reply could not be used: {problem}."
    if row.is_labelled:
        feedback += f" The right answer is {json.dumps(row.expected, ensure_ascii=False)}."
    return Score(0.0, feedback)


def _with_feedback(score: Score) -> Score:
    return score if score.feedback else replace(score, feedback=f"Scored {score.value:g} out of 1.")
