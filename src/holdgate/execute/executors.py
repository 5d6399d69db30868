"""Gets a version's answers to rows: a plain prompt through the gateway, a program in the runner sandbox."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol

from pydantic import Field

from holdgate.artifact.outputs import Values, read_outputs
from holdgate.artifact.program import MAX_CALLS_A_ROW, NETWORK, OWN_ADAPTER, OWN_MODEL, is_broken
from holdgate.artifact.version import Version
from holdgate.errors import ParseError, ScorerError, UnavailableError
from holdgate.models.endpoint import Endpoint
from holdgate.models.gateway import Gateway
from holdgate.models.relay import LINKED_MEDIA, Chosen, Route
from holdgate.models.reply import Reply
from holdgate.project.strict_yaml import Strict
from holdgate.sandbox.handle import Child
from holdgate.sandbox.pool import Crew, Pool

_REFUSALS = (OWN_MODEL, OWN_ADAPTER, LINKED_MEDIA)
_TRIAL_ROWS = 30
_SAMPLES_APART = 1000  # a repeated request takes a sample's number that no row's first request has


@dataclass(frozen=True, slots=True)
class Answered:
    output: Values | None  # None if the reply could not be used
    reply: Reply  # for a program, the sum of the row's calls
    crash: str = ""  # a program's traceback, and never on a secret row


class Answerer(Protocol):
    async def answer(self, inputs: Sequence[Values], samples: int) -> list[Answered]:
        """So many answers to each row in turn."""


@dataclass(frozen=True)
class _Prompt:
    version: Version
    endpoint: Endpoint
    gateway: Gateway

    async def answer(self, inputs: Sequence[Values], samples: int) -> list[Answered]:
        replies = await self.gateway.complete(
            self.endpoint, [self.version.request(each) for each in inputs], range(samples)
        )
        return [Answered(self._parse(reply), reply) for reply in replies]

    def _parse(self, reply: Reply) -> Values | None:
        try:
            return reply.parsed_by(self.version)
        except ParseError:
            return None


class _Ask(Strict):
    row: int
    request: Chosen
    repeat: Annotated[int, Field(ge=0, lt=MAX_CALLS_A_ROW)]


class _Row(Strict):
    output: dict[str, Any] | None = None
    crash: str


class _Rows(Strict):
    rows: list[_Row]


@dataclass(frozen=True)
class _Program:
    version: Version
    route: Route
    gateway: Gateway
    pool: Pool
    secret: bool

    async def answer(self, inputs: Sequence[Values], samples: int) -> list[Answered]:
        return await self.pool.map([(each, sample) for each in inputs for sample in range(samples)], self._answer_on)

    async def _answer_on(self, child: Child, jobs: Sequence[tuple[Values, int]]) -> list[Answered]:
        rows, samples = zip(*jobs, strict=True)
        child.quote_output = not self.secret
        replies: dict[int, list[Reply]] = {number: [] for number in range(len(rows))}
        asked = dict.fromkeys(replies, 0)

        async def relay(message: Any) -> dict[str, Any]:
            ask = child.checked(_Ask, message)
            if asked.get(ask.row, MAX_CALLS_A_ROW) >= MAX_CALLS_A_ROW:
                return {"problem": f"more than {MAX_CALLS_A_ROW} calls for one row"}
            asked[ask.row] += 1
            sample = samples[ask.row] + ask.repeat * _SAMPLES_APART
            [reply] = await self.gateway.complete(self.route.endpoint, [self.route.request(ask.request)], [sample])
            replies[ask.row].append(reply)
            return vars(reply) if reply.ending == "complete" else {"problem": reply.ending}

        try:
            results = child.checked(_Rows, await child.call({"rows": rows}, relay)).rows
        except ScorerError as error:
            raise _without_quotes(error) if self.secret else error from None
        if len(results) != len(rows):
            raise ScorerError("The runner did not give one answer for each row")
        return [
            Answered(self._typed(each.output), _sum(replies[number]), "" if self.secret else each.crash)
            for number, each in enumerate(results)
        ]

    def _typed(self, output: Values | None) -> Values | None:
        try:
            return None if output is None else read_outputs(self.version.outputs, output)
        except ParseError:
            return None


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

    async def answer(self, inputs: Sequence[Values], samples: int) -> list[Answered]:
        raise self.error


async def _after_trial(program: _Program, rows: Sequence[Values]) -> Answerer:
    """Raises if the program works on none of these rows. It has seen no secret yet, so it can be quoted."""
    aloud = replace(program, secret=False)
    try:
        tried = await aloud.answer(rows[:1], 1)
        if not any(each.output for each in tried):
            tried += await aloud.answer(rows[1:_TRIAL_ROWS], 1)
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


@asynccontextmanager
async def answerer_for(
    version: Version, endpoint: Endpoint, gateway: Gateway, crew: Crew, *, secret: bool, trial: Sequence[Values] = ()
) -> AsyncIterator[Answerer]:
    """`trial` holds rows that are no secret, for a candidate's program to show that it runs at all.

    A served program gets none: however broken, it must be there for a candidate to beat.
    """
    if version.program is None:
        yield _Prompt(version, endpoint, gateway)
        return
    code = {name: text.encode() for name, text in version.program.files.items()}
    opening = {"entry": version.program.entry, "version": version.data.decode(), "threads": endpoint.concurrency}
    async with crew.pool("runner", "holdgate.execute.dspy.worker", code, opening) as pool:
        yield await _after_trial(_Program(version, Route(endpoint, version.settings), gateway, pool, secret), trial)
