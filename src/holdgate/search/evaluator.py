"""Runs candidates on rows and keeps their results. No candidate answers the same row twice."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby

from holdgate.artifact.outputs import STRUCTURES, Values
from holdgate.artifact.version import Version, is_description
from holdgate.data.rows import Row
from holdgate.labels.weights import Weights
from holdgate.models.reply import Reply
from holdgate.scorers.metric import Metric
from holdgate.scorers.score import Score
from holdgate.scorers.structure import faults
from holdgate.search.candidate import Candidate, Result
from holdgate.search.names import TOOL
from holdgate.search.owner import Json, OutOfBudget, OwnerProxy, RowRun
from holdgate.search.schedule import Schedule
from holdgate.search.strata import Strata

Pair = tuple[Candidate, int]
Wanted = Iterable[tuple[Candidate, Iterable[int]]]
Output = tuple[int, Values | None, str]  # a row with its parsed output, or with None and what went wrong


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
        self._rows_run = self._calls_run = self._to_be_judged = 0
        self.schedule = Schedule()
        self._sent: set[Pair] = set()  # and not read yet
        is_structured = any(output.type in STRUCTURES for output in base.outputs.values())
        self._names_faults = is_structured or any(map(is_description, base.texts))
        self.affordable = int(owner.max_calls / self._calls_per_row)  # rows, as far as can be told beforehand

    @property
    def left(self) -> int:
        """Rows that can still be run."""
        return int((self.owner.left - self._to_be_judged) / self._calls_per_row)

    def reserve(self, rows: int) -> None:
        """Keep the calls for this many rows out of reach, in place of any reserved before."""
        self.owner.reserve = rows * self._calls_per_row

    def run(self, wanted: Wanted, patience: float = 1) -> None:
        """Score each candidate on its rows. Other steps go on meanwhile, and `patience` is as in `Schedule.later`."""
        pairs = self.send(wanted, patience)
        self.schedule.until(lambda: self._sent.isdisjoint(pairs))
        if any(row not in each.results for each, row in pairs):
            raise OutOfBudget

    def send(self, wanted: Wanted, patience: float = 1) -> list[Pair]:
        """The same with no waiting. It is one batch, with a candidate's rows together so that prefix caches hit."""
        pairs = dict.fromkeys((each, row) for each, rows in wanted for row in rows if row not in each.results)
        if todo := sorted((pair for pair in pairs if pair not in self._sent), key=lambda pair: pair[0].number):
            if len(todo) > self.left:
                raise OutOfBudget
            by_candidate = groupby(todo, key=lambda pair: pair[0])
            runs = self.owner.send_rows([(each.texts, [row for _, row in its]) for each, its in by_candidate])
            self._sent.update(todo)
            self._to_be_judged += len(todo) if self._judged else 0
            self.schedule.later(len(todo), partial(self._read, todo, runs), patience)
        return list(pairs)

    def reflect(self, requests: Sequence[Json]) -> list[tuple[Reply, float | None]]:
        """The reflection model's replies, and their costs. Other steps go on meanwhile."""
        if not requests:
            return []
        replies = self.owner.send_requests("reflection", requests)
        self.schedule.wait(len(requests))
        return replies()

    def score(self, outputs: Sequence[Output]) -> list[Score]:
        return self._scoring(outputs)()

    def _read(self, pairs: list[Pair], wait_for_runs: Callable[[], list[RowRun]]) -> None:
        self._to_be_judged -= len(pairs) if self._judged else 0
        try:
            runs = wait_for_runs()
            scores = self._scoring([(row, run.output, run.problem) for (_, row), run in zip(pairs, runs, strict=True)])
        except OutOfBudget:
            self._sent.difference_update(pairs)
            return
        if self._judged:
            self.schedule.later(len(pairs), partial(self._record, pairs, runs, scores))
        else:
            self._record(pairs, runs, scores)

    def _record(self, pairs: list[Pair], runs: list[RowRun], wait_for_scores: Callable[[], list[Score]]) -> None:
        self._sent.difference_update(pairs)
        with suppress(OutOfBudget):
            for (candidate, row), run, score in zip(pairs, runs, wait_for_scores(), strict=True):
                candidate.results[row] = self._result(self.rows[row], run, score)
                candidate.charge(run.costs)
                self._rows_run += 1
                self._calls_run += len(run.costs) + (self._judged and run.output is not None)
            self._calls_per_row = max(1.0, self._calls_run / self._rows_run)

    def _scoring(self, outputs: Sequence[Output]) -> Callable[[], list[Score]]:
        answers = [self.rows[row].answered(output) for row, output, _ in outputs if output is not None]
        judgements = self.owner.send_to_judge(answers) if self._judged else None

        def scores() -> list[Score]:
            found = answers
            if judgements:
                found = [replace(each, judged=its) for each, its in zip(answers, judgements(), strict=True)]
            scored = map(self._metric, found)
            return [
                _failure(self.rows[row], problem) if output is None else _with_feedback(next(scored))
                for row, output, problem in outputs
            ]

        return scores

    def _result(self, row: Row, run: RowRun, score: Score) -> Result:
        if not self._names_faults or run.output is None:
            return Result(
                score.value, run.text, score.feedback, run.steps, stratum=self.strata.of(row), output=run.output
            )
        outputs = self.base.outputs
        wrong = faults(outputs, row.expected, run.output) if score.value < 1 else []
        calls = [call for name, output in outputs.items() if output.type == "calls" for call in run.output[name] or ()]
        tools = [TOOL + call["name"] for call in calls]
        return Result(score.value, run.text, score.feedback, run.steps, wrong, tools, self.strata.of(row), run.output)


def _failure(row: Row, problem: str) -> Score:
    feedback = f"The reply could not be used: {problem}."
    if row.is_labelled:
        feedback += f" The right answer is {json.dumps(row.expected, ensure_ascii=False)}."
    return Score(0.0, feedback)


def _with_feedback(score: Score) -> Score:
    return score if score.feedback else replace(score, feedback=f"Scored {score.value:g} out of 1.")
