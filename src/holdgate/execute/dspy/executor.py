"""The owner's side of running a DSPy program: rows go to the sandbox, and its model calls come back."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import Field

from holdgate.artifact.dspy import Dspy
from holdgate.artifact.outputs import Values, as_text, read_outputs
from holdgate.artifact.program import MAX_CALLS_A_ROW, NETWORK, OWN_ADAPTER, OWN_MODEL, is_broken
from holdgate.artifact.version import stored_texts
from holdgate.errors import ParseError, ScorerError, UnavailableError
from holdgate.execute.executors import Answered, Complete, Executor, Job, Means
from holdgate.models.relay import LINKED_MEDIA, Chosen, Route
from holdgate.models.reply import Reply
from holdgate.project.strict_yaml import Strict
from holdgate.sandbox.handle import Child
from holdgate.sandbox.pool import Pool

_REFUSALS = (OWN_MODEL, OWN_ADAPTER, LINKED_MEDIA)
_TRIAL_ROWS = 30
_SAMPLES_APART = 1000  # a repeated request takes a sample's number that no row's first request has


@asynccontextmanager
async def start(version: Dspy, means: Means) -> AsyncIterator[Executor]:
    code = {name: text.encode() for name, text in version.code.items()}
    opening = {"entry": version.program.entry, "version": version.data.decode(), "threads": means.endpoint.concurrency}
    async with means.crew.pool("runner", "holdgate.execute.dspy.worker", code, opening) as pool:
        route = Route(means.endpoint, version.settings)
        yield await _after_trial(_DspyExecutor(version, route, means.complete, pool, means.secret), means.trial)


class _Ask(Strict):
    row: int
    request: Chosen
    repeat: Annotated[int, Field(ge=0, lt=MAX_CALLS_A_ROW)]


class _Row(Strict):
    output: dict[str, Any] | None = None
    problem: str = ""
    steps: dict[str, dict[str, Any]] = Field(default_factory=dict)
    crash: str = ""


class _Rows(Strict):
    rows: list[_Row]


@dataclass(frozen=True)
class _DspyExecutor:
    version: Dspy
    route: Route
    complete: Complete
    pool: Pool
    secret: bool

    async def run(self, jobs: Sequence[Job]) -> list[Answered]:
        return await self.pool.map(jobs, self._run_on)

    async def _run_on(self, child: Child, jobs: Sequence[Job]) -> list[Answered]:
        child.quote_output = not self.secret
        replies: dict[int, list[Reply]] = {number: [] for number in range(len(jobs))}
        asked = dict.fromkeys(replies, 0)

        async def relay(message: Any) -> dict[str, Any]:
            ask = child.checked(_Ask, message)
            if asked.get(ask.row, MAX_CALLS_A_ROW) >= MAX_CALLS_A_ROW:
                return {"problem": f"more than {MAX_CALLS_A_ROW} calls for one row"}
            asked[ask.row] += 1
            sample = jobs[ask.row].sample + ask.repeat * _SAMPLES_APART
            [reply] = await self.complete([self.route.request(ask.request)], [sample])
            replies[ask.row].append(reply)
            return vars(reply) if reply.ending == "complete" else {"problem": reply.ending}

        texts = {id(job.texts): job.texts for job in jobs}
        numbers = {key: number for number, key in enumerate(texts)}
        rows = [(numbers[id(job.texts)], job.inputs) for job in jobs]
        batch = {"texts": [stored_texts(each) for each in texts.values()], "rows": rows, "secret": self.secret}
        try:
            results = child.checked(_Rows, await child.call(batch, relay)).rows
        except ScorerError as error:
            raise _without_quotes(error) if self.secret else error from None
        if len(results) != len(rows):
            raise ScorerError("The runner did not give one answer for each row")
        return [self._read(each, replies[number]) for number, each in enumerate(results)]

    def _read(self, row: _Row, calls: list[Reply]) -> Answered:
        try:
            output = None if row.output is None else read_outputs(self.version.outputs, row.output)
        except ParseError:
            output = None
        if self.secret:
            return Answered(output, _sum(calls), calls)
        return Answered(output, _sum(calls), calls, as_text(output), row.problem, row.steps, row.crash)


def _without_quotes(error: ScorerError) -> ScorerError:
    """A candidate's code has seen held-out inputs, and could put them into any message that it sends."""
    if str(error) in (NETWORK, *_REFUSALS):
        return ScorerError(str(error))
    return ScorerError("The runner failed or hung. `gate --preview` shows how")


def _sum(replies: list[Reply]) -> Reply:
    """The first call that failed speaks for the row."""
    failed = (reply for reply in replies if reply.is_blank or reply.ending != "complete")
    return replace(
        next(failed, Reply("answered")),
        input_tokens=sum(reply.input_tokens for reply in replies),
        output_tokens=sum(reply.output_tokens for reply in replies),
        seconds=sum(reply.seconds for reply in replies),
    )


@dataclass(frozen=True)
class _Stopped:
    """A runner that has ended already. It is reported like one that ends later, as a run that decided nothing."""

    error: Exception

    async def run(self, jobs: Sequence[Job]) -> list[Answered]:
        raise self.error


async def _after_trial(program: _DspyExecutor, rows: Sequence[Values]) -> Executor:
    """Raises if the program works on none of these rows. It has seen no secret yet, so it can be quoted."""
    aloud = replace(program, secret=False)
    jobs = [Job(program.version.texts, inputs) for inputs in rows[:_TRIAL_ROWS]]
    try:
        tried = await aloud.run(jobs[:1])
        if not any(each.output for each in tried):
            tried += await aloud.run(jobs[1:])
    except UnavailableError as error:
        return _Stopped(error)
    except ScorerError as error:
        if str(error) in _REFUSALS:
            raise
        return _Stopped(ScorerError(f"The runner failed on a dev row. {error}"))
    crashes = [each.crash for each in tried if each.crash]
    if is_broken(len(crashes), sum(each.output is not None for each in tried), len(tried)):
        raise ScorerError(f"The program failed on every one of the {len(tried)} dev rows tried.\n{crashes[0]}")
    return program
