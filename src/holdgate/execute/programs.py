"""The owner's side of running project code, DSPy's or a function: rows go to the sandbox, and model calls come back."""

import json
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import Field

from holdgate.artifact.outputs import Values, as_text, read_outputs
from holdgate.artifact.program import MAX_CALLS_A_ROW, NETWORK, OTHER_ROUTE, OWN_ADAPTER, OWN_MODEL, is_broken
from holdgate.artifact.version import Version, stored_texts
from holdgate.errors import ParseError, ScorerError, UnavailableError
from holdgate.execute.executors import Answered, Complete, Executor, Job, Means
from holdgate.models.cache import Request
from holdgate.models.endpoint import Endpoint
from holdgate.models.relay import RefusedError
from holdgate.models.reply import Reply
from holdgate.project.strict_yaml import Strict
from holdgate.sandbox.handle import Child
from holdgate.sandbox.pool import Pool

Call = tuple[Request, Reply]

_TRIAL_ROWS = 30
_SAMPLES_APART = 1000  # a repeated request takes a sample's number that no row's first request has


def runners(worker: str, version: Version, means: Means, **opening: Any) -> AbstractAsyncContextManager[Pool]:
    code = {name: text.encode() for name, text in version.code.items()}
    opening |= {"version": version.data.decode(), "threads": means.endpoint.concurrency}
    return means.crew.pool("runner", worker, code, opening)


class _Ask(Strict):
    row: int
    request: dict[str, Any]


class RowResult(Strict):
    output: dict[str, Any] | None = None
    problem: str = ""
    steps: dict[str, dict[str, Any]] = Field(default_factory=dict)
    crash: str = ""


class _Rows(Strict):
    rows: list[RowResult]
    again: bool = False  # the runner could not tell whose a call was, and now takes one row at a time


@dataclass
class _Calls:
    """One row's."""

    made: list[Call] = field(default_factory=list)
    asked: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class ProgramExecutor(ABC):
    version: Version
    endpoint: Endpoint
    complete: Complete
    pool: Pool
    secret: bool

    @abstractmethod
    def request(self, child: Child, asked: dict[str, Any], job: Job) -> Request:
        """What to send for a call that the code made. Raises RefusedError if nothing may be."""

    @abstractmethod
    def told(self, reply: Reply) -> Mapping[str, Any]:
        """What the code is told of a reply."""

    def answered(self, job: Job, row: RowResult, calls: list[Call]) -> Answered:
        try:
            output = None if row.output is None else read_outputs(self.version.outputs, row.output)
        except ParseError:
            output = None
        replies = [reply for _, reply in calls]
        if self.secret:
            return Answered(output, _sum(replies), replies)
        return Answered(output, _sum(replies), replies, as_text(output), row.problem, row.steps, row.crash)

    async def run(self, jobs: Sequence[Job]) -> list[Answered]:
        return await self.pool.map(jobs, self._run_on)

    async def after_trial(self, rows: Sequence[Values]) -> Executor:
        """Raises if the program works on none of these rows. It has seen no secret yet, so it can be quoted."""
        aloud = replace(self, secret=False)
        jobs = [Job(self.version.texts, inputs) for inputs in rows[:_TRIAL_ROWS]]
        try:
            tried = await aloud.run(jobs[:1])
            if not any(each.output for each in tried):
                tried += await aloud.run(jobs[1:])
        except UnavailableError as error:
            return _Stopped(error)
        except ScorerError as error:
            if isinstance(error, RefusedError) or str(error) in (OWN_MODEL, OWN_ADAPTER, OTHER_ROUTE):
                raise
            return _Stopped(ScorerError(f"The runner failed on a dev row. {error}"))
        crashes = [each.crash for each in tried if each.crash]
        if is_broken(len(crashes), sum(each.output is not None for each in tried), len(tried)):
            raise ScorerError(f"The program failed on every one of the {len(tried)} dev rows tried.\n{crashes[0]}")
        return self

    async def _run_on(self, child: Child, jobs: Sequence[Job]) -> list[Answered]:
        child.quote_output = not self.secret
        try:
            results, calls = await self._exchange(child, jobs)
            if results.again:
                results, calls = await self._exchange(child, jobs)
        except ScorerError as error:
            raise _without_quotes(error) if self.secret else error from None
        if len(results.rows) != len(jobs):
            raise ScorerError("The runner did not give one answer for each row")
        return [self.answered(job, row, its.made) for job, row, its in zip(jobs, results.rows, calls, strict=True)]

    async def _exchange(self, child: Child, jobs: Sequence[Job]) -> tuple[_Rows, list[_Calls]]:
        calls = [_Calls() for _ in jobs]

        async def relay(message: Any) -> dict[str, Any]:
            ask = child.checked(_Ask, message)
            if not 0 <= ask.row < len(jobs) or calls[ask.row].asked.total() >= MAX_CALLS_A_ROW:
                return {"problem": f"more than {MAX_CALLS_A_ROW} calls for one row"}
            job, its = jobs[ask.row], calls[ask.row]
            request = self.request(child, ask.request, job)
            its.asked[key := json.dumps(request)] += 1  # an app has no cache, so asking twice gets two replies
            [reply] = await self.complete([request], [job.sample + (its.asked[key] - 1) * _SAMPLES_APART])
            its.made.append((request, reply))
            return dict(self.told(reply))

        texts = {id(job.texts): job.texts for job in jobs}
        numbers = {key: number for number, key in enumerate(texts)}
        rows = [(numbers[id(job.texts)], job.inputs) for job in jobs]
        batch = {"texts": [stored_texts(each) for each in texts.values()], "rows": rows, "secret": self.secret}
        return child.checked(_Rows, await child.call(batch, relay)), calls


def _without_quotes(error: ScorerError) -> ScorerError:
    """A candidate's code has seen held-out inputs, and could put them into any message that it sends."""
    if isinstance(error, RefusedError):
        return ScorerError(error.rule)
    if str(error) in (NETWORK, OWN_MODEL, OWN_ADAPTER, OTHER_ROUTE):
        return ScorerError(str(error))
    return ScorerError("The runner failed or hung. `gate --preview` shows how")


def _sum(replies: list[Reply]) -> Reply:
    """The first call that failed speaks for the row."""
    failed = (reply for reply in replies if reply.is_blank or reply.ending != "complete")
    total = replace(
        next(failed, Reply("answered", cost=None if replies else 0.0)),
        input_tokens=sum(reply.input_tokens for reply in replies),
        output_tokens=sum(reply.output_tokens for reply in replies),
        seconds=sum(reply.seconds for reply in replies),
    )
    return replace(total, cost=math.inf) if any(reply.lacks_usage for reply in replies) else total


@dataclass(frozen=True)
class _Stopped:
    """A runner that has ended already. It is reported like one that ends later, as a run that decided nothing."""

    error: Exception

    async def run(self, jobs: Sequence[Job]) -> list[Answered]:
        raise self.error
