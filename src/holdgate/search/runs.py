"""Runs the optimizer's candidates for it, on the owner's side, with the executor that the gate uses."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Annotated, Any

from pydantic import Field

from holdgate.artifact.program import is_broken
from holdgate.artifact.version import Text, Version
from holdgate.data.images import without_pictures
from holdgate.data.rows import Row
from holdgate.errors import ScorerError
from holdgate.execute.executors import Answered, Complete, Executor, Job, Means
from holdgate.execute.kinds import executor_for
from holdgate.execute.relatives import Relatives
from holdgate.models import catalog
from holdgate.models.cache import Request
from holdgate.models.endpoint import Endpoint
from holdgate.models.reply import BudgetSpentError, Reply
from holdgate.project.strict_yaml import Strict
from holdgate.sandbox.pool import Crew
from holdgate.search.owner import RowRun

_TRIAL_ROWS = 8  # fewer failures than this may be chance


class Batch(Strict):
    texts: dict[str, Text]
    rows: tuple[Annotated[int, Field(ge=0)], ...]


class Runs:
    def __init__(self, base: Version, rows: Sequence[Row], endpoint: Endpoint, complete: Complete, max_calls: int):
        self._base, self._rows, self._endpoint, self._complete = base, rows, endpoint, complete
        self._has_images = any(row.images for row in rows)
        self._trial_rows = min(_TRIAL_ROWS, max_calls // 8)
        self._failures: list[Answered] | None = []  # until some row is answered
        self._running = asyncio.Lock()  # one run of a program at a time, since its calls are counted here
        self._calls = self._allowance = 0
        self._is_stopped = False
        self._cap: BudgetSpentError | None = None

    def executor(self, crew: Crew) -> AbstractAsyncContextManager[Executor]:
        complete = self._complete_if_allowed if self._base.code else self._complete
        means = Means(self._endpoint, complete, crew, secret=False, relatives=Relatives(lambda: self._rows))
        return executor_for(self._base, means)

    async def run(self, executor: Executor, batches: Sequence[Batch], allowance: int) -> dict[str, Any]:
        """The calls taken and, unless they needed more than the allowance, the rows' results."""
        try:
            for batch in batches:
                self._base.with_texts(batch.texts).validate()
            jobs = [Job(batch.texts, self._rows[row].to_send()) for batch in batches for row in batch.rows]
        except (ValueError, IndexError) as error:
            raise ScorerError(f"The optimizer sent something it may not: {error}") from None
        if not self._base.code:  # a row is one call, so batches need no count and can overlap
            return {"ran": [vars(self._told(each)) for each in await executor.run(jobs)]}
        async with self._running:
            self._calls, self._allowance, self._is_stopped = 0, allowance, False
            answers = await executor.run(jobs)
        if self._cap:
            raise self._cap
        if self._is_stopped:
            return {"calls": self._calls}
        self._require_working(answers)
        return {"calls": self._calls, "ran": [vars(self._told(each)) for each in answers]}

    async def _complete_if_allowed(self, requests: Sequence[Request], samples: Sequence[int]) -> list[Reply]:
        """Past a limit, calls fail unsent. An error would end the runner, and drop paid calls that are in flight."""
        wanted = len(requests) * len(samples)
        self._is_stopped |= self._calls + wanted > self._allowance
        if not self._is_stopped:
            self._calls += wanted
            try:
                return await self._complete(requests, samples)
            except BudgetSpentError as error:
                self._is_stopped, self._cap = True, error
        return [Reply("", "refused")] * wanted

    def _require_working(self, answers: list[Answered]) -> None:
        if self._failures is None or any(each.output is not None for each in answers):
            self._failures = None
        else:
            self._failures += answers
            crashes, tried = [each.crash for each in self._failures if each.crash], len(self._failures)
            if tried >= self._trial_rows and is_broken(len(crashes), 0, tried):
                raise ScorerError(f"The program failed on every one of the {tried} rows tried.\n{crashes[0]}")

    def _told(self, answer: Answered) -> RowRun:
        costs = [catalog.billed(self._endpoint.price, each) for each in answer.calls]
        steps = without_pictures(answer.steps) if self._has_images else answer.steps
        return RowRun(answer.output, answer.text, answer.problem, steps, costs)
